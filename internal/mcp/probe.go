package mcp

import "mcplimit/internal/rawjson"

// Probe returns a request that has no effect, to be sent in place of r. A server accepts or
// rejects it for its session and its origin as it would r. changes are those to the request's headers.
func (r *Request) Probe(headers Headers) (body string, changes Headers) {
	method, params := "ping", "{}"
	if r.Modern(headers) {
		method = "server/discover"
		meta := rawjson.Member(r.Params, "_meta")
		if meta.IsObject() {
			params = `{"_meta":` + meta.Raw + `}`
		}
	}
	if headers.Get("mcp-method") != "" {
		changes = Headers{{Name: "mcp-method", Value: method}, {Name: "mcp-name"}}
	}
	return `{"jsonrpc":"2.0","id":` + string(r.ID) + `,"method":"` + method + `","params":` + params + `}`, changes
}
