package e2e

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
)

const webhookSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw" //nolint:gosec // for these tests

// The filters inherit the secret, for which there is no flag.
func init() {
	if err := os.Setenv("MCPLIMIT_WEBHOOK_SECRET", webhookSecret); err != nil {
		panic(err)
	}
}

// receiver takes webhooks as a billing system would.
type receiver struct {
	url string
	// down makes it answer 503.
	down atomic.Bool

	mu sync.Mutex
	// refused and accepted hold the bodies, by their ids.
	refused, accepted map[string]string
}

func newReceiver(t *testing.T) *receiver {
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	must(t, err)
	rc := &receiver{refused: map[string]string{}, accepted: map[string]string{}}
	rc.url = "http://" + serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil { // Its sender was killed.
			return
		}
		if err := verifier.Verify(body, r.Header); err != nil {
			t.Errorf("%s: %v", body, err)
		}
		rc.mu.Lock()
		defer rc.mu.Unlock()
		kept := rc.accepted
		if rc.down.Load() {
			kept = rc.refused
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		kept[r.Header.Get(standardwebhooks.HeaderWebhookID)] = string(body)
	})) + "/events"
	return rc
}

// await returns the one event of a type among those that were accepted, or refused.
func (rc *receiver) await(r *rig, among map[string]string, kind string) (id string, data gjson.Result) {
	r.Helper()
	r.eventually("an event of the type "+kind, func() bool {
		rc.mu.Lock()
		defer rc.mu.Unlock()
		for other, body := range among {
			if gjson.Get(body, "type").Str != kind {
				continue
			}
			if id != "" {
				r.Fatalf("there are two: %s and %s", data, body)
			}
			id, data = other, gjson.Get(body, "data")
		}
		return id != ""
	})
	return id, data
}

func TestEventsAreSignedAndWaitThroughAKillForAReceiverThatIsDown(t *testing.T) {
	rc := newReceiver(t)
	rc.down.Store(true)
	r := start(t, setup{flags: []string{"--webhook", rc.url}, policy: "name: shop\n" + byUser + `
rules:
  - {name: month, tools: counted, per: user, quota: 5/month, warn: 80%}
  - {name: credits, tools: paid, per: user, balance: 1}
  - {name: fuse, tools: broken, breaker: 1, pause: 1h}`})
	times(5, func() { r.call("counted", `{}`, ann).ok() })
	r.call("paid", `{}`, ann).ok()
	r.call("paid", `{}`, ann).refused("too low")
	r.call("broken", `{"status":500}`, ann).is(500, "")
	r.operate("block", "user=ann", "--reason", "runaway loop")

	want := map[string]string{
		"threshold.crossed": `"policy":"shop","rule":"month","caller":{"user":"ann"},"limit":5,"used":4,"threshold":80,"until":`,
		"balance.empty":     `"policy":"shop","rule":"credits","caller":{"user":"ann"}`,
		"breaker.opened":    `"policy":"shop","rule":"fuse"`,
		"caller.blocked":    `"caller":{"user":"ann"},"reason":"runaway loop"`,
	}
	ids := map[string]string{}
	for kind := range want {
		ids[kind], _ = rc.await(r, rc.refused, kind)
	}
	r.restart(syscall.SIGKILL)
	rc.down.Store(false)
	for kind, fields := range want {
		if id, data := rc.await(r, rc.accepted, kind); id != ids[kind] || !strings.Contains(data.Raw, fields) {
			t.Errorf("%s had the id %s, and has come as %s with %s", kind, ids[kind], id, data)
		}
	}
}

func TestAReceiverThatNeverAnswersDelaysNoCall(t *testing.T) {
	var posts atomic.Int64
	url := "http://" + serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		posts.Add(1)
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the sender has gone.
		<-r.Context().Done()
	}))
	r := start(t, setup{flags: []string{"--webhook", url}, policy: byUser + `rules: [{name: day, per: user, quota: 1/day, warn: 100%}]`})
	times(50, func() { r.call("a", `{}`, "X-User: "+newID()).ok() })
	r.eventually("a post", func() bool { return posts.Load() > 0 })
	r.awaitMetric(50, "events_total")
	r.awaitMetric(0, "webhooks_total", "lost")
}
