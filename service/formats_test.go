package service

import (
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcplimit/service/webhook"
	"mcplimit/store"
	"mcplimit/store/meter"
	"mcplimit/store/valkey"
	"mcplimit/store/valkey/valkeytest"
)

// testdata/billing-1 holds usage, blocks and an undelivered event as each store keeps them in format 1.
// Every later release must open them whole, so never write them again.

var newFormat = flag.String("new-format", "", "write the fixtures of a new format into this directory")

const keptPolicy = `{name: paid, endpoints: /mcp, identity: {org: {claim: org}, key: {claim: key}}, meter: {per: [org, tool], keep: 3650d}}`

const keptUsage = `hour,org,tool,calls,refusals,failures,bytes,charged_credits
2027-01-01T10:00:00Z,acme,search,3,2,1,4096,21
2027-01-01T11:00:00Z,Zoë,,1,0,0,0,-7
`

// receiving gives a service a receiver that answers with a status, and returns the bodies that it is sent.
func receiving(t *testing.T, config *Config, status int) <-chan string {
	bodies := make(chan string, 100)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(status)
		select {
		case bodies <- string(body):
		default:
		}
	}))
	t.Cleanup(web.Close)
	receiver, err := webhook.ParseURL(web.URL)
	must(t, err)
	config.Webhook, config.WebhookSecret = receiver, strings.Repeat("c2VjcmV0", 4)
	return bodies
}

func fillBilling(t *testing.T, config Config) {
	bodies := receiving(t, &config, http.StatusServiceUnavailable)
	c := openAPI(t, config)
	use := func(hour int, org, tool string, totals meter.Totals) {
		at := time.Date(2027, 1, 1, hour, 0, 0, 0, time.UTC)
		labels := meter.Labels(meter.AppendLabel(meter.AppendLabel(nil, "org", org), "tool", tool))
		call := meter.Call{Policy: "paid", Keep: 100 * 365 * 24 * time.Hour, Labels: labels, Hour: meter.HourOf(at)}
		c.service.Engine.Meter.Record(at, &call, store.Digest{}, &totals)
		c.want(t, "GET /export", "", http.StatusOK, "") // So the next is in a chunk of its own.
	}
	use(10, "acme", "search", meter.Totals{Calls: 1, Refusals: 2, Charges: []meter.Charge{{Rule: "credits", Amount: 21}}})
	use(10, "acme", "search", meter.Totals{Calls: 2, Failures: 1, Bytes: 4096})
	use(11, "Zoë", "", meter.Totals{Calls: 1, Charges: []meter.Charge{{Rule: "credits", Amount: -7}}})
	c.want(t, "POST /block", `{"identities":{"org":["evil"],"key":["k1"]},"reason":"runaway loop"}`, http.StatusOK, "")
	<-bodies
}

func wantBilling(t *testing.T, config Config) {
	bodies := receiving(t, &config, http.StatusNoContent)
	c := openAPI(t, config)
	c.want(t, "GET /export", "", http.StatusOK, keptUsage)
	c.want(t, "POST /usage", `{"identities":{"key":["k1"]}}`, http.StatusOK, `"reason":"runaway loop"`)
	select {
	case body := <-bodies:
		if !strings.Contains(body, `"type":"caller.blocked"`) || !strings.Contains(body, `"org":"evil"`) {
			t.Errorf("the event is %s", body)
		}
	case <-time.After(time.Minute):
		t.Error("the event was not delivered")
	}
}

func TestBillingFormat1StillOpensWhole(t *testing.T) {
	t.Parallel()
	if *newFormat != "" {
		t.Run("write", func(t *testing.T) { fillBilling(t, configFor(t, keptPolicy, *newFormat)) })
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/billing-1")))
	wantBilling(t, configFor(t, keptPolicy, dir))
}

func TestSharedBillingFormat1StillOpensWhole(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	address, err := valkey.ParseURL(server.URL(), "")
	must(t, err)
	config := configFor(t, keptPolicy, "")
	config.Shared = Shared{Server: address, Timeout: time.Minute}
	if *newFormat != "" {
		t.Run("write", func(t *testing.T) { fillBilling(t, config) })
		must(t, os.WriteFile(filepath.Join(*newFormat, "shared.txt"), []byte(dumpBilling(server)), 0o600))
		server.Do("FLUSHALL")
	}
	commands, err := os.ReadFile("testdata/billing-1/shared.txt")
	must(t, err)
	for line := range strings.Lines(string(commands)) {
		var words []string
		for quoted := range strings.SplitSeq(strings.TrimSpace(line), "\t") {
			word, err := strconv.Unquote(quoted)
			must(t, err)
			words = append(words, word)
		}
		server.Do(words...)
	}
	wantBilling(t, config)
}

// dumpBilling returns the commands that make a server's blocks, events and usage again.
func dumpBilling(server *valkeytest.Server) (commands string) {
	add := func(words ...string) {
		for i := range words {
			words[i] = strconv.QuoteToASCII(words[i])
		}
		commands += strings.Join(words, "\t") + "\n"
	}
	for _, key := range server.List("KEYS", "*{blocks}*") {
		add("SET", key, server.Do("GET", key))
	}
	for _, key := range append(server.List("KEYS", "*(usage)*"), server.List("KEYS", "*{events}*")...) {
		for _, member := range server.List("ZRANGE", key, "0", "-1") {
			add("ZADD", key, server.Do("ZSCORE", key, member), member)
		}
	}
	return commands
}
