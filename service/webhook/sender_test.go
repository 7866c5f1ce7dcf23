package webhook

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"mcplimit/engine/observe"
	"mcplimit/policy/identity"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw" //nolint:gosec // for these tests

// world is a store, and a receiver that the sender reaches without a network, so that weeks can pass at once.
type world struct {
	*testing.T
	*embedded.Store
	storeDown atomic.Bool
	// answer gives the receiver's status for a body.
	answer atomic.Pointer[func(ctx context.Context, body string) int]
	// retryAfter is a header of every answer. It is set before the sender starts.
	retryAfter string

	mu       sync.Mutex
	attempts map[string]int
	accepted map[string]string
	counts   map[string]int
}

func newWorld(t *testing.T) *world {
	s, err := embedded.Open(embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &world{T: t, Store: s, attempts: map[string]int{}, accepted: map[string]string{}, counts: map[string]int{}}
}

func (w *world) AddEvents(ctx context.Context, now time.Time, events []string) (int, error) {
	if w.storeDown.Load() {
		return 0, store.ErrDown
	}
	return w.Store.AddEvents(ctx, now, events)
}

func (w *world) answers(answer func(context.Context, string) int) { w.answer.Store(&answer) }

func always(status int) func(context.Context, string) int {
	return func(context.Context, string) int { return status }
}

func hang(ctx context.Context, _ string) int {
	<-ctx.Done()
	return 0
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	status := (*w.answer.Load())(r.Context(), string(body))
	w.mu.Lock()
	defer w.mu.Unlock()
	id := r.Header.Get("webhook-id")
	w.attempts[id]++
	if status == 0 {
		return nil, errors.New("no answer")
	}
	if status == http.StatusNoContent {
		w.accepted[id] = string(body)
	}
	header := http.Header{"Location": {"/elsewhere"}, "Retry-After": {w.retryAfter}}
	return &http.Response{StatusCode: status, Header: header, Body: http.NoBody}, nil
}

// start runs a sender, as a new process would.
func (w *world) start() (_ *Sender, stop func()) {
	receiver, err := NewReceiver(&url.URL{Scheme: "http", Host: "127.0.0.1:1"}, secret)
	if err != nil {
		w.Fatal(err)
	}
	receiver.client.Transport = w
	s := NewSender(receiver, slog.New(slog.DiscardHandler), func(result string, n int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.counts[result] += n
	})
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx, w) })
	return s, func() {
		cancel()
		running.Wait()
	}
}

func (w *world) after(d time.Duration, ids, accepted, lost int) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.attempts) != ids || len(w.accepted) != accepted || w.counts[Lost] != lost {
		w.Fatalf("the receiver has seen %d ids and accepted %d; counted: %v", len(w.attempts), len(w.accepted), w.counts)
	}
}

func blockOf(user string) observe.Event {
	return observe.Event{Type: observe.CallerBlocked, Caller: []identity.Shown{{Name: "user", Value: user}}}
}

func TestAnEventKeepsItsIDUntilItIsAccepted(t *testing.T) {
	for name, fault := range map[string]func(context.Context, string) int{
		"down": always(0), "failing": always(500), "gone": always(410), "redirecting": always(307), "hanging": hang,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				w.answers(fault)
				s, stop := w.start()
				for range 40 {
					s.Raise(time.Now(), blockOf("ann"))
				}
				w.after(time.Hour, 40, 0, 0)
				stop()

				w.answers(always(http.StatusNoContent))
				_, stop = w.start()
				defer stop()
				w.after(longestPause+pollEvery, 40, 40, 0)
				w.answers(func(context.Context, string) int { panic("an accepted event was sent again") })
				w.after(time.Hour, 40, 40, 0)
				if w.counts[Delivered] != 40 {
					t.Errorf("counted: %v", w.counts)
				}
			})
		})
	}
}

func TestAnEventThatIsAlwaysRefusedHoldsUpNoOtherAndIsDroppedAfterAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.answers(func(_ context.Context, body string) int {
			if strings.Contains(body, "mallory") {
				return http.StatusBadRequest
			}
			return http.StatusNoContent
		})
		s, stop := w.start()
		defer stop()
		s.Raise(time.Now().Add(time.Hour-giveUpAfter), blockOf("mallory"))
		s.Raise(time.Now(), blockOf("ann"))
		w.after(0, 2, 1, 0)
		w.after(time.Hour-time.Minute, 2, 1, 0)
		w.after(2*longestPause, 2, 1, 1)
	})
}

