package identity

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
)

// token is a proxy that has verified these claims, which are JSON.
type token string

func (token) Attribute(string) []string          { return nil }
func (token) Metadata(string, []string) []string { return nil }
func (t token) Claim(name string) []string       { return t.ClaimAt([]string{name}) }

func (t token) ClaimAt(path []string) []string {
	values, _ := jsonValues(gjson.Parse(string(t)), path) // The claims have no repeated keys.
	return values
}

func sending(t *testing.T, table *Table, claims token, params string) *Caller {
	t.Helper()
	request, err := mcp.ParseRequest(gjson.Parse(`{"id":1,"method":"tools/call","params":` + params + `}`))
	if err != nil {
		t.Fatal(err)
	}
	c := &Caller{Proxy: claims, Endpoint: "/mcp", Request: request}
	table.Bind(c)
	return c
}

func TestMetaAndMapGiveTheirValues(t *testing.T) {
	const params = `{"name":"a","arguments":{"to":["#General","C2"],"n":7.0},` +
		`"_meta":{"openai/subject":"u1","com.example/user":{"id":5},"a.b":"whole"}}`
	for sources, want := range map[string]string{
		"{meta: openai/subject}":                             "u1",
		"{meta: com.example/user.id}":                        "5",
		"{meta: a.b}":                                        "whole",
		"[{meta: absent}, {identity: tool}]":                 "a",
		`{argument: to, map: {"#General": C1}}`:              "C1,C2",
		`{argument: to, lower: true, map: {"#GENERAL": C1}}`: "C1,c2",
		`{argument: n, map: {7: seven, seven: eight}}`:       "seven",
	} {
		table, who := define(t, sources)
		if got := strings.Join(sending(t, table, "", params).Values(who), ","); got != want {
			t.Errorf("%s gives %q, want %q", sources, got, want)
		}
	}
}

func TestAValueInAClaimsPathIsOneKey(t *testing.T) {
	const claims = `{"limits":{"a.b":1,"a":{"b":2},"{tool}":3},"https://x.com/limits":{"a.b":4},"max_a.b":5,"orgs":{"a.b":{"rpm":6}}}`
	for _, c := range []struct{ claim, tool, want string }{
		{"limits.{tool}", "a.b", "1"}, {"limits.{tool}", "{tool}", "3"}, {"limits.{tool}", "other", ""}, {"limits.{tool}", "", ""},
		{"https://x.com/limits.{tool}", "a.b", "4"}, {"max_{tool}", "a.b", "5"}, {"orgs.{tool}.rpm", "a.b", "6"},
		{"orgs.{tool}", "a.b.rpm", ""}, {"{tool}", "limits.a.b", ""},
	} {
		table, who := define(t, "{claim: '"+c.claim+"'}")
		caller := sending(t, table, claims, `{"name":"first"}`)
		caller.Values(who) // What is known for one tool must not be kept for the next.
		if got := strings.Join(caller.Calling(c.tool).Values(who), ","); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestACallerCannotHaveAnyNumberOfClaimsRead(t *testing.T) {
	table := NewTable()
	table.Define(node(t, "{app: {argument: apps}, role: {claim: 'roles.{app}'}}"))
	apps := rawjson.Array(slices.Repeat([]string{`"a"`}, maxClaimPaths+1))
	c := sending(t, table, `{"roles":{"a":"admin"}}`, `{"name":"a","arguments":{"apps":`+apps+`}}`)
	if values := c.Values(table.Find("role")); values != nil || c.TakeFault() == nil {
		t.Errorf("got %d values and no fault", len(values))
	}
}

func TestInNeedsAValueAndAllOfThemAmongTheOthers(t *testing.T) {
	table := NewTable()
	table.Define(node(t, "{app: {argument: app}, apps: {claim: apps}}"))
	condition := table.Condition(node(t, "app: {in: apps}"))
	for app, want := range map[string]Truth{
		`"a"`: Yes, `["b","a"]`: Yes, `7e0`: Yes, `"c"`: No, `["a","c"]`: No, `[]`: No, `null`: No, `""`: No, `{"a":1}`: No,
	} {
		c := sending(t, table, `{"apps":["b","a",7]}`, `{"name":"a","arguments":{"app":`+app+`}}`)
		if got := condition.Holds(c, 0); got != want || condition.Holds(c, OnArguments) != Maybe {
			t.Errorf("%s gives %d", app, got)
		}
	}
	if condition.Holds(sending(t, table, `{}`, `{"name":"a","arguments":{"app":"a"}}`), 0) != No {
		t.Error("a caller without apps passes")
	}
}

func TestATypedValueIsMappedOnce(t *testing.T) {
	table, _ := define(t, "{claim: a, map: {a: b, b: c}}")
	if got, err := table.Describe("who", []string{"a", "b", "z"}); fmt.Sprint(got.Values, err) != "[b b z] <nil>" {
		t.Errorf("got %v, %v", got.Values, err)
	}
}

func TestMistakesInIdentitiesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a: {claim: 'limits.{tol}'}":                    "did you mean",
		"{a: {claim: 'x.{b}'}, b: {identity: a}}":       "in terms of itself",
		"a: {claim: 'x.{a}'}":                           "depends on this claim itself",
		"a: {claim: a, lower: true, map: {x: 1, X: 2}}": "twice",
	} {
		doc, root := conf.Read("test.yaml", []byte(text))
		NewTable().Define(root)
		if got := fmt.Sprint(doc.Problems().Err()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestANumberThatMayHaveBeenRoundedIsAFault(t *testing.T) {
	table, who := define(t, "{claim: sub}")
	for number, faulty := range map[float64]bool{1<<53 - 1: false, 0.25: false, 1 << 53: true, -1e19: true} {
		c := calling(table, facts{"sub": {FormatNumber(number)}})
		if c.Amount(who) == "" || c.TakeFault() != nil {
			t.Errorf("%v is no amount", number)
		}
		c.Values(who)
		if err := c.TakeFault(); (err != nil) != faulty {
			t.Errorf("%v gives %v", number, err)
		}
	}
}

func TestAnAddressIsReadWithOrWithoutItsPort(t *testing.T) {
	for address, want := range map[string]string{
		"198.51.100.1:4000": "198.51.100.1", "[::ffff:198.51.100.1]:1": "198.51.100.1", "[2001:db8::1]": "2001:db8::/64",
	} {
		if got := calling(NewTable(), facts{"source.address": {address}}).Values(Address); got[0] != want {
			t.Errorf("%s gives %v", address, got)
		}
	}
}
