.PHONY: references check-references mesh-test vet-mesh-test

generate: references
check: check-references
lint: vet-mesh-test

references:
	go test ./envoy -run TestReferences -update

check-references:
	go test ./envoy -run TestReferences

vet-mesh-test:
	go vet -tags mesh ./e2e

mesh-test: $(BIN)/mesh-istio $(BIN)/egctl $(ENVOY_DIR)/envoy $(GOLANGCI) ## Run the manifests through Istio's and Envoy Gateway's own code, and Envoy (builds for minutes)
	ENVOY=$(ENVOY_DIR)/envoy go test -tags mesh -count=1 -parallel 5 ./e2e -run TestMeshes $(ARGS)
	$(GOLANGCI) run --allow-serial-runners --build-tags mesh ./e2e
	cd e2e/mesh/istio && CGO_ENABLED=0 $(GOLANGCI) run --allow-serial-runners

$(BIN)/mesh-istio: $(wildcard e2e/mesh/istio/*)
	CGO_ENABLED=0 go -C e2e/mesh/istio build -o $@ .

$(BIN)/egctl: e2e/mesh/egctl/go.mod
	CGO_ENABLED=0 go -C e2e/mesh/egctl build -o $@ github.com/envoyproxy/gateway/cmd/egctl