func TestAnEventWaitsAsLongAsTheReceiverAsksUpToAnHour(t *testing.T) {
	for header, wait := range map[string]time.Duration{
		"600": 10 * time.Minute, "Sat, 01 Jan 2000 00:20:00 GMT": 20 * time.Minute, "99999999999999999999": time.Hour,
		"soon": 0, "-5": 0,
	} {
		synctest.Test(t, func(t *testing.T) { // Its clock begins with the year 2000.
			w := newWorld(t)
			w.retryAfter = header
			w.answers(always(http.StatusTooManyRequests))
			s, stop := w.start()
			defer stop()
			s.Raise(time.Now(), blockOf("ann"))
			w.after(0, 1, 0, 0)
			w.answers(always(http.StatusNoContent))
			w.after(max(wait-time.Second, 0), 1, 0, 0)
			w.after(wait/4+2*pollEvery, 1, 1, 0)
		})
	}
}

func TestEventsThatFailTogetherAreNotSentAgainTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.answers(always(http.StatusServiceUnavailable))
		s, stop := w.start()
		defer stop()
		for range atOnce {
			s.Raise(time.Now().Add(-time.Hour), blockOf("ann"))
		}
		w.after(time.Minute, atOnce, 0, 0)
		var times sync.Map
		w.answers(func(context.Context, string) int {
			times.Store(time.Now(), true)
			return http.StatusNoContent
		})
		w.after(longestPause, atOnce, atOnce, 0)
		distinct := 0
		for range times.Range {
			distinct++
		}
		if distinct < 3 {
			t.Errorf("they were sent at %d times", distinct)
		}
	})
}

func TestAReceiverThatFailsIsSparedHoweverManyEventsAreRaised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.answers(always(http.StatusServiceUnavailable))
		s, stop := w.start()
		defer stop()
		const seconds = 3
		for range seconds*100 - 1 {
			s.Raise(time.Now(), blockOf("ann"))
			time.Sleep(time.Second / 100)
		}
		synctest.Wait()
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.counts[Failed] > seconds*atOnce {
			t.Errorf("counted: %v", w.counts)
		}
	})
}

func TestAPostThatHangsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.answers(hang)
		s, stop := w.start()
		defer stop()
		s.Raise(time.Now(), blockOf("ann"))
		synctest.Wait()
		w.answers(always(http.StatusNoContent))
		for range 100 {
			s.Raise(time.Now(), blockOf("bob"))
		}
		w.after(0, 100, 100, 0)
	})
}

func TestAnEventIsSignedWithEachSecret(t *testing.T) {
	secrets := []string{secret, "whsec_" + strings.Repeat("next", 8)}
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, known := range secrets {
			verifier, _ := standardwebhooks.NewWebhook(known)
			if err := verifier.Verify(body, r.Header); err != nil {
				t.Errorf("%s: %v", known, err)
			}
		}
	}))
	defer web.Close()
	u, _ := ParseURL(web.URL)
	receiver, err := NewReceiver(u, strings.Join(secrets, " "))
	if err == nil {
		err = receiver.post(t.Context(), &stored{ID: "one", Body: []byte("{}")})
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestEventsWaitInMemoryForTheStoreUpToTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.answers(always(http.StatusNoContent))
		w.storeDown.Store(true)
		s, stop := w.start()
		defer stop()
		s.Raise(time.Now(), blockOf("ann"))
		w.after(time.Minute, 0, 0, 0)
		w.storeDown.Store(false)
		w.after(pollEvery, 1, 1, 0)

		w.storeDown.Store(true)
		for range store.MaxEvents + 3 {
			s.Raise(time.Now(), observe.Event{})
		}
		w.after(0, 1, 1, 3)
	})
}

func TestABadAddressOrSecretIsNamedAndNotRepeated(t *testing.T) {
	for _, c := range []struct{ address, secret, words string }{
		{"billing.example/hunter2", secret, "http or https URL"},
		{"ftp://billing.example/hunter2", secret, "http or https URL"},
		{"https://billing.example", "", "set " + SecretVariable},
		{"https://billing.example", "hunter2!", "is not base64"},
		{"https://billing.example", "whsec_hunter22", "at least 24"},
		{"https://billing.example", secret + " hunter22", "at least 24"},
	} {
		u, err := ParseURL(c.address)
		if err == nil {
			_, err = NewReceiver(u, c.secret)
		}
		if err == nil || !strings.Contains(err.Error(), c.words) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: %v", c, err)
		}
	}
	if _, err := NewReceiver(&url.URL{}, secret+"\n"); err != nil {
		t.Errorf("a secret from a file that ends in a newline: %v", err)
	}
}
