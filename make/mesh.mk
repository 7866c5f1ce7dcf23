.PHONY: references check-references mesh-test vet-mesh-test

generate: references
check: check-references
lint: vet-mesh-test

# The oldest versions that the manual names. The manifests are validated against their custom resources.
OLDEST_ISTIO := istio.io/api@v1.29.0
OLDEST_ENVOY_GATEWAY := github.com/envoyproxy/gateway@v1.8.0

tools: $(TOOLS)/crds/.done

$(TOOLS)/crds/.done: make/mesh.mk
	rm -rf $(@D) && mkdir -p $(@D)
	cd / && go mod download $(OLDEST_ISTIO) $(OLDEST_ENVOY_GATEWAY)
	modules=$$(go env GOMODCACHE); gateway=$$modules/$(OLDEST_ENVOY_GATEWAY)/charts/gateway-helm/charts/crds/crds; \
		install -m 644 $$modules/$(OLDEST_ISTIO)/kubernetes/*.yaml $$gateway/*.yaml $$gateway/generated/*.yaml $(@D)
	touch $@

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
