// Package refusal turns the facts of a refused call into the reply that the
// policy names, or the nearest one that can still be delivered.
package refusal

import (
	"strconv"
	"time"

	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
)

// Facts describe one refusal.
type Facts struct {
	// Rule is the rule's name or, for a built-in limit, its flag.
	Rule string
	Kind string
	// Status is the HTTP status that matches the cause.
	Status int
	// Message is the built-in sentence: the limit, and what to do.
	Message        string
	Tool, Argument string
	// Limit is in calls, bytes or seconds.
	Limit      float64
	Used, Size int64
	// Largest names what takes most of a refused result. It is for the operator, and no reply has it.
	Largest fit.Shares
	// Wait is the time until the call would pass, from At; 0 if that is not known.
	Wait time.Duration
	At   time.Time
	// Window is the length of a rate's span or of a quota's current period.
	Window time.Duration
	// Challenge makes the refusal an HTTP error with this WWW-Authenticate, whatever its shape.
	Challenge string
	// Scopes are added to the challenge, as those that the client should ask for.
	Scopes []string
	// Code replaces Status as the JSON-RPC error code, if not 0.
	Code int
	// Shape is the rule's refusal; nil picks the default for the request.
	Shape *Shape
	// Shadow marks a refusal that is only recorded.
	Shadow bool
}

// Seconds rounds a wait up to whole seconds.
func Seconds(d time.Duration) int64 { return int64((max(d, 0) + time.Second - 1) / time.Second) }

// ResetsAt returns the end of the wait, rounded up, in RFC 3339.
func (f *Facts) ResetsAt() string {
	return f.At.Add(f.Wait + time.Second - 1).UTC().Format(time.RFC3339)
}

func (f *Facts) remaining() int64 { return max(int64(f.Limit)-f.Used, 0) }

func integer(n int64) string { return strconv.FormatInt(n, 10) }

type placeholder struct {
	name    string
	numeric bool
	value   func(*Facts) string
}

var placeholders = []placeholder{
	{"rule", false, func(f *Facts) string { return f.Rule }},
	{"tool", false, func(f *Facts) string { return rawjson.Clip(f.Tool) }},
	{"argument", false, func(f *Facts) string { return f.Argument }},
	{"limit", true, func(f *Facts) string { return strconv.FormatFloat(f.Limit, 'f', -1, 64) }},
	{"used", true, func(f *Facts) string { return integer(f.Used) }},
	{"remaining", true, func(f *Facts) string { return integer(f.remaining()) }},
	{"size", true, func(f *Facts) string { return integer(f.Size) }},
	{"retry_after", true, func(f *Facts) string { return integer(Seconds(f.Wait)) }},
	{"resets_at", false, (*Facts).ResetsAt},
	{"message", false, func(f *Facts) string { return f.Message }},
}

// Object returns the facts that apply to this refusal, under the names of
// their placeholders.
func (f *Facts) Object() rawjson.Object {
	o := make(rawjson.Object, 0, len(placeholders)+1)
	o.Set("kind", rawjson.Quote(f.Kind))
	counts := f.Window > 0 || f.Used > 0
	for _, p := range placeholders {
		value := p.value(f)
		applies := value != "" && value != "0"
		switch p.name {
		case "message":
			applies = false
		case "used", "remaining":
			applies = counts
		case "limit":
			applies = applies || counts
		case "resets_at":
			applies = f.Wait > 0
		}
		if applies {
			o.Set(p.name, p.json(value))
		}
	}
	return o
}

func (p *placeholder) json(value string) string {
	if p.numeric {
		return value
	}
	return rawjson.Quote(value)
}
