package identity

import (
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Snapshot returns a caller with the same identities that holds on to nothing of the request, and the
// bytes of its values. The identities that come from the call itself have no value in it.
func (c *Caller) Snapshot() (snapshot *Caller, bytes int) {
	snapshot = &Caller{
		Proxy: Silent{}, Endpoint: strings.Clone(c.Endpoint),
		Request: mcp.Request{Method: strings.Clone(c.Request.Method), Name: strings.Clone(rawjson.Clip(c.Request.Name))},
	}
	c.table.Bind(snapshot)
	for i := range snapshot.known {
		k := &snapshot.known[i]
		if c.table.defs[i].inputs&(OnCall|OnArguments|OnBody) == 0 {
			*k = c.resolve(Ref(i))
		}
		values := make([]string, len(k.values))
		for j, value := range k.values {
			values[j] = strings.Clone(value)
			bytes += len(value)
		}
		k.values, k.done = values, true
	}
	return snapshot, bytes + len(snapshot.Endpoint) + len(snapshot.Request.Method)
}

// Silent is a Proxy that knows nothing of the caller.
type Silent struct{}

// Attribute implements Proxy.
func (Silent) Attribute(string) []string { return nil }

// Metadata implements Proxy.
func (Silent) Metadata(string, []string) []string { return nil }

// Claim implements Proxy.
func (Silent) Claim(string) []string { return nil }
