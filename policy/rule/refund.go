package rule

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/markdown"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

var (
	refundValue = schema.List(schema.Either(schema.Bool, schema.Failure(refusal.RPCError, refusal.ToolError)))
	failureName = regexp.MustCompile(`^([45](\d\d|xx)|rpc_error|tool_error)$`)
)

// refund says for which of the server's failures a call is given back.
type refund struct {
	all bool
	// failures are statuses such as 400, classes such as 5xx, rpc_error and tool_error.
	failures []string
}

func readRefund(s *settings) (r refund) {
	list := s.fields.Get("refund").List()
	for _, n := range list {
		name := strings.ToLower(strings.TrimSpace(n.Text()))
		switch {
		case failureName.MatchString(name):
			r.failures = append(r.failures, name)
		case len(list) == 1 && slices.Contains([]string{"true", "false", "yes", "no", "on", "off"}, name):
			r.all = n.Bool()
		case name != "":
			const advice = "write true, or list statuses from 400 to 599, 4xx, 5xx, rpc_error and tool_error"
			n.Errorf("%q is not valid here; %s", n.Text(), advice)
		}
	}
	if r.all || r.listed() {
		s.limit.Traits |= NeedsResult
	}
	if r.listed() {
		s.limit.Traits |= CostsByResult
	}
	return r
}

func (r *refund) listed() bool { return r.failures != nil }

// covers reports whether a call that has ended so is given back.
func (r *refund) covers(result *Result, outcome store.Outcome) bool {
	if outcome == store.NotRun {
		return r.all || r.listed()
	}
	if outcome != store.Failed && outcome != store.Broken {
		return false
	}
	names := []string{refusal.RPCError}
	if result.Status >= http.StatusBadRequest {
		status := strconv.Itoa(result.Status)
		names = []string{status, status[:1] + "xx"}
	} else if m := result.Message; m != nil && m.Failed() && m.Error.Type == gjson.Null {
		names = []string{refusal.ToolError}
	} else if result.Unexplained {
		names = append(names, refusal.ToolError)
	}
	return r.all || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(r.failures, name) })
}

func (r *refund) describe(d *Description) {
	if r.all {
		d.note("A call that the server fails is not counted.")
	}
	if !r.listed() {
		return
	}
	words := make([]string, len(r.failures))
	for i, name := range r.failures {
		switch name {
		case refusal.RPCError:
			words[i] = "a JSON-RPC error"
		case refusal.ToolError:
			words[i] = "a tool error"
		default:
			words[i] = "status " + name
		}
	}
	d.note("A call that the server fails with %s is not counted.", markdown.List(words, "or"))
}
