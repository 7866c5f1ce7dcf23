package service

import (
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"mcplimit/engine/exchange"
	"mcplimit/service/admin"
	"mcplimit/service/reports"
	"mcplimit/service/usage"
	"mcplimit/store/embedded"
)

const paidPolicy = `
name: paid
endpoints: /mcp
identity: {org: {claim: org}, key: {header: x-api-key}}
meter: {per: [org, tool]}
rules:
  - {name: calls, per: org, rate: 20/minute}
  - {name: month, per: org, quota: 1000/month}
  - {name: keys, per: key, concurrency: 2}
`

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// configFor returns the settings of a service with a policy, which keeps its store in dir or else in memory.
func configFor(t testing.TB, policy, dir string) Config {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(file, []byte(policy), 0o600))
	return Config{
		Policies: []string{file}, Admin: "127.0.0.1:0", Store: embedded.Options{Dir: dir}, CaptureDir: t.TempDir(),
		Limits: exchange.DefaultLimits(), MaxInline: 1, MaxToolLabels: 1,
		LogFormat: func(io.Writer) slog.Handler { return slog.DiscardHandler },
	}
}

// apiClient calls a service's admin port in process, and holds each exchange to the description.
type apiClient struct {
	doc     *openapi3.T
	service *Service
	port    http.Handler
}

func openAPI(t testing.TB, config Config) *apiClient {
	doc, err := openapi3.NewLoader().LoadFromData(admin.OpenAPI)
	must(t, err)
	must(t, doc.Validate(t.Context()))
	s, err := Open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	port := admin.Server{Sync: s.Engine.Sync, Guarded: s.api(), Token: "right"}
	return &apiClient{doc, s, port.Handler()}
}

func localRequest(t testing.TB, pattern, query, body string) *http.Request {
	method, path, _ := strings.Cut(pattern, " ")
	r := httptest.NewRequestWithContext(t.Context(), method, "http://127.0.0.1:9003"+path, strings.NewReader(body))
	r.RemoteAddr, r.URL.RawQuery = "127.0.0.1:1234", query
	r.Header.Set("Content-Type", "application/json")
	return r
}

func (c *apiClient) input(r *http.Request) *openapi3filter.RequestValidationInput {
	item := c.doc.Paths.Find(r.URL.Path)
	route := &routers.Route{Spec: c.doc, Path: r.URL.Path, PathItem: item, Method: r.Method, Operation: item.GetOperation(r.Method)}
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true}
	return &openapi3filter.RequestValidationInput{Request: r, Route: route, Options: options}
}

func (c *apiClient) send(t testing.TB, r *http.Request) (status int, body string) {
	t.Helper()
	w := httptest.NewRecorder()
	c.port.ServeHTTP(w, r)
	response := &openapi3filter.ResponseValidationInput{RequestValidationInput: c.input(r), Status: w.Code, Header: w.Header()}
	must(t, openapi3filter.ValidateResponse(t.Context(), response.SetBodyBytes(w.Body.Bytes())))
	return w.Code, w.Body.String()
}

// want sends a query, which is the body of a POST and the query string of a GET.
func (c *apiClient) want(t testing.TB, pattern, query string, status int, words string) {
	t.Helper()
	r := localRequest(t, pattern, query, "")
	if r.Method == http.MethodPost {
		r = localRequest(t, pattern, "", query)
	}
	if status == http.StatusOK {
		must(t, openapi3filter.ValidateRequest(t.Context(), c.input(r)))
	}
	if got, body := c.send(t, r); got != status || !strings.Contains(body, words) {
		t.Errorf("%s %s: want %d with %s, got %d %s", pattern, query, status, words, got, body)
	}
}

func (c *apiClient) patterns() (all []string) {
	for path, item := range c.doc.Paths.Map() {
		for method := range item.Operations() {
			all = append(all, method+" "+path)
		}
	}
	return slices.Sorted(slices.Values(all))
}

func TestTheDescriptionHasEveryRouteAndEveryField(t *testing.T) {
	c := openAPI(t, configFor(t, paidPolicy, ""))
	served := slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(c.service.api())), "POST /sync")))
	if !slices.Equal(served, c.patterns()) {
		t.Errorf("the code serves %q, and openapi.yaml describes %q", served, c.patterns())
	}
	for _, body := range []reflect.Type{
		reflect.TypeFor[usage.Query](), reflect.TypeFor[usage.AdjustQuery](), reflect.TypeFor[usage.BlockQuery](),
		reflect.TypeFor[usage.UnblockQuery](), reflect.TypeFor[usage.Report](), reflect.TypeFor[usage.AdjustReport](),
		reflect.TypeFor[usage.BlockReport](), reflect.TypeFor[reports.Top](),
	} {
		wantSameShape(t, body.Name(), body, c.doc.Components.Schemas[body.Name()].Value)
	}
}

