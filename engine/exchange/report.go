package exchange

import (
	"strconv"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
)

// gauge is the counter that a report describes. Its rule is "" if there is none.
type gauge struct {
	rule             string
	limit, remaining int64
	reset            time.Time
	window           time.Duration
}

func (x *Exchange) reports() bool {
	r := &x.request.Policy.Report
	return r.Headers != "" || r.InResults()
}

// readGauge picks, from what the store has just said, the counter with the least left.
func (x *Exchange) readGauge(now time.Time) (g gauge) {
	if !x.reports() {
		return g
	}
	for i, l := range x.plan.Counters {
		if !l.Spends() {
			continue
		}
		c := &x.plan.Admission.Counters[i]
		other := gauge{l.Rule, c.Limit, max(c.Limit-c.Used, 0), now.Add(c.Reset), c.Window.Length(now)}
		if g.rule == "" || other.remaining < g.remaining || other.remaining == g.remaining && other.reset.After(g.reset) {
			g = other
		}
	}
	return g
}

// peek reads the gauge without charging anything.
func (x *Exchange) peek(now time.Time) {
	if !x.reports() {
		return
	}
	dry := x.plan.Admission
	dry.Claims, dry.Dry = nil, true
	if err := x.engine.Store.Admit(now, &dry); err != nil {
		x.engine.Observer.StoreFailed(now, err)
		return
	}
	x.terms.gauge = x.readGauge(now)
}

func (x *Exchange) reportHeaders(now time.Time) mcp.Headers {
	g := &x.terms.gauge
	switch reset, window := refusal.Seconds(g.reset.Sub(now)), refusal.Seconds(g.window); {
	case g.rule == "":
	case x.request.Policy.Report.Headers == policy.Draft06:
		return refusal.Draft06(g.limit, g.remaining, reset, window)
	case x.request.Policy.Report.Headers == policy.Draft10:
		return refusal.Draft10(g.rule, g.limit, g.remaining, reset, window)
	}
	return nil
}

// report writes a gauge into a tool result. The text of a refusal of ours stays as it is.
func (x *Exchange) report(now time.Time, m mcp.Reply, g gauge, ours bool) string {
	paths, at, message := &x.request.Policy.Report, rawjson.Path{"result"}, m.Raw
	if g.rule == "" || !paths.InResults() {
		return message
	}
	value := `{"limit":` + strconv.FormatInt(g.limit, 10) + `,"remaining":` + strconv.FormatInt(g.remaining, 10) +
		`,"reset":` + strconv.FormatInt(refusal.Seconds(g.reset.Sub(now)), 10) + `}`
	write := func(doc string, under rawjson.Path) string {
		for _, path := range paths.Data {
			doc, _ = rawjson.Set(doc, under.Join(path...), value)
		}
		return doc
	}
	if len(paths.Meta) > 0 {
		message = m.WithMeta(func(meta string) string {
			for _, path := range paths.Meta {
				meta, _ = rawjson.Set(meta, path[1:], value)
			}
			return meta
		})
	}
	if len(paths.Data) == 0 {
		return message
	}
	if ours {
		if at = at.Join("structuredContent"); rawjson.Get(message, at).IsObject() {
			return write(message, at)
		}
		return message
	}
	result := mcp.ReadResult(message, at)
	if !result.Open() || result.Data[0] != '{' || result.OneOfSeveral() {
		return message
	}
	return result.Render(write(result.Data, nil), "")
}
