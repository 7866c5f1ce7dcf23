package identity

import "slices"

// credentialHeaders are those by which servers commonly know their callers.
var credentialHeaders = []string{"authorization", "x-api-key", "api-key", "apikey"}

// TellsCallersApart reports whether one of these identities says more about who is calling than an address does.
func (t *Table) TellsCallersApart(refs []Ref) bool {
	return slices.ContainsFunc(refs, func(ref Ref) bool {
		return t.Inputs(ref)&OnCaller != 0 && !t.Traits(ref).Address
	})
}

// Credentials returns what the server can know this caller by, whatever the policy defines: the verified subject,
// which outlasts a token, or else the credentials that the request carries. It is empty if there are none.
func (c *Caller) Credentials() []string {
	if subject := c.Proxy.Claim("sub"); len(subject) > 0 {
		return slices.Concat([]string{"sub"}, c.Proxy.Claim("iss"), subject)
	}
	var credentials []string
	for _, name := range credentialHeaders {
		credentials = append(credentials, c.Headers.Values(name)...)
	}
	if credentials == nil { // Cookies come last, since they change for other reasons too.
		return c.Headers.Values("cookie")
	}
	return credentials
}
