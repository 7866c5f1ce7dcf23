package e2e

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// failsToGenerate wants `mcplimit envoy` to refuse a policy with these flags, in words that say why.
func failsToGenerate(t *testing.T, policy, words string, flags ...string) {
	t.Helper()
	args := append([]string{"envoy", "policy.yaml", "--listen", ":8080", "--upstream", ":3000"}, flags...)
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Dir = workbench(t, policy).dir
	out, err := cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(out), words) {
		t.Errorf("%s with %v: want an error that says %q, got %v: %.300s", policy, flags, words, err, out)
	}
}

const (
	scopedPolicy = `
endpoints: /mcp
identity: {user: {claim: sub}, scopes: {claim: scope, split: " "}}
rules:
  - {name: read, tools: get, require: {scopes: read}}
  - {name: write, tools: put, require: {scopes: write}}`
	metadataParameter = `resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp"`
)

func tokenFlags(more ...string) []string {
	return append([]string{"--issuer", issuer, "--jwks", "jwks.json"}, more...)
}

func TestTheAudienceMustBeSaid(t *testing.T) {
	r := start(t, setup{policy: scopedPolicy, envoyFlags: tokenFlags("--any-audience")})
	failsToGenerate(t, scopedPolicy, "--any-audience", tokenFlags()...)
	r.call("a", `{}`, bearerFor("another-app", `"sub":"ann"`)).ok()
}

func TestARefusedTokenGetsAChallengeThatLeadsToSignIn(t *testing.T) {
	r := start(t, setup{policy: scopedPolicy, envoyFlags: tokenFlags("--resource", resource)})
	const challenge = metadataParameter + `, scope="read write"`
	for _, token := range []string{bearerFor("another-app", `"sub":"ann"`), bearer(`"exp":1`), "Authorization: Bearer forged"} {
		r.call("a", `{}`, token).is(401, "").hasHeader("WWW-Authenticate", `Bearer error="invalid_token", `+challenge)
	}
	r.call("a", `{}`).is(401, "").hasHeader("WWW-Authenticate", "Bearer "+challenge)
	r.send("GET", "/.well-known/oauth-protected-resource/mcp", "").has("scopes_supported", `["read","write"]`)
	r.seen.wantCalls(0)
}

func TestTheBearerSchemeHasNoLetterCase(t *testing.T) {
	r := start(t, setup{policy: scopedPolicy, jwt: true})
	for _, scheme := range []string{"bearer", "BEARER", "beaReR", "Bearer "} {
		r.call("get", `{}`, strings.Replace(bearer(`"scope":"read"`), "Bearer", scheme, 1)).ok()
	}
	r.call("get", `{}`, "Authorization: bearer forged").is(401, "")
}

func TestAnIdentityThatEnvoyCannotSupplyIsAnError(t *testing.T) {
	t.Parallel()
	const fromAuthz = "identity: {customer: {metadata: {namespace: envoy.filters.http.ext_authz, path: "
	failsToGenerate(t, fromAuthz+"key_id}}}", `"customer" reads what an authorization service says`)
	failsToGenerate(t, fromAuthz+"key.id}}}", `"customer" reads key.id`, "--authz", "http://127.0.0.1:1")
	failsToGenerate(t, "identity: {team: {metadata: {namespace: lua, path: team}}}", `"team" reads the metadata lua`)
	failsToGenerate(t, "identity: {user: {claim: sub}}", `"user" reads a claim`, "--authz", "http://127.0.0.1:1")
	failsToGenerate(t, "rules: [{name: calls, per: peer, rate: 1/s}]", `"peer" reads the client's certificate`)
}

// keyService is an authorization service that knows two keys, and lets JWTs and callers without a key through.
func keyService(t *testing.T) string {
	return "http://" + serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch {
		case !strings.HasPrefix(r.URL.Path, "/check/"):
			w.WriteHeader(http.StatusNotFound)
		case key == "key-of-ann" || key == "key-of-bob":
			w.Header().Set("key_id", strings.TrimPrefix(key, "key-of-"))
			w.Header().Set("X-Plan", "pro")
			w.Header().Set("Scopes", "ai:ask availability:read")
		case key != "" && !strings.HasPrefix(key, "eyJ"):
			http.Error(w, "unknown key", http.StatusUnauthorized)
		}
	})) + "/check"
}

func TestAnAuthorizationServiceNamesCallersWhoCannotForgeThat(t *testing.T) {
	r := start(t, setup{envoyFlags: []string{"--authz", keyService(t)}, policy: `
endpoints: /mcp
identity:
  customer: {metadata: {namespace: envoy.filters.http.ext_authz, path: key_id}}
  plan: {header: x-plan}
rules:
  - {name: calls, tools: once, per: customer, rate: 1/hour}
  - {name: paid, tools: paid, require: {plan: pro}}
  - {name: gold, tools: gold, require: {plan: gold}}`})
	const ann = "X-Api-Key: key-of-ann"
	r.call("once", `{}`, ann).ok()
	r.call("once", `{}`, ann, "key_id: somebody-else").refused("Rate limit")
	r.call("once", `{}`, "X-Api-Key: key-of-bob").ok()
	r.call("once", `{}`, "X-Api-Key: guessed").is(401, "unknown key")
	r.call("paid", `{"a":"`+pad(200_000)+`"}`, ann).ok()
	r.call("gold", `{}`, ann, "X-Plan: gold").refused("your plan")
	r.call("paid", `{}`, "X-Plan: pro").is(401, "Sign in")
	r.seen.wantCalls(3)
}

