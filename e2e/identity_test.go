package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcplimit/internal/rawjson"
)

const beforeFilter = "          # Authentication and CORS filters go before this one.\n"

// keyToMetadata leaves a header where ext_authz would leave its findings.
const keyToMetadata = `          - name: envoy.filters.http.header_to_metadata
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
              request_rules:
              - {header: x-key, on_header_present: {metadata_namespace: envoy.filters.http.ext_authz, key: key_id, type: STRING}}
`

func TestEverySourceIsRead(t *testing.T) {
	for _, claimsUnder := range []string{"payload", "my-provider"} {
		t.Run(claimsUnder, func(t *testing.T) {
			r := start(t, setup{jwt: true, envoyFlags: []string{"--supplied", "metadata"}, edits: []string{beforeFilter, keyToMetadata, "payload_in_metadata: payload", "payload_in_metadata: " + claimsUnder}, policy: `
endpoints: ["/gateway/{server}/mcp", "/a-path-that-is-long-enough/{server}/to-outgrow", "/the-default-size-of-a-regular-expression/*"]
identity:
  nested: {claim: org.id}
  url: {claim: "https://x.io/org"}
  roles: {claim: roles}
  scopes: {claim: scope, split: " "}
  metadata: {metadata: {namespace: envoy.filters.http.ext_authz, path: key_id}}
  attribute: {attribute: request.method}
  header: {header: X-Team, lower: true}
  query: {query: team}
  argument: {argument: to.channel}
  prefix: {identity: tool, pattern: "^(\\w+)__"}
  first: [{claim: absent}, {header: x-absent}, {claim: sub}, {header: x-team}]
  fallback: {claim: absent, default: 0123}
rules:
  - name: all
    rate: 0
    when:
      {server: crm x, nested: 12345678901, url: acme, roles: b, scopes: write, metadata: k1, attribute: POST, header: red, query: a b,
       argument: general, prefix: crm, first: ann, fallback: 0123, address: 127.0.0.1, session: one, route: mcp, method: tools/call, tool: crm__send}`})
			token := bearer(`"sub":"ann","org":{"id":12345678901},"https://x.io/org":"acme","roles":["a","b"],"scope":"read write"`)
			send := func(team string) *response {
				return r.send("POST", "/Gateway/CRM%20x/mcp?team=a+b", toolCall("1", "crm__send", `{"to":{"channel":"general"}}`), token, session, "X-Key: k1", team, "X-Forwarded-For: 127.0.0.9")
			}
			send("X-Team: RED").refused("does not allow")
			send("X-Team: blue").ok()
			for _, path := range []string{"/gateway/a/mcp", "/GATEWAY/a//mcp/", "/gateway/a/%6dcp", "/gateway/a/mcp;x", "/.well-known/../gateway/a/mcp", "/.well-known/..;/gateway/a/mcp"} {
				r.send("POST", path, toolCall("1", "a", `{}`)).is(401, "Jwt is missing")
			}
		})
	}
}

func TestTheAddressStandsInForAMissingIdentity(t *testing.T) {
	r := start(t, setup{
		policy: byUser + `rules: [{name: calls, per: user, rate: 1/hour}]`,
		edits:  []string{"use_remote_address: true", "use_remote_address: true\n          xff_num_trusted_hops: 1"},
	})
	r.call("a", `{}`).ok()
	r.call("a", `{}`).refused("")
	r.awaitMetric(2, "identity_fallbacks_total", `identity="user"`, `rule="calls"`, `policy="policy"`)
	r.call("a", `{}`, "X-User: 127.0.0.1").ok()
	r.call("a", `{}`, "X-Forwarded-For: 2001:db8:0:1::1").ok()
	r.call("a", `{}`, "X-Forwarded-For: 2001:db8:0:1::2").refused("")
	r.call("a", `{}`, "X-Forwarded-For: 2001:db8:0:2::1").ok()
	r.call("a", `{}`, ann, bob).is(400, "more than once")
}

func TestSecretsReachNoLogMetricReplyOrStore(t *testing.T) {
	r := start(t, setup{store: "embedded", policy: `
identity:
  caller: {header: x-api-key}
  part: {identity: caller, pattern: "(hunter.)"}
  marked: {query: q, secret: true}
  team: {header: x-team}
capture: {max: 1KiB}
rules: [{name: calls, per: [caller, token, marked, team, session], rate: 1/hour}]`})
	send := func() *response {
		return r.send("POST", "/mcp?q=hunter1", toolCall("1", "a", `{}`), "X-Api-Key: hunter2", "Authorization: bearer hunter3", "Mcp-Session-Id: hunter4", "X-Team: scarlet")
	}
	send().ok()
	visible := send().refused("").body + r.admin("/metrics").body
	r.awaitLog(`"team":"scarlet"`)
	r.awaitLog(`"token":"sha256:`)
	log := r.filter.Output()
	r.restart(syscall.SIGTERM)
	visible += r.read("mcplimit/counters.db")
	if all := visible + log + r.read("envoy.log") + strings.Join(r.captures(2), ""); strings.Contains(all, "hunter") || strings.Contains(visible, "scarlet") {
		t.Error("a secret is visible")
	}
	send().refused("")
}

