package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestADraftIsChargedTheCapturedCostsSizesAndHints(t *testing.T) {
	t.Parallel()
	const result = `{"jsonrpc":"2.0","id":1,"result":{"content":[],"_meta":{"credits":30}}}`
	var lines []byte
	for i, hints := range []string{`"hints":"readOnly",`, `"hints":"readOnly",`, `"hints":"",`, ""} {
		lines = fmt.Appendf(lines, `{"time":"2100-01-01T00:00:0%d.000000Z","duration_ms":1,"wait_ms":0,"policy":"live","tool":"a",%s`+
			`"identities":{},"sources":{},"decision":"allowed","result_size":%d,"sent_size":%[3]d,"result":%s}`+"\n", i, hints, len(result), result)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "live.jsonl"), lines, 0o600); err != nil {
		t.Fatal(err)
	}
	for limit, want := range map[string]string{ //nolint:gosec // These are credits, not credentials.
		"balance: 50, cost: {result: _meta.credits}": "2 refused, all pass at 120 credits, 0 not judged",
		"quota: 200B/day":                "1 refused, all pass at 284 bytes/day, 0 not judged",
		"rate: 1/hour, burst: 3":         "1 refused, all pass at -, 0 not judged",
		"breaker: 1":                     "0 refused, all pass at -, 0 not judged",
		"hints: readOnly, quota: 1/year": "1 refused, all pass at 2/year, 1 not judged",
	} {
		r := replay(t, []string{dir}, "{name: live, rules: [{name: a, "+limit+"}]}").Rules[0]
		smallest := "-"
		if r.Smallest != nil {
			smallest = r.Smallest.For100.Text
		}
		if got := fmt.Sprintf("%d refused, all pass at %s, %d not judged", r.Refusals, smallest, len(r.Unjudged)); got != want {
			t.Errorf("%s: %s", limit, got)
		}
	}
}