// wantSameShape compares a Go type, as encoding/json writes it, with its schema.
func wantSameShape(t *testing.T, place string, of reflect.Type, schema *openapi3.Schema) {
	t.Helper()
	kinds := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
		reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}
	switch {
	case of.Kind() == reflect.Pointer:
		wantSameShape(t, place, of.Elem(), schema)
	case of == reflect.TypeFor[time.Time]():
		wantSameShape(t, place, reflect.TypeFor[string](), schema)
	case !schema.Type.Is(kinds[of.Kind()]):
		t.Errorf("%s is a %v, and openapi.yaml says %v", place, of, schema.Type)
	case of.Kind() == reflect.Slice:
		wantSameShape(t, place, of.Elem(), schema.Items.Value)
	case of.Kind() == reflect.Map:
		wantSameShape(t, place, of.Elem(), schema.AdditionalProperties.Schema.Value)
	case of.Kind() == reflect.Struct:
		wantSameFields(t, place, of, schema)
	}
}

func wantSameFields(t *testing.T, place string, of reflect.Type, schema *openapi3.Schema) {
	t.Helper()
	described := maps.Clone(schema.Properties)
	for _, field := range reflect.VisibleFields(of) {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		if described[name] == nil || slices.Contains(schema.Required, name) != (option == "") {
			t.Errorf("service/admin/openapi.yaml lacks %s.%s, or is wrong about whether it is required", place, name)
			continue
		}
		wantSameShape(t, place+"."+name, field.Type, described[name].Value)
		delete(described, name)
	}
	for name := range described {
		t.Errorf("service/admin/openapi.yaml has %s.%s, and the code has not", place, name)
	}
}

const acme = `"identities":{"org":["acme"]}`

// conversation has a good query for every route, in an order in which each has something to show.
var conversation = []struct{ pattern, query, words string }{
	{"POST /grant", `{` + acme + `,"rule":"month","amount":500,"id":"invoice-17"}`, `"applied":true`},
	{"POST /grant", `{` + acme + `,"rule":"month","amount":500,"id":"invoice-17"}`, `"applied":false`},
	{"POST /charge", `{` + acme + `,"rule":"month","amount":2}`, `"remaining":1498`},
	{"POST /block", `{` + acme + `,"for":"1h","reason":"runaway loop"}`, `"until":`},
	{"GET /blocks", "", `"reason":"runaway loop"`},
	{"POST /usage", `{` + acme + `}`, `"blocks":[{`},
	{"POST /reset", `{` + acme + `,"rules":["month"]}`, `"used":2`},
	{"POST /unblock", `{` + acme + `}`, `"value":"acme"`},
	{"POST /unblock", `{"id":"none"}`, `{"blocks":[]}`},
	{"GET /top", "by=month&since=24h&limit=5&per=org", `"values":["acme"]`},
	{"GET /top", "", `"rows":[]`},
	{"GET /export", "format=csv", ",acme,,0,0,0,0,0,2\n"},
	{"GET /export", "format=cloudevents&since=2020-01-01", `"charged":{"month":2}`},
	{"GET /export", "format=cloudevents&until=2020-01-01", ""},
	{"POST /sync", "", `"dropped":0`},
	{"GET /openapi.yaml", "", "openapi: 3"},
}

func TestEveryRouteAnswersAsItIsDescribed(t *testing.T) {
	c := openAPI(t, configFor(t, paidPolicy, ""))
	untried := c.patterns()
	for _, step := range conversation {
		c.want(t, step.pattern, step.query, http.StatusOK, step.words)
		untried = slices.DeleteFunc(untried, func(pattern string) bool { return pattern == step.pattern })
	}
	if len(untried) > 0 {
		t.Errorf("no query for %q", untried)
	}
}

// state returns all that the queries of these tests could change.
func (c *apiClient) state(t testing.TB) (state string) {
	_, report := c.send(t, localRequest(t, "POST /usage", "", `{`+acme+`}`))
	_, state, _ = strings.Cut(report, `"counters"`)
	for _, pattern := range []string{"GET /blocks", "GET /export"} {
		_, body := c.send(t, localRequest(t, pattern, "", ""))
		state += body
	}
	return state
}

