FUZZTIME ?= 10m
FUZZ ?= .

.PHONY: fuzz

# A failing input is written to the package's testdata/fuzz. Commit it with the fix: `make test` runs it from then on.
fuzz: ## Run each fuzz target for FUZZTIME (10m); FUZZ=Cursor picks some
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' cmd engine envoy extproc internal policy service store | grep ':func .*$(FUZZ)' | sort | while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 200x $(ARGS) </dev/null || exit 1; \
	done
