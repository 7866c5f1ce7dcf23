package admin

import (
	_ "embed"
	"net/http"
)

// OpenAPI describes the admin API. A test in package service holds it to the code.
//
//go:embed openapi.yaml
var OpenAPI []byte

// ServeOpenAPI answers with the description.
func ServeOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(OpenAPI) // This fails only if the client has gone.
}