func TestABadQueryIsToldWhyAndChangesNothing(t *testing.T) {
	c := openAPI(t, configFor(t, paidPolicy, ""))
	c.want(t, "POST /grant", `{`+acme+`,"rule":"month","amount":500,"id":"one"}`, 200, "")
	before := c.state(t)
	for _, bad := range []struct {
		pattern, query string
		status         int
		words          string
	}{
		{"POST /grant", `{` + acme + `,"rule":"month","amount":501,"id":"one"}`, 409, `the id "one" has been used`},
		{"POST /charge", `{` + acme + `,"rule":"month","amount":500,"id":"one"}`, 409, `the id "one" has been used`},
		{"POST /grant", `{"identities":{"org":["other"]},"rule":"month","amount":500,"id":"one"}`, 409, `has been used`},
		{"POST /grant", `{` + acme + `,"rule":"month","amount":1000000000000000}`, 409, `can be at most`},
		{"POST /grant", `{` + acme + `,"rule":"calls","amount":1}`, 400, `"calls" has no balance and no quota`},
		{"POST /grant", `{` + acme + `,"rule":"mnth","amount":1}`, 400, `did you mean "month"`},
		{"POST /grant", `{` + acme + `,"amount":1}`, 400, `no rule is named`},
		{"POST /grant", `{"rule":"month","amount":1}`, 400, `counts per org, which was not given`},
		{"POST /grant", `{"identities":{"org":["a","b"]},"rule":"month","amount":1}`, 400, `more than once`},
		{"POST /charge", `{` + acme + `,"rule":"month","amount":-5}`, 400, `from 1 to`},
		{"POST /charge", `{` + acme + `,"rule":"month","amount":1.5}`, 400, `cannot be read`},
		{"POST /charge", `{` + acme + `,"rule":"month","amount":1e30}`, 400, `cannot be read`},
		{"POST /charge", `{` + acme + `,"rule":"month","amount":1,"idd":"x"}`, 400, `unknown field "idd"`},
		{"POST /charge", `{` + acme + `,"rule":"month","amount":1}{}`, 400, `one query in each request`},
		{"POST /block", `{}`, 400, `no caller is named`},
		{"POST /block", `{"tool":"deploy"}`, 400, `no caller is named`},
		{"POST /block", `{"identities":{"og":["acme"]}}`, 400, `did you mean "org"`},
		{"POST /block", `{"identities":{"org":[]}}`, 400, `org has no value`},
		{"POST /block", `{"identities":{"org":["a","b"]}}`, 400, `block each caller alone`},
		{"POST /block", `{"headers":{"x-other":["a"]}}`, 400, `no identity gets a value`},
		{"POST /block", `{` + acme + `,"for":"60"}`, 400, `the unit is missing`},
		{"POST /block", `{` + acme + `,"for":"0s"}`, 400, `would end at once`},
		{"POST /block", `{` + acme + `,"reason":"` + strings.Repeat("x", 501) + `"}`, 400, `longer than 500`},
		{"POST /unblock", `{` + acme + `,"id":"x"}`, 400, `give one of them`},
		{"GET /top", "by=cals", 400, `did you mean "calls"`},
		{"GET /top", "per=key", 400, `its per is [org, tool]`},
		{"GET /top", "limit=many", 400, `a whole number`},
		{"GET /export", "unti=2027-01-01", 400, `did you mean "until"`},
		{"GET /export", "since=01/02/2027", 400, `write a date such as`},
		{"GET /export", "since=2027-02-01&until=2027-01-01", 400, `is not before until`},
		{"GET /export", "format=xls", 400, `neither csv nor cloudevents`},
		{"GET /export", "policy=other", 400, `no policy "other"`},
	} {
		c.want(t, bad.pattern, bad.query, bad.status, bad.words)
	}
	if after := c.state(t); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestNeitherAWebPageNorAnotherMachineCanUseTheAPI(t *testing.T) {
	c := openAPI(t, configFor(t, paidPolicy, ""))
	before := c.state(t)
	for _, step := range conversation {
		for name, forge := range map[string]func(*http.Request){
			"another machine":            func(r *http.Request) { r.RemoteAddr = "192.0.2.1:1234" },
			"a wrong token":              func(r *http.Request) { r.RemoteAddr = "192.0.2.1:1234"; r.SetBasicAuth("", "wrong") },
			"a name that is loopback's":  func(r *http.Request) { r.Host = "pages.example:9003" },
			"a page":                     func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") },
			"a page on another port":     func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "same-site") },
			"a page in an older browser": func(r *http.Request) { r.Header.Set("Origin", "https://pages.example") },
		} {
			r := localRequest(t, step.pattern, "", step.query)
			if r.Method == http.MethodGet && strings.HasPrefix(name, "a page") {
				continue // It changes nothing, and the browser keeps the answer from the page.
			}
			forge(r)
			if status, _ := c.send(t, r); status != http.StatusUnauthorized && status != http.StatusForbidden {
				t.Errorf("%s by %s got %d", step.pattern, name, status)
			}
		}
	}
	if after := c.state(t); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

// FuzzAdminAPI wants every answer to be as described, and no query to pass for a failure of the store.
func FuzzAdminAPI(f *testing.F) {
	for i, step := range conversation {
		f.Add(uint8(i), step.query)
	}
	c := openAPI(f, configFor(f, paidPolicy, ""))
	f.Fuzz(func(t *testing.T, step uint8, query string) {
		pattern := conversation[int(step)%len(conversation)].pattern
		status, body := c.send(t, localRequest(t, pattern, query, query))
		if status != http.StatusOK && status != http.StatusBadRequest && status != http.StatusConflict {
			t.Errorf("%s got %d: %s", pattern, status, body)
		}
	})
}
