package exchange

import (
	"slices"
	"strconv"
	"time"

	"mcplimit/engine/calls"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// allowance writes the report of what a caller has left. If its Rule is "" it reports nothing.
type allowance calls.Allowance

// reports reports whether a policy tells callers what they have left.
func reports(r *policy.Report) bool { return r.InHeaders() || r.InResults() }

// leastAllowance picks, from what the store has just said, the counter with the least left.
func leastAllowance(now time.Time, report *policy.Report, plan *rule.Plan) (least calls.Allowance) {
	if !reports(report) {
		return least
	}
	for i, l := range plan.Counters {
		if !l.Spends() {
			continue
		}
		c := &plan.Admission.Counters[i]
		a := calls.Allowance{
			Rule: l.Rule, Limit: c.Capacity(), Remaining: max(c.Left(), 0),
			Reset: now.Add(c.Reset), Window: c.Window.Length(now),
		}
		lastsLonger := a.Remaining == least.Remaining && a.Reset.After(least.Reset)
		if least.Rule == "" || a.Remaining < least.Remaining || lastsLonger {
			least = a
		}
	}
	return least
}

// peek reads the caller's allowance without charging anything.
func (x *Exchange) peek(now time.Time) {
	report := &x.request.Policy.Report
	if !reports(report) {
		return
	}
	dry := x.plan.Admission
	dry.Claims, dry.Dry = nil, true
	err := x.engine.Store.Admit(now, &dry)
	if err != nil {
		x.engine.Observer.StoreFailed(now, err)
		return
	}
	x.rules.Allowance = leastAllowance(now, report, &x.plan)
}

// headers returns the headers that the policy asks for. server is what the
// server's own headers say, or nil. If that is stricter, it is what the client is told.
func (a allowance) headers(now time.Time, report *policy.Report, server *refusal.ServerLimit) mcp.Headers {
	if a.Rule == "" {
		return nil
	}
	if report.Headers == "" {
		return slices.Clone(report.Extra)
	}
	ours := refusal.RateLimit{
		Rule: a.Rule, Limit: a.Limit, Remaining: a.Remaining,
		Reset: refusal.Seconds(a.Reset.Sub(now)), Window: refusal.Seconds(a.Window),
	}
	return slices.Concat(ours.Over(server, report.Headers == policy.Draft10), report.Extra)
}

// addToResult writes the allowance into one of the server's tool results, in every copy of its data.
func (a allowance) addToResult(now time.Time, report *policy.Report, m *mcp.Reply) string {
	if a.Rule == "" || !report.InResults() {
		return m.Raw
	}
	value := a.json(now)
	message := setInMeta(m, report.Meta, value)
	if len(report.Data) == 0 {
		return message
	}
	result := mcp.ReadResult(message, rawjson.Path{"result"})
	if !result.OpenMain(mcp.TextBlocks) || result.Data[mcp.Main][0] != '{' || result.OneOfSeveral() {
		return message
	}
	return result.Render(mcp.Data{mcp.Main: setAll(result.Data[mcp.Main], nil, report.Data, value)}, mcp.Extras{})
}

// addToTask writes the allowance into the tool result at a path of a task's state.
func (a allowance) addToTask(now time.Time, report *policy.Report, message string, at rawjson.Path) string {
	if a.Rule == "" || !report.InResults() {
		return message
	}
	return rawjson.Rewrite(message, at, func(result string) string {
		m := mcp.ParseReply(mcp.ResultMessage("0", result))
		return mcp.ParseReply(a.addToResult(now, report, &m)).Result.Raw
	})
}

// addToRefusal writes the allowance into a tool error of ours, whose text stays as it is.
func (a allowance) addToRefusal(now time.Time, report *policy.Report, message string) string {
	if a.Rule == "" || !report.InResults() {
		return message
	}
	m, value := mcp.ParseReply(message), a.json(now)
	message = setInMeta(&m, report.Meta, value)
	structured := rawjson.Path{"result", "structuredContent"}
	if !rawjson.Get(message, structured).IsObject() {
		return message
	}
	return setAll(message, structured, report.Data, value)
}

func (a allowance) json(now time.Time) string {
	return `{"limit":` + strconv.FormatInt(a.Limit, 10) + `,"remaining":` + strconv.FormatInt(a.Remaining, 10) +
		`,"reset":` + strconv.FormatInt(refusal.Seconds(a.Reset.Sub(now)), 10) + `}`
}

// setInMeta sets each of paths, which begin with _meta, in the result of a message.
func setInMeta(m *mcp.Reply, paths []rawjson.Path, value string) string {
	if len(paths) == 0 {
		return m.Raw
	}
	return m.WithMeta(func(meta string) string {
		for _, path := range paths {
			meta, _ = rawjson.Set(meta, path[1:], value)
		}
		return meta
	})
}

// setAll sets each of paths, below under, in a document.
func setAll(doc string, under rawjson.Path, paths []rawjson.Path, value string) string {
	for _, path := range paths {
		doc, _ = rawjson.Set(doc, under.Join(path...), value)
	}
	return doc
}
