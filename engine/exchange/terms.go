package exchange

import (
	"encoding/json"
	"slices"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/rule"
)

// terms are what applies to a call's result, by whichever way that comes.
type terms struct {
	tool       string
	toolResult bool
	budgets    []rule.Budget
	allowance  allowance
	// unanswered is set while the server may still send the result.
	unanswered bool
}

func (t *terms) enforced() bool {
	return slices.ContainsFunc(t.budgets, func(b rule.Budget) bool { return !b.Shadow })
}

// with adds the budgets of an earlier call whose result could be taken for this one's.
func (t terms) with(earlier terms) terms {
	if t.toolResult = t.toolResult || earlier.toolResult; t.tool == "" {
		t.tool = earlier.tool
	}
	for _, b := range earlier.budgets {
		// A budget that is no larger, of the same rule and kind, already says as much.
		if !slices.ContainsFunc(t.budgets, func(own rule.Budget) bool {
			return own.Rule == b.Rule && own.Bytes <= b.Bytes && own.PerCopy == b.PerCopy && (!own.Shadow || b.Shadow)
		}) {
			t.budgets = append(slices.Clip(t.budgets), b)
		}
	}
	return t
}

// storedTerms is terms as a shared store keeps them, which is part of its format.
type storedTerms struct {
	Tool       string           `json:"t,omitempty"`
	ToolResult bool             `json:"r,omitempty"`
	Budgets    []storedBudget   `json:"b,omitempty"`
	Allowance  *storedAllowance `json:"g,omitempty"`
}

type storedBudget struct {
	Rule     string `json:"r"`
	Override int    `json:"o,omitempty"` // from 1
	Bytes    int    `json:"n"`
	Cursor   string `json:"c,omitempty"`
}

type storedAllowance struct {
	Rule      string        `json:"r"`
	Limit     int64         `json:"l"`
	Remaining int64         `json:"n"`
	Reset     int64         `json:"t"` // Unix milliseconds
	Window    time.Duration `json:"w"`
}

func (t *terms) encode(p *policy.Policy) string {
	s := storedTerms{Tool: rawjson.Clip(t.tool), ToolResult: t.toolResult}
	for i := range t.budgets {
		b := &t.budgets[i]
		s.Budgets = append(s.Budgets, storedBudget{b.Rule, p.Override(b.Limit), b.Bytes, b.CursorArgument()})
	}
	if g := &t.allowance; g.rule != "" {
		s.Allowance = &storedAllowance{g.rule, g.limit, g.remaining, g.reset.UnixMilli(), g.window}
	}
	text, _ := json.Marshal(&s) // strings and numbers
	return rawjson.String(text)
}

// decodeTerms reads terms under this replica's version of the policy. Where
// that has no such budget any more, its largest applies.
func decodeTerms(p *policy.Policy, text string) terms {
	var s storedTerms
	if json.Unmarshal([]byte(text), &s) != nil {
		return terms{toolResult: true, budgets: p.Ceiling}
	}
	t := terms{tool: s.Tool, toolResult: s.ToolResult}
	for _, stored := range s.Budgets {
		if b, ok := p.Limit(stored.Rule, stored.Override).Budget(stored.Bytes, stored.Cursor); ok {
			t.budgets = append(t.budgets, b)
		} else {
			t.budgets = append(t.budgets, p.Ceiling...)
		}
	}
	if g := s.Allowance; g != nil {
		t.allowance = allowance{g.Rule, g.Limit, g.Remaining, time.UnixMilli(g.Reset), g.Window}
	}
	return t
}
