package rule

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

const (
	defaultPause = 30 * time.Second
	// maxRetryAfter bounds how long a server's 429 can keep a breaker open.
	maxRetryAfter = 10 * time.Minute
)

func breakerKind() *Kind {
	pause := schema.Optional("pause", schema.Duration, "How long calls are refused before one may try. The default is 30s.")
	return &Kind{
		Name: "breaker", Traits: Counts | Plain | NeedsResult | JudgesServer | Alerts,
		unit: failures, value: schema.Like(schema.Count, "5"), options: schema.Fields{pause},
		doc:   "Pauses calls after this many 5xx statuses or time-outs in a row, or after a 429.",
		Topic: "When the server fails", About: "After a pause one call is let through. If it succeeds, so are the others.",
		read: func(s *settings) behaviour {
			return breaker{pause: cmp.Or(conf.Positive(s.fields.Get("pause"), conf.ParseDuration), defaultPause)}
		},
	}
}

var failures = &unit{parse: conf.ParseCount, scale: 1, value: schema.Count, words: Grouped, noun: "failure"}

type breaker struct{ pause time.Duration }

func (b breaker) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	p.count(l, c, store.Counter{Kind: store.Breaker, Limit: n, Pause: b.pause})
}

// settle says what the end of a call shows of the server. An error in a result shows that it answers.
func (b breaker) settle(_ *Limit, r *Result, s *store.Settlement) {
	switch {
	case s.Outcome == store.NotRun && r.Status != 0:
		s.Health = store.Unreachable
	case r.Status == http.StatusTooManyRequests:
		s.Health, s.RetryAfter = store.Failing, max(s.RetryAfter, b.retryAfter(r))
	case r.Status >= http.StatusInternalServerError || r.TimedOut:
		s.Health = store.Failing
	case r.Status != 0 || r.Message != nil:
		s.Health = store.Healthy
	}
}

// retryAfter returns how long a 429 asks to be left alone, or the pause if it does not say.
func (b breaker) retryAfter(r *Result) time.Duration {
	value := r.Headers.Get("retry-after")
	seconds, ok := number(value)
	if until, err := http.ParseTime(value); err == nil {
		// The server's own clock is the one that the date is on.
		sent, err := http.ParseTime(r.Headers.Get("date"))
		if err != nil {
			sent = r.At
		}
		seconds, ok = until.Sub(sent).Seconds(), true
	}
	if !ok || seconds < 0 {
		return b.pause
	}
	return time.Duration(min(max(seconds, 1), maxRetryAfter.Seconds()) * float64(time.Second))
}

// replace turns the server's 429, which ends some clients' sessions, into the rule's refusal.
func (b breaker) replace(l *Limit, c *store.Counter, r *Result) *refusal.Facts {
	if r.Status != http.StatusTooManyRequests {
		return nil
	}
	wait := b.retryAfter(r)
	const format = "The server is busy and did not take this call, so the breaker %q pauses calls. Try again %s."
	f := l.refuse(http.StatusTooManyRequests, c.Limit, format, l.Rule, RetryWords(r.At, wait))
	f.At, f.Wait = r.At, wait
	return f
}

func (breaker) alerts(_ *Limit, c *store.Counter, settled store.Reading) []Alert {
	if !settled.Opened {
		return nil
	}
	after := *c
	after.Reading = settled
	return []Alert{{Cause: BreakerOpened, Counter: after}}
}

func (breaker) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	f.Status = http.StatusServiceUnavailable
	cause := "The server has failed or turned away your recent calls"
	if c.ForAll {
		cause = "The server is failing or busy"
	}
	const format = "%s, so the breaker %q did not let this one through. Try again %s."
	return fmt.Sprintf(format, cause, l.Rule, RetryWords(f.At, f.Wait))
}

func (b breaker) describe(l *Limit, n int64, _ Audience) Description {
	d := Description{Limit: fmt.Sprintf("A pause of %s after %s in a row", DurationWords(b.pause), many(n, "failure"))}
	d.counts("Calls are paused", l, store.Counter{Kind: store.Breaker, Limit: n, Pause: b.pause})
	busy := &Result{At: SampleTime(), Status: http.StatusTooManyRequests}
	d.refuses("The server is busy", b.replace(l, &store.Counter{Limit: n}, busy))
	return d
}
