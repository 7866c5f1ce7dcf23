package exchange

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file answers the tool that shows callers their own allowances.

// shownAllowance is one allowance in the tool's structuredContent. A member that does not apply is left out.
type shownAllowance struct {
	Rule      string `json:"rule"`
	Kind      string `json:"kind"`
	Tool      string `json:"tool,omitempty"`
	Unit      string `json:"unit"`
	Limit     *int64 `json:"limit,omitempty"`
	Used      *int64 `json:"used,omitempty"`
	Remaining *int64 `json:"remaining,omitempty"`
	// Reset is in seconds.
	Reset    int64     `json:"reset,omitempty"`
	ResetsAt time.Time `json:"resets_at,omitzero"`
	// Summary is the same in words, since some hosts show the model only the structured copy.
	Summary string `json:"summary"`
}

// answerUsage reads the caller's counters without charging them.
func (x *Exchange) answerUsage(now time.Time) (result string, _ *refusal.Facts) {
	allowances, shard := x.request.Allowances(rawjson.Clip(x.request.Argument(rawjson.Path{"tool"}).Str))
	if err := x.readAllowances(now, allowances, shard); err != nil {
		x.engine.Observer.StoreFailed(now, err)
		return "", builtIn("store", http.StatusServiceUnavailable, "Your usage cannot be read just now. Try again later.")
	}
	shown, lines := make([]shownAllowance, len(allowances)), make([]string, len(allowances))
	for i := range allowances {
		shown[i] = showAllowance(now, &allowances[i])
		lines[i] = shown[i].Summary
	}
	text := cmp.Or(strings.Join(lines, "\n"), "No rate limit, quota or balance applies.")
	list, _ := json.Marshal(shown) // It has only strings, numbers and times in range.
	const format = `{"content":[{"type":"text","text":%s}],"structuredContent":{"allowances":%s}}`
	return fmt.Sprintf(format, rawjson.Quote(text), list), nil
}

// readAllowances gives each counter its reading. One admission can hold only one counter of each rule.
func (x *Exchange) readAllowances(now time.Time, allowances []policy.Allowance, shard store.Digest) error {
	var rounds [][]*store.Counter
	seen := map[string]int{}
	for _, a := range allowances {
		if a.Counter == nil {
			continue
		}
		round := seen[a.Limit.Rule]
		seen[a.Limit.Rule]++
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], a.Counter)
	}
	for _, counters := range rounds {
		dry := store.Admission{Shard: shard, Dry: true, Standby: x.plan.Admission.Standby}
		for _, c := range counters {
			dry.Counters = append(dry.Counters, *c)
		}
		if err := x.engine.Store.Admit(now, &dry); err != nil {
			return err
		}
		for i, c := range counters {
			c.Reading = dry.Counters[i].Reading
		}
	}
	return nil
}

func showAllowance(now time.Time, a *policy.Allowance) shownAllowance {
	l, c := a.Limit, a.Counter
	shown := shownAllowance{Rule: l.Rule, Kind: l.Kind.Name, Tool: a.Tool, Unit: l.Noun() + "s"}
	name := fmt.Sprintf("The %s %q", l.Kind.Name, l.Rule)
	if a.Tool != "" {
		name += fmt.Sprintf(" for the tool %q", a.Tool)
	}
	switch {
	case a.Depends != nil:
		shown.Summary = name + " is kept for each " + strings.Join(a.Depends, " and ") + ", and none is known here."
		return shown
	case c == nil:
		shown.Summary = name + " does not limit you."
		return shown
	case !l.Has(rule.HoldsCredit):
		name += " (" + l.Spell(c.Limit) + ")"
	}
	if len(l.Per) == 0 {
		name += ", which all callers share"
	}
	shown.Summary = name + ": " + l.Standing(now, c)
	shown.Limit, shown.Used, shown.Remaining = new(c.Capacity()), new(c.Used), new(max(c.Left(), 0))
	if reset := rule.ResetOf(now, c); reset > 0 {
		shown.Reset, shown.ResetsAt = refusal.Seconds(reset), now.Add(reset).UTC().Round(time.Second)
	}
	return shown
}
