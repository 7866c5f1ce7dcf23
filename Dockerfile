FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/mcplimit ./cmd/mcplimit
RUN mkdir -p /out/state/mcplimit

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/mcplimit /usr/local/bin/mcplimit
COPY --from=build --chown=65532:65532 /out/state /var/lib
# The default store is then /var/lib/mcplimit.
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/mcplimit
USER 65532:65532
EXPOSE 9002 9003
ENTRYPOINT ["/usr/local/bin/mcplimit"]
CMD ["--help"]
