package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/policy/identity"
	"mcplimit/service/recent"
	"mcplimit/service/usage"
)

const (
	shownAllowances = 200
	shownSkipped    = 10
)

// profile is a caller's page.
type profile struct {
	frame
	Policy string
	Values []valueView
	Finder finder
	// Elsewhere leads to the same caller under other policies.
	Elsewhere []labelledLink
	// Done says what the action that led here has done.
	Done string

	Blocks          []blockView
	Block, ResetAll string

	// Unread says why the store could not be read.
	Unread      string
	Allowances  []allowanceView
	More        int
	Skipped     []usage.Skipped
	MoreSkipped int
	Running     []usage.RunningCall
	Refusals    refusalList
}

type valueView struct {
	identity.Shown
	// Without is the page of the caller without this value, or "" if it is their only one.
	Without string
}

type labelledLink struct{ Label, URL string }

type blockView struct {
	blocks.Block
	Left    time.Duration
	Unblock string
}

type allowanceView struct {
	usage.Counter
	ID           string
	Bar          drawing
	Spent        bool
	Back         time.Duration // until the oldest of what is used comes back
	Reset, Grant string
}

func (c *Console) showCaller(w http.ResponseWriter, r *http.Request) {
	who, err := c.callerOf(r)
	if err != nil {
		c.fail(w, r, err)
		return
	}
	isGiven := func(name string) bool { return who.values[name] != nil }
	missing := slices.DeleteFunc(append(namesOf(who.policy), toolName), isGiven)
	v := profile{
		frame: c.frame(r, identity.LabelOf(who.Shown())), Policy: who.policy.Name,
		Done:   actions[r.FormValue("done")].done,
		Finder: finder{Action: c.link("find", who), Identities: missing},
		Block:  c.link("confirm", who, "action", "block"),
	}
	v.Live = true
	for _, shown := range who.Shown() {
		value := valueView{Shown: shown}
		if len(who.values) > 1 {
			value.Without = c.link("caller", who.without(shown.Name))
		}
		v.Values = append(v.Values, value)
	}
	for _, p := range c.policiesWith(who.values) {
		// A secret is left out, since another policy may not know that it is one.
		if p.Name != who.policy.Name && !slices.ContainsFunc(who.names(), who.isSecret) {
			v.Elsewhere = append(v.Elsewhere, labelledLink{p.Name, c.link("caller", caller{p, who.values})})
		}
	}
	for _, b := range who.among(c.blocks(r)) {
		unblock := c.link("confirm", who, "action", "unblock", "id", b.ID)
		v.Blocks = append(v.Blocks, blockView{Block: b, Left: b.Until.Sub(v.Now), Unblock: unblock})
	}
	c.addAllowances(r, &v, who)
	shown := who.Shown()
	v.Refusals = c.listRefusals(r, v.Now, func(refusal *recent.Refusal) (bool, bool) {
		own := who.wasRefused(refusal, shown)
		return own, own
	})
	render(w, http.StatusOK, "caller", &v)
}

// blocks returns all blocks. Each replica knows them even without the store.
func (c *Console) blocks(r *http.Request) []blocks.Block {
	report, err := get[usage.BlockReport](c, r, usage.BlocksPath)
	if err != nil {
		return nil
	}
	return report.Blocks
}

// among returns the blocks that name any of the caller's values.
func (w caller) among(all []blocks.Block) (named []blocks.Block) {
	for _, b := range all {
		if slices.ContainsFunc(b.Caller, func(v blocks.Value) bool { return w.has(v.Name, v.Value) }) {
			named = append(named, b)
		}
	}
	return named
}

// addAllowances lists the caller's counters, with the fullest first.
func (c *Console) addAllowances(r *http.Request, v *profile, who caller) {
	report, err := post[usage.Report](c, r, usage.UsagePath, who.query())
	if err != nil {
		v.Unread = err.Error()
		return
	}
	v.Running = report.Running
	counters := report.Counters
	slices.SortStableFunc(counters, func(a, b usage.Counter) int { return cmp.Compare(usedShare(b), usedShare(a)) })
	v.More = max(len(counters)-shownAllowances, 0)
	for _, counter := range counters[:len(counters)-v.More] {
		row := allowanceView{Counter: counter, Back: counter.ResetsAt.Sub(v.Now)}
		row.ID = elementID("allowance", counter.Rule, counter.Of, counter.Allowance)
		row.Spent = counter.Remaining != nil && *counter.Remaining <= 0
		row.Bar = bar(1, segment{"passed", 1 - usedShare(counter)})
		if counter.Adjustable {
			row.Grant = c.link("confirm", who, "action", "grant", "rule", counter.Rule)
		}
		if canReset(&counter) {
			row.Reset = c.link("confirm", who, "action", "reset", "rule", counter.Rule)
		}
		if canReset(&counter) && !counter.Shared {
			v.ResetAll = c.link("confirm", who, "action", "reset")
		}
		v.Allowances = append(v.Allowances, row)
	}
	v.MoreSkipped = max(len(report.Skipped)-shownSkipped, 0)
	v.Skipped = report.Skipped[:len(report.Skipped)-v.MoreSkipped]
}

// usedShare returns how much of an allowance is gone, from 0 to 1.
func usedShare(c usage.Counter) float64 {
	switch {
	case c.Remaining == nil:
		return 0
	case *c.Remaining <= 0:
		return 1
	}
	used := float64(max(c.Used, 0))
	return used / (used + float64(*c.Remaining))
}

// Assumed returns the values that the limit was worked out for, in place of those that were not given.
func (a allowanceView) Assumed() string { return strings.Join(a.Assumes, ", ") }
