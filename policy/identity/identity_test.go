package identity

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
)

// facts is a proxy. It holds claims, attributes and metadata, the last as NAMESPACE/PATH.
type facts map[string][]string

func (f facts) Claim(name string) []string     { return slices.Clone(f[name]) }
func (f facts) Attribute(name string) []string { return slices.Clone(f[name]) }

func (f facts) Metadata(namespace string, path []string) []string {
	return slices.Clone(f[namespace+"/"+strings.Join(path, ".")])
}

func node(t *testing.T, text string) conf.Node {
	t.Helper()
	doc, root := conf.Read("test.yaml", []byte(text))
	t.Cleanup(func() {
		if err := doc.Problems().Err(); err != nil {
			t.Error(err)
		}
	})
	return root
}

// define returns a table with the identity "who", which has these sources.
func define(t *testing.T, sources string) (*Table, Ref) {
	t.Helper()
	table := NewTable()
	table.Define(node(t, "who: "+sources))
	return table, table.Lookup(node(t, "who"))
}

// calling returns a caller of the tool crm__search. Headers are "name: value".
func calling(table *Table, proxy facts, headers ...string) *Caller {
	request := mcp.Request{Method: mcp.ToolsCall, Name: "crm__search", Arguments: gjson.Parse(`{"to":["a","b"]}`)}
	c := &Caller{Proxy: proxy, Endpoint: "/mcp", Request: request}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		c.Headers = append(c.Headers, mcp.Header{Name: name, Value: value})
	}
	table.Bind(c)
	return c
}

func TestEachSourceGivesItsValues(t *testing.T) {
	proxy := facts{
		"sub": {"Ann"}, "scope": {"read  write"}, "scp": {"a b"}, "keys/a.id": {"k1"},
		"source.address": {"[2001:db8::7]:443"},
	}
	for sources, want := range map[string]string{
		"{claim: sub}":                              "Ann",
		"{claim: sub, lower: true}":                 "ann",
		"{claim: scope}":                            "read,write",
		"{claim: scp}":                              "a,b",
		"{claim: scope, pattern: '^r.*'}":           "read  write",
		"{claim: plan, default: free}":              "free",
		"[{claim: plan}, {claim: sub}]":             "Ann",
		"{metadata: {namespace: keys, path: a.id}}": "k1",
		"{header: X-Team, split: ';'}":              "red,blue",
		"{query: key}":                              "a b",
		"{argument: to}":                            "a,b",
		"{identity: tool, pattern: '^([a-z]+)__'}":  "crm",
		"{identity: tool, pattern: '^([0-9]+)__'}":  "",
		"{identity: token}":                         "t1",
		"{identity: address}":                       "2001:db8::/64",
	} {
		table, who := define(t, sources)
		c := calling(table, proxy, "x-team: red; blue", ":path: /mcp?key=a+b", "authorization: bearer t1")
		if got := strings.Join(c.Values(who), ","); got != want || c.TakeFault() != nil {
			t.Errorf("%s gives %q, want %q", sources, got, want)
		}
	}
}

func TestAHeaderWithTwoValuesIsAFault(t *testing.T) {
	table, who := define(t, "{header: x-user}")
	for second, faulty := range map[string]bool{"ann": false, "bob": true} {
		c := calling(table, nil, "x-user: ann", "x-user: "+second)
		c.Values(who)
		if err := c.TakeFault(); (err != nil) != faulty {
			t.Errorf("ann and %s give %v", second, err)
		}
	}
}

func TestKeysTellCallersApart(t *testing.T) {
	table, who := define(t, "{claim: groups}")
	key := func(address string, groups ...string) Digest {
		digest, _ := calling(table, facts{"groups": groups, "source.address": {address}}).Key([]Ref{who})
		return digest
	}
	const here, there = "192.0.2.1", "192.0.2.2"
	for name, c := range map[string]struct {
		a, b Digest
		same bool
	}{
		"a caller at two addresses":      {key(here, "a"), key(there, "a"), true},
		"values in another order":        {key(here, "a", "b"), key(here, "b", "a"), true},
		"values that join to one text":   {key(here, "a", "b"), key(here, "ab"), false},
		"two addresses without a name":   {key(here), key(there), false},
		"a name that spells the address": {key(here), key(there, here), false},
	} {
		if (c.a == c.b) != c.same {
			t.Errorf("%s: want the same key to be %v", name, c.same)
		}
	}
}

func TestSecretsAreShownAsDigests(t *testing.T) {
	for sources, secret := range map[string]bool{
		"{claim: sub}": false, "{claim: sub, secret: true}": true, "{header: x-api-key}": true,
		"{identity: token, pattern: '.+'}": true,
	} {
		table, who := define(t, sources)
		c := calling(table, facts{"sub": {"hunter2"}}, "x-api-key: hunter2", "authorization: Bearer hunter2")
		label := c.Label(who)
		if strings.Contains(label, "hunter2") == secret || strings.Contains(label, "sha256:") != secret {
			t.Errorf("%s is shown as %s", sources, label)
		}
	}
}

func TestCredentialsOutlastATokenOnlyWithAVerifiedSubject(t *testing.T) {
	same := func(proxy facts) bool {
		before := calling(NewTable(), proxy, "authorization: Bearer 1").Credentials()
		return slices.Equal(before, calling(NewTable(), proxy, "authorization: Bearer 2").Credentials())
	}
	if !same(facts{"sub": {"ann"}}) || same(nil) {
		t.Errorf("with a subject: %v; without: %v", same(facts{"sub": {"ann"}}), same(nil))
	}
}
