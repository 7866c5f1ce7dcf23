# The policy's JSON Schema, the examples' public pages and the command reference.

.PHONY: generate-reference check-reference

generate: generate-reference
check: check-reference

generate-reference:
	go test ./cmd/mcplimit -run TestGeneratedFiles -update

check-reference:
	go test ./cmd/mcplimit -run TestGeneratedFiles
	go test ./policy -run TestTheSchemaAndTheParserAgree
