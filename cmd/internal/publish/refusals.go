package publish

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"mcplimit/engine/exchange"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// Refusal is a whole reply, as one rule sends it. The others that refer to it differ in names and numbers only.
type Refusal struct {
	Cause string `json:"cause"`
	Rule  string `json:"rule"`
	// Method is that of the refused message, and "" for a plain HTTP request.
	Method  string   `json:"method,omitempty"`
	Tool    string   `json:"tool,omitempty"`
	Status  int      `json:"status"`
	Headers []string `json:"headers"`
	Body    string   `json:"body"`
}

// replies remembers which refusals are on the page.
type replies struct {
	engine *exchange.Engine
	places map[replyKey]int
}

// replyKey is what the refusals that look alike have in common.
type replyKey struct {
	kind  *rule.Kind
	cause string
	shape *refusal.Shape
	// challenge and to are what changes a reply besides its shape.
	challenge string
	to        refusal.Target
}

func newReplies() replies {
	return replies{&exchange.Engine{Observer: observe.Nobody{}, Log: slog.New(slog.DiscardHandler)}, map[replyKey]int{}}
}

const sampleID = "1"

// sampleRequests returns a request of each sort that a case picks. nil is a plain HTTP request.
func sampleRequests(rule, s policy.Selection) (requests []*mcp.Request) {
	if targets(s) == "" {
		s = rule
	}
	concrete := func(pattern string) string { return strings.ReplaceAll(pattern, "*", "example") }
	if len(s.Tools) > 0 || targets(s) == "" || s.Tools == nil && s.Methods.Match(mcp.ToolsCall) {
		requests = append(requests, &mcp.Request{ID: sampleID, Method: mcp.ToolsCall, Name: concrete(append(s.Tools.Strings(), "*")[0])})
	}
	for _, method := range s.Methods.Strings() {
		switch {
		case method == mcp.ToolsCall:
		case method == http.MethodGet || method == http.MethodDelete || strings.HasPrefix(method, "notifications/"):
			requests = append(requests, &mcp.Request{Method: concrete(method)})
		default:
			requests = append(requests, &mcp.Request{ID: sampleID, Method: concrete(method)})
		}
	}
	if s.Paths != nil {
		requests = append(requests, nil)
	}
	return requests
}

// simplest returns the first sort of target that gets the same reply as the message.
func simplest(f *refusal.Facts, message *mcp.Request) refusal.Target {
	var own refusal.Target
	if message != nil {
		own = refusal.Target{Endpoint: true, ID: message.ID, Tool: message.Method == mcp.ToolsCall}
	}
	reply := f.Render(own)
	for _, other := range []refusal.Target{{}, {Endpoint: true, ID: sampleID}} {
		if alike := f.Render(other); alike.Status == reply.Status && alike.Body == reply.Body {
			return other
		}
	}
	return own
}

// addRefusals returns the places of a case's refusals, and adds those that are new.
func (w *writer) addRefusals(own policy.Selection, c policy.Case, samples []rule.Sample) (places []int) {
	for _, s := range samples {
		for _, message := range sampleRequests(own, c.Selection) {
			key := replyKey{c.Limit.Kind, s.Cause, s.Facts.Shape, s.Facts.Challenge, simplest(s.Facts, message)}
			if w.places[key] == 0 {
				w.Refusals = append(w.Refusals, w.refusal(s, message))
				w.places[key] = len(w.Refusals)
			}
			places = append(places, w.places[key])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(places)))
}

func (w *writer) refusal(s rule.Sample, message *mcp.Request) Refusal {
	reply := w.engine.Sample(w.policy, s, message)
	r := Refusal{Cause: s.Cause, Rule: s.Facts.Rule, Status: reply.Status, Body: reply.Body}
	if message != nil {
		r.Method, r.Tool = message.Method, message.Name
	}
	for _, h := range reply.Headers {
		r.Headers = append(r.Headers, fmt.Sprintf("%s: %s", h.Name, h.Value))
	}
	return r
}