// certificate returns a self-signed certificate and its key, in PEM.
func certificate(t *testing.T, uri string) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	san, err := url.Parse(uri)
	must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		URIs: []*url.URL{san}, IPAddresses: []net.IP{{127, 0, 0, 1}},
	}
	template.Subject.CommonName = san.Host
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func transportSocket(context, cert, key, extra string) string {
	return `transport_socket: {name: tls, typed_config: {"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.` + context + `, ` + extra +
		`common_tls_context: {alpn_protocols: [h2, http/1.1], validation_context: {trusted_ca: {inline_string: ` + rawjson.Quote(cert) + `}}, ` +
		`tls_certificates: [{certificate_chain: {inline_string: ` + rawjson.Quote(cert) + `}, private_key: {inline_string: ` + rawjson.Quote(key) + `}}]}}}`
}

func TestThePeerIsItsCertificateAndTheFilterTakesTLS(t *testing.T) {
	cert, key := certificate(t, "spiffe://cluster/agent")
	for _, secured := range []bool{true, false} {
		t.Run(strconv.FormatBool(secured), func(t *testing.T) {
			pemFile := t.TempDir() + "/both.pem"
			must(t, writeFile(pemFile, cert+key))
			edits := []string{"    - filters:", "    - " + transportSocket("DownstreamTlsContext", cert, key, "require_client_certificate: true, ") + "\n      filters:"}
			flags := []string{"--tls-cert", pemFile, "--tls-key", pemFile, "--tls-client-ca", pemFile}
			if secured && inModule { // which has no port to secure
				flags = nil
			} else if secured {
				edits = append(edits, "  clusters:\n  - name: mcplimit", "  clusters:\n  - name: mcplimit\n    "+transportSocket("UpstreamTlsContext", cert, key, ""))
			}
			r := start(t, setup{
				policy: `rules: [{name: agents, when: {peer: "spiffe://cluster/agent"}, rate: 0, refusal: http}]`,
				flags:  flags, edits: edits,
				envoyFlags: []string{"--supplied", "peer"},
			})
			pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
			must(t, err)
			roots := x509.NewCertPool()
			roots.AddCert(pair.Leaf)
			r.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}}}
			want := 500
			if secured {
				want = 403
			}
			r.send("POST", "https://"+r.envoy.Addr+"/mcp", toolCall("1", "a", `{}`)).is(want, "")
		})
	}
}

func TestEnvoyFetchesKeysFromAURL(t *testing.T) {
	keys := newUpstream(t, func(c *call) { c.flush(keySet()) })
	r := start(t, setup{policy: "identity: {user: {claim: sub}}\nrules: [{name: admins, require: {user: ann}}]", jwt: true, keys: "http://" + keys.addr + "/keys"})
	r.call("a", `{}`, bearer(`"sub":"ann"`)).ok()
	r.call("a", `{}`, bearer(`"sub":"bob"`)).refused("your user")
	r.write("tls.yaml", r.command("envoy", "policy.yaml", "--listen", "[::1]:0", "--upstream", "localhost:1", "--issuer", issuer, "--jwks", "https://localhost/keys", "--any-audience"))
	r.validate("tls.yaml")
}

func TestRequireAsksAnonymousCallersToSignIn(t *testing.T) {
	r := start(t, setup{policy: `
identity: {scopes: {header: x-scopes, split: ",", default: none}}
rules:
  - {name: bounds, bounds: {n: {max: 1}}}
  - {name: scopes, require: {scopes: [read, admin]}, challenge: 'Bearer scope="read"', overrides: [{tools: open, require: unlimited}]}`})
	r.post(toolCall("5", "a", `{"n":2}`)).is(401, "Sign in").has("id", "5").hasHeader("WWW-Authenticate", `Bearer scope="read"`)
	r.call("a", `{}`, "Authorization: Bearer x").refused("your scopes")
	r.call("a", `{}`, "X-Scopes: write").refused("your scopes")
	r.call("a", `{}`, "X-Scopes: write, read").ok()
	r.call("open", `{}`).ok()
}
