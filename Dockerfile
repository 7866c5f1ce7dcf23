FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/mcplimit ./cmd/mcplimit
RUN mkdir -p /out/state/mcplimit

# The module links to the C library, so it is built on the target platform, and on the Debian of Envoy's image.
FROM golang:1.26-bookworm AS build-module
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=1 go build -trimpath -ldflags='-s -w' -buildmode=c-shared -o /out/libmcplimit.so ./cmd/libmcplimit

# Envoy with the module: docker build --target envoy
FROM envoyproxy/envoy:distroless-v1.40.2 AS envoy
COPY --from=build-module /out/libmcplimit.so /usr/local/lib/libmcplimit.so
COPY --from=build /out/mcplimit /usr/local/bin/mcplimit
COPY --from=build --chown=65532:65532 /out/state /var/lib
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/mcplimit

# The ext_proc filter, which is the default.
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
