.PHONY: module

module: ## Build bin/libmcplimit.so, the Envoy module (Linux, with a C compiler)
	CGO_ENABLED=1 go build -trimpath -buildmode=c-shared -o bin/libmcplimit.so ./cmd/libmcplimit
