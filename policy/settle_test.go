package policy

import (
	"testing"

	"mcplimit/internal/mcp"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

func mustParse(t *testing.T, text string) *Policy {
	t.Helper()
	p, problems := Parse("policy.yaml", []byte(text))
	if p == nil {
		t.Fatal(problems)
	}
	return p
}

func TestOptionsAddTraitsToOneLimit(t *testing.T) {
	p := mustParse(t, `
rules:
- name: calls
  rate: 5/minute
  overrides:
  - {tools: a, refund: true}
  - {tools: b, cost: {argument: rows}}
`)
	const rate = rule.Counts | rule.Plain | rule.Allowance
	for i, want := range []rule.Traits{rate, rate | rule.NeedsResult, rate | rule.ReadsArguments} {
		if got := p.Rules[0].Limits()[i].Traits; got != want {
			t.Errorf("limit %d has the traits %b, want %b", i, got, want)
		}
	}
}

func TestTheLoopGuardTellsResultsApart(t *testing.T) {
	message := func(text string) rule.Result { return rule.Result{Status: 200, Message: new(mcp.ParseReply(text))} }
	digest := func(p *Policy, r rule.Result) store.Digest {
		var s store.Settlement
		p.Settle(&r, &s)
		return s.Result
	}
	guard := mustParse(t, "rules: [{name: loop, per: [address], repeats: 3/minute}]")

	first := message(`{"id":1,"result":{"content":[],"_meta":{"trace":1}}}`)
	again := message(`{"id":2,"result":{"content":[],"_meta":{"trace":2}}}`)
	if digest(guard, first) != digest(guard, again) {
		t.Error("results that differ only in id and _meta count as different")
	}

	seen := map[store.Digest]bool{{}: true}
	for _, r := range []rule.Result{first, message(`{"id":1,"error":{}}`), {Status: 500}, {Status: 502}, {TimedOut: true}, {Unread: true}} {
		if seen[digest(guard, r)] {
			t.Errorf("%+v is taken for another result, or for none", r)
		}
		seen[digest(guard, r)] = true
	}

	for _, r := range []rule.Result{{}, {Status: 200}, message(`{"id":1,"result":{"resultType":"input_required"}}`)} {
		if digest(guard, r) != (store.Digest{}) {
			t.Errorf("%+v is no result, and yet changes the count", r)
		}
	}
	if rates := mustParse(t, "rules: [{name: calls, rate: 3/minute}]"); digest(rates, first) != (store.Digest{}) {
		t.Error("a policy without a loop guard pays for a digest")
	}
}