func TestKeysAndTokensWorkSideBySide(t *testing.T) {
	r := start(t, setup{jwt: true, envoyFlags: []string{"--authz", keyService(t)}, policy: `
endpoints: /mcp
identity: {customer: [{metadata: {namespace: envoy.filters.http.ext_authz, path: key_id}}, {claim: sub}]}
rules: [{name: calls, per: customer, rate: 1/hour}]`})
	r.call("a", `{}`, "Authorization: Bearer key-of-ann").ok()
	r.call("a", `{}`, bearer(`"sub":"ann"`)).refused("Rate limit")
	r.call("a", `{}`, bearer(`"sub":"cyd"`)).ok()
	r.call("a", `{}`, bearer(`"sub":"dee"`)+"forged").is(401, "Jwt")
	r.call("a", `{}`, "Authorization: Bearer guessed").is(401, "unknown key")
	r.seen.wantCalls(2)
}

// followRecipe returns the configuration that a page's command with --authz writes, for the test's own key service.
func followRecipe(t *testing.T, page, policy string) string {
	joined := strings.ReplaceAll(page, "\\\n", "")
	command := regexp.MustCompile(`(?m)^mcplimit (envoy .*--authz [^>\n]*)`).FindStringSubmatch(joined)[1]
	command = strings.NewReplacer("http://127.0.0.1:4000/check", keyService(t), "--listen :", "--listen 127.0.0.1:").Replace(command)
	return workbench(t, policy).command(strings.Fields(command)...)
}

func TestTheManualsRecipeForAPIKeys(t *testing.T) {
	_, page, _ := strings.Cut(readFile(t, "../docs/envoy.md"), "### API keys\n\n```yaml\n")
	policy, _, _ := strings.Cut(page, "```")
	r := start(t, setup{policy: policy, config: followRecipe(t, page, policy)})
	times(30, func() { r.call("a", `{}`, "Authorization: Bearer key-of-ann").ok() })
	r.call("a", `{}`, "X-Api-Key: key-of-ann").refused("Rate limit")
	r.call("a", `{}`, "X-Api-Key: key-of-bob").ok()
	r.call("a", `{}`, "X-Api-Key: guessed").is(401, "unknown key")
}

func TestTheSharedQuotaExampleTakesOpaqueKeys(t *testing.T) {
	s := example(t, "shared-quota", nil)
	s.config = followRecipe(t, readFile(t, "../examples/shared-quota/README.md"), s.policy)
	r := start(t, s)
	const key = "Authorization: Bearer key-of-ann"
	times(30, func() { r.call("filmo_availability_get", `{}`, key).ok() })
	r.call("filmo_availability_get", `{}`, key).refused("Rate limit exceeded")
	r.call("filmo_ai_ask", `{}`, key).ok()
	r.call("filmo_orders_get", `{}`, key).refused("your scopes")
	r.call("filmo_availability_get", `{}`, bearer(`"key_id":"cyd","scope":"availability:read"`)).ok()
	r.checkDiscovery()
}

func TestAWebPageCanReadEveryReply(t *testing.T) {
	const page = "https://app.example.com"
	r := start(t, setup{envoyFlags: tokenFlags("--resource", resource, "--cors", page, "--cors", "https://*.example.org"), policy: `
endpoints: /mcp
rules:
  - {name: closed, tools: closed, rate: 0}
  - {name: time, tools: slow, timeout: 100ms}
  - {name: results, result: 1KiB}
  - {name: once, tools: keyed, per: token, idempotency: {argument: key}}`})
	token, origin := bearer(`"sub":"ann"`), "Origin: "+page
	r.send("OPTIONS", "/mcp", "", origin, "Access-Control-Request-Method: DELETE", "Access-Control-Request-Headers: authorization,mcp-param-a").
		hasHeader("Access-Control-Allow-Origin", page).hasHeader("Access-Control-Allow-Methods", "DELETE").
		hasHeader("Access-Control-Allow-Headers", "authorization,mcp-param-a")
	for _, got := range []*response{
		r.call("a", `{}`, origin).is(401, ""),
		r.send("GET", "/.well-known/oauth-protected-resource/mcp", "", origin).is(200, issuer),
		r.send("GET", "/sse", "", origin).is(404, ""),
		r.call("closed", `{}`, origin, token).refused(""),
		r.call("slow", `{"hold":true}`, origin, token).refused(""),
		r.call("slow", `{"hold":true,"sse":true}`, origin, token).refused(""),
		r.call("a", `{"size":2000}`, origin, token).refused(""),
		r.call("keyed", `{"key":"k"}`, origin, token).ok(),
		r.call("keyed", `{"key":"k"}`, origin, token).ok(),
	} {
		exposed := strings.Join(got.header.Values("Access-Control-Expose-Headers"), ",")
		got.hasHeader("Access-Control-Allow-Origin", page)
		for _, name := range []string{"Mcp-Session-Id", "WWW-Authenticate", "Retry-After", "RateLimit-Remaining"} {
			got.check(strings.Contains(exposed, name), name+" to be exposed")
		}
	}
	if sent := r.seen.last().Header.Get("Origin"); sent != "" {
		t.Errorf("the server got the Origin %s, which it may refuse", sent)
	}
	r.call("a", `{}`, "Origin: https://a.example.org", token).hasHeader("Access-Control-Allow-Origin", "https://a.example.org")
	const foreign = page + ".other.example"
	r.call("a", `{}`, "Origin: "+foreign, token).hasHeader("Access-Control-Allow-Origin", "")
	if sent := r.seen.last().Header.Get("Origin"); sent != foreign {
		t.Errorf("the server got the Origin %q, so it cannot refuse a foreign one", sent)
	}
}
