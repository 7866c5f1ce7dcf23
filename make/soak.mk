SOAK ?= 10m

.PHONY: soak

soak: tools ## Fill the largest built-in limits, then run mixed traffic and faults through Envoy for SOAK (10m)
	go test -count=1 -v ./engine/exchange -run '^TestBuiltInLimits$$' -heavy
	ENVOY="$(ENVOY_DIR)/envoy" go test -count=1 -v -timeout 0 -parallel 2 ./e2e -run '^TestSoak$$' -soak $(SOAK)
