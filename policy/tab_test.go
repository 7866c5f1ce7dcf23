package policy

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"mcplimit/internal/mcp"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

const tabPolicy = `
name: shop
identity: {org: {claim: org}}
meter: {per: org}
rules:
- {name: month, quota: 100/month, cost: {result: _meta.a}, overrides: [{when: {org: acme}, cost: {result: _meta.b}}]}
- {name: egress, rate: 1KB/minute, burst: 5KB}`

// The fixture is a tab as the first release with tabs stores it. It must never be written again.
func TestAStoredTabOpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/tab-1.json")
	var stored StoredTab
	if err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatal("the fixture cannot be read", err)
	}
	p := mustParse(t, tabPolicy)
	tab := p.RestoreTab(&stored)
	if again, err := json.Marshal(p.StoreTab(tab)); string(again) != strings.TrimSpace(string(text)) {
		t.Errorf("it is stored again as %s, %v", again, err)
	}
	result := &rule.Result{Message: new(mcp.ParseReply(`{"id":1,"result":{"_meta":{"a":11,"b":25}}}`))}
	if costs := tab.FinalCosts(result, store.Succeeded).Entries; len(costs) != 1 || costs[0].Counter.Cost != 15 {
		t.Errorf("the override's cost is not charged: %+v", costs)
	}
	changed := mustParse(t, strings.Replace(tabPolicy, "100/month", "100/day", 1))
	if left := changed.RestoreTab(&stored).Entries; len(left) != 1 || left[0].Limit.Rule != "egress" {
		t.Errorf("a counter that the policy has lost is charged: %+v", left)
	}
}
