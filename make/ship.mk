# The release archives, and what the Helm chart and the compose file need.

VERSION := $(shell sed -n 's/^const version = "\(.*\)"/\1/p' cmd/mcplimit/version.go)
PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

# What an archive has beside the programs. A test holds the links of its pages to these.
SHIPPED := LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples monitoring envoy/chart envoy/reference

conda_helm := kubernetes-helm=4.2
conda_docker-compose := docker-compose=5.5
tools: $(BIN)/helm $(BIN)/docker-compose

.PHONY: dist clean-dist compose-config check-compose-config

COMPOSE_ENVOY := go run ./cmd/mcplimit envoy cmd/internal/demo/policy.yaml \
	--listen 0.0.0.0:8080 --upstream server:3000 --filter mcplimit-1:9002 --filter mcplimit-2:9002

generate: compose-config
compose-config:
	$(COMPOSE_ENVOY) > compose/envoy.yaml

check: check-compose-config
check-compose-config:
	$(COMPOSE_ENVOY) | diff compose/envoy.yaml - || { echo "compose/envoy.yaml is stale; run make generate" >&2; exit 1; }

# The module needs a C compiler for linux_amd64, which CC names on any other machine. It links no Go module that the
# binary does not, so one file of licenses serves both.
# git archive takes times, owners and order from the commit, so a second run gives the same bytes.
dist: clean-dist ## Build the release archives and their checksums in dist/
	@set -e; for platform in $(PLATFORMS); do \
		name=mcplimit_$(VERSION)_$$platform; \
		echo "dist/$$name.tar.gz"; \
		export CGO_ENABLED=0 GOOS=$${platform%_*} GOARCH=$${platform#*_}; \
		go build -trimpath -buildvcs=true -ldflags='-s -w' -o dist/work/mcplimit ./cmd/mcplimit; \
		library=; \
		if [ $$platform = linux_amd64 ]; then \
			CGO_ENABLED=1 go build -trimpath -buildvcs=true -ldflags='-s -w' -buildmode=c-shared \
				-o dist/work/libmcplimit.so ./cmd/libmcplimit; \
			library="--add-file dist/work/libmcplimit.so"; \
		fi; \
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/mcplimit | LC_ALL=C sort -u | \
			{ cat; echo "Go $$(go env GOROOT)"; } | while read -r module dir; do \
				printf '\n==== %s\n\n' "$$module"; \
				find "$$dir/" -maxdepth 1 -type f \( -iname 'LICEN[CS]E*' -o -iname 'NOTICE*' -o -iname 'COPYING*' \) | LC_ALL=C sort | \
					while read -r file; do cat "$$file"; done; \
			done > dist/work/THIRD-PARTY-LICENSES; \
		git -c tar.umask=022 archive --output dist/$$name.tar.gz --prefix $$name/ \
			--add-file dist/work/mcplimit $$library --add-file dist/work/THIRD-PARTY-LICENSES \
			HEAD $(SHIPPED); \
	done
	@rm -r dist/work
	cd dist && sha256sum *.tar.gz > SHA256SUMS

clean: clean-dist
clean-dist:
	@rm -rf dist
