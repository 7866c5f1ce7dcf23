package e2e

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// visit is one call of the soak test, as its client and the server saw it.
type visit struct {
	id, user, tool, key string
	// It was admitted between sent and arrived. If it was delivered, it had its slot from arrived until answered.
	sent, arrived, answered time.Time
	delivered               bool
}

// visits is the server of the soak test, and its judge.
type visits struct {
	mu     sync.Mutex
	byID   map[string]*visit
	kills  [][2]time.Time
	counts map[string]int
}

func (vs *visits) change(do func()) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.byID == nil {
		vs.byID, vs.counts = map[string]*visit{}, map[string]int{}
	}
	do()
}

func (vs *visits) count(what string) { vs.change(func() { vs.counts[what]++ }) }

// forgive notes a kill of the embedded store, which may lose its last second of counts.
func (vs *visits) forgive(killed time.Time) {
	vs.change(func() { vs.kills = append(vs.kills, [2]time.Time{killed.Add(-time.Second), killed.Add(time.Second)}) })
}

func (vs *visits) begin(id, user, tool string) *visit {
	v := &visit{id: id, user: user, tool: tool, sent: time.Now()}
	vs.change(func() { vs.byID[id] = v })
	return v
}

func (vs *visits) serve(c *call) {
	var v *visit
	vs.change(func() {
		if v = vs.byID[c.id]; v != nil {
			v.arrived, v.key = time.Now(), c.args.Get("key").Str
		}
	})
	switch {
	case c.method == "tools/list":
		c.result(`{"tools":[]}`)
		return
	case v == nil || v.tool == "read":
		obey(c)
		return
	case c.args.Get("sse").Bool():
		c.stream()
		c.event(progress)
	}
	select {
	case <-c.gone:
	case <-time.After(time.Duration(c.args.Get("ms").Int()) * time.Millisecond):
		vs.change(func() { v.answered = time.Now() })
		c.result(text("for " + v.user))
	}
}

// end judges what the client got.
func (vs *visits) end(t *testing.T, v *visit, got *response) {
	outcome := "delivered"
	switch {
	case got.err != nil || got.status >= 500:
		outcome = "broken off"
	case got.get("id").Raw != v.id || len(got.message()) > soakBudget:
		t.Errorf("%+v got %d %.300s", v, got.status, got.body)
	case got.get("result.isError").Bool():
		outcome = "refused by " + got.get("result._meta.mcplimit/refusal.rule").Str
	case got.text() != "for "+v.user && (v.tool != "read" || strings.Trim(got.text(), "x") != "" || got.text() == ""):
		t.Errorf("%+v got %.300s", v, got.body)
	}
	vs.change(func() {
		if v.delivered = outcome == "delivered"; v.delivered && v.arrived.IsZero() {
			outcome = "replayed"
		}
		vs.counts[outcome]++
	})
}

// check wants each limit to have been reached, and never passed.
func (vs *visits) check(t *testing.T) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	all := slices.DeleteFunc(slices.Collect(maps.Values(vs.byID)), func(v *visit) bool { return v.arrived.IsZero() })
	slices.SortFunc(all, func(a, b *visit) int { return cmp.Or(strings.Compare(a.user, b.user), a.sent.Compare(b.sent)) })
	var inSpan, atOnce, runs int
	byKey := map[[2]string]int{}
	for i, v := range all {
		if v.key != "" {
			byKey[[2]string{v.user, v.key}]++
			runs = max(runs, byKey[[2]string{v.user, v.key}])
		}
		counted, running := 0, 0
		for _, other := range all[max(i-200, 0):min(i+200, len(all))] {
			if other.user == v.user && vs.surelyCounted(other) && !other.sent.Before(v.sent) && other.arrived.Sub(v.sent) < soakSpan {
				counted++
			}
			if other.user == v.user && other.surelyHeldASlot(v.arrived) {
				running++
			}
		}
		inSpan, atOnce = max(inSpan, counted), max(atOnce, running)
	}
	t.Logf("%d calls, of which %d reached the server, with %d keys: %v", len(vs.byID), len(all), len(byKey), vs.counts)
	if inSpan != soakRate || atOnce != soakSlots || runs != 1 || vs.counts["replayed"] == 0 {
		t.Errorf("at most %d calls in a span, %d at once and %d runs of a key; want %d, %d and 1, and replays", inSpan, atOnce, runs, soakRate, soakSlots)
	}
}

func (vs *visits) surelyCounted(v *visit) bool {
	return v.tool == "counted" && !slices.ContainsFunc(vs.kills, func(lost [2]time.Time) bool { return v.arrived.After(lost[0]) && v.sent.Before(lost[1]) })
}

func (v *visit) surelyHeldASlot(at time.Time) bool {
	return (v.tool == "work" || v.tool == "send") && v.delivered && !at.Before(v.arrived) && at.Before(v.answered)
}
