SOAK ?= 10m

.PHONY: soak

soak: tools ## Fill the largest built-in limits, then run mixed traffic and faults through each front end for SOAK (10m)
	go test -count=1 -v ./engine/exchange -run '^TestBuiltInLimits$$' -heavy
	ENVOY="$(ENVOY_DIR)/envoy" go test -count=1 -v -timeout 0 -parallel 2 ./e2e -run '^TestSoak$$' -soak $(SOAK)
	ENVOY="$(ENVOY_DIR)/envoy" go test -count=1 -v -timeout 0 -parallel 2 ./e2e -run '^TestSoakTotals$$' -soak $(SOAK)
	GOEXPERIMENT=cgocheck2 go build -trimpath -buildmode=c-shared -o bin/libmcplimit-checked.so ./cmd/libmcplimit
	ENVOY="$(ENVOY_DIR)/envoy" FRONT=module MCPLIMIT_LIBRARY=$(CURDIR)/bin/libmcplimit-checked.so \
		go test -count=1 -v -timeout 0 -parallel 2 ./e2e -run '^TestSoak$$' -soak $(SOAK)
