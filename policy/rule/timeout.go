package rule

import (
	"net/http"
	"strconv"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
)

func timeoutKind() *Kind {
	duration := schema.Either(schema.Duration, schema.Unlimited)
	return &Kind{
		Name: "timeout", Traits: Plain | LimitsTime | NeedsResult,
		unit: seconds, value: schema.Duration, read: readTimeout,
		options: schema.Fields{
			schema.Optional("task", duration, "The limit for a call that becomes a task. The default is the timeout."),
			schema.Optional("idle", duration, "Ends a call whose stream has sent nothing for this long. It never ends a task."),
		},
		doc:   "Ends a call that has no result this long after it was admitted.",
		Topic: "Time", About: "A call that has no result in this time is ended. The server may still finish its work.",
	}
}

// timeout holds the options of a time limit. Each is 0 if it is not written, and may be Unlimited.
type timeout struct{ task, idle time.Duration }

func readTimeout(s *settings) behaviour {
	b := timeout{task: readLimitOption(s.fields.Get("task")), idle: readLimitOption(s.fields.Get("idle"))}
	s.limit.hasOtherNumbers = limits(b.task) || limits(b.idle)
	return b
}

func readLimitOption(n conf.Node) time.Duration {
	if n.Is("unlimited") {
		return Unlimited
	}
	d, ok := conf.Parse(n, conf.ParseDuration)
	if ok && d == 0 {
		n.Errorf("a limit of 0 would end every call at once; write a duration, or unlimited")
	}
	return d
}

func limits(d time.Duration) bool { return d > 0 && d != Unlimited }

// Clock says what a Timeout measures.
type Clock uint8

// The clocks. Their numbers are stored.
const (
	// CallClock runs from admission, for as long as the call is not a task.
	CallClock Clock = iota
	// TaskClock runs from admission too, and counts once the call has become a task.
	TaskClock
	// IdleClock runs from the last byte of the call's stream, for as long as the call is not a task.
	IdleClock
)

// Timeout ends a call when one of its clocks reaches After.
type Timeout struct {
	*Limit
	Clock Clock
	After time.Duration
}

// timeouts appends the limit's timeouts, given the caller's number n.
func (b timeout) timeouts(to []Timeout, l *Limit, n int64) []Timeout {
	after := [...]time.Duration{CallClock: time.Duration(n), TaskClock: b.task, IdleClock: b.idle}
	if b.task == 0 {
		after[TaskClock] = after[CallClock]
	}
	if to == nil {
		to = make([]Timeout, 0, len(after))
	}
	for clock := CallClock; clock <= IdleClock; clock++ {
		if limits(after[clock]) {
			to = append(to, Timeout{l, clock, after[clock]})
		}
	}
	return to
}

func (b timeout) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if n == 0 {
		p.refuse(Timeout{Limit: l}.Expired())
	} else if c.Request.Method != mcp.Listen { // A subscription is meant to stay open.
		p.Timeouts = b.timeouts(p.Timeouts, l, n)
	}
}

// Expired returns the refusal of a call whose time is up.
func (t Timeout) Expired() *refusal.Facts {
	after := strconv.FormatFloat(t.After.Seconds(), 'f', -1, 64) + " seconds"
	if t.After == time.Second {
		after = "1 second"
	}
	cause := "no result within"
	if t.Clock == IdleClock {
		cause = "the server sent nothing for"
	}
	return t.refuse(http.StatusGatewayTimeout, int64(t.After),
		"Time limit %q reached: %s %s. The server may still finish the work, so check before you repeat a change.",
		t.Rule, cause, after)
}

func (b timeout) describe(l *Limit, n int64, _ Audience) Description {
	d := Description{Limit: DurationWords(time.Duration(n))}
	d.refuses("The time is up", Timeout{l, CallClock, time.Duration(n)}.Expired())
	if b.task == Unlimited {
		d.note("A call that becomes a task has no time limit.")
	} else if b.task > 0 {
		d.note("A call that becomes a task may take %s.", DurationWords(b.task))
	}
	if limits(b.idle) {
		d.note("A call also ends if the server sends nothing for %s, unless it is a task.", DurationWords(b.idle))
		d.refuses("The server has gone quiet", Timeout{l, IdleClock, b.idle}.Expired())
	}
	return d
}
