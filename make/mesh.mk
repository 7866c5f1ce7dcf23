.PHONY: references check-references

generate: references
check: check-references

references:
	go test ./envoy -run TestReferences -update

check-references:
	go test ./envoy -run TestReferences
