package exchange

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/store"
	"mcplimit/store/embedded"
	"mcplimit/store/meter"
)

func meteredWorld(tb testing.TB, text string) *world {
	w := newWorld(tb, text)
	w.engine.Meter = w.engine.Store.(store.Meter)
	return w
}

// metered adds up all hours, by each row's values in the order of their names.
func (w *world) metered() map[string]meter.Totals {
	var chunks []meter.Chunk
	w.must(w.engine.Meter.Usage(w.Context(), w.policy.Name, 0, meter.HourOf(w.now)+1, func(_ meter.Hour, more []meter.Chunk) error {
		chunks = append(chunks, more...)
		return nil
	}))
	sheet, err := meter.Sum(chunks)
	w.must(err)
	rows := map[string]meter.Totals{}
	for _, row := range sheet.Rows() {
		var values []string
		for _, value := range row.Labels.All() {
			values = append(values, value)
		}
		rows[strings.Join(values, " ")] = row.Totals
	}
	return rows
}

const emptyResult = `{"id":1,"result":{}}`

func (w *world) callAsOrg(org, tool string) {
	w.caller = claims{"sub": org, "org": org}
	w.exchange("/mcp", strings.Replace(aCall, "search", tool, 1), mcp.JSON, emptyResult)
}

func TestACallerWhoInventsToolsFillsOnlyTheirOwnShareOfTheMeter(t *testing.T) {
	w := meteredWorld(t, `{identity: {org: {claim: org}}, meter: {per: [org, tool]}}`)
	for i := range fairshare.CombinationsEach + 5 {
		w.callAsOrg("evil", fmt.Sprint("tool", i))
	}
	w.callAsOrg("evil", "tool0")
	w.callAsOrg("acme", "search")
	w.after(time.Hour).callAsOrg("evil", "later")
	rows := w.metered()
	for row, calls := range map[string]int64{"evil other": 5, "evil tool0": 2, "acme search": 1, "evil later": 1} {
		if rows[row].Calls != calls {
			t.Errorf("%s has %+v", row, rows[row])
		}
	}
	if len(rows) != fairshare.CombinationsEach+3 {
		t.Errorf("there are %d rows", len(rows))
	}
}

func TestPastMaxKeysNewCallersAreMeteredAsOther(t *testing.T) {
	w := meteredWorld(t, `{identity: {org: {claim: org}}, meter: {per: org}}`)
	w.engine.Limits.MaxKeys = 8
	for i := range 20 {
		w.callAsOrg(fmt.Sprint("org", i%10), "search")
	}
	if rows := w.metered(); len(rows) != 9 || rows["org7"].Calls != 2 || rows["other"].Calls != 4 {
		t.Errorf("the rows are %v", rows)
	}
}

func TestTheMeterKeepsSecretsAsDigests(t *testing.T) {
	w := meteredWorld(t, `{identity: {key: {claim: org}}, meter: {per: key}}`)
	w.callAsOrg("hunter2", "search")
	if rows := fmt.Sprint(w.metered()); !strings.HasPrefix(rows, "map[sha256:") || strings.Contains(rows, "hunter2") {
		t.Error(rows)
	}
}

func TestNoSpellingOfACallEscapesTheMeter(t *testing.T) {
	w := meteredWorld(t, `{identity: {project: {argument: project}}, meter: {per: project}}`)
	for _, body := range []string{"[" + aCall + "]", strings.Replace(aCall, `"limit":4`, `"project":"free","project":"paid"`, 1)} {
		if _, forwarded := w.exchange("/mcp", body, mcp.JSON, emptyResult); forwarded {
			t.Errorf("%s has passed", body)
		}
	}
}

func TestAResultThatIsFetchedLaterIsMeteredAsBytesAndNotAsACall(t *testing.T) {
	w := meteredWorld(t, `{identity: {org: {claim: org}}, meter: {per: org}, report: {tool: get_usage}}`)
	w.exchange("/mcp", `{"id":1,"method":"ping"}`, mcp.JSON, emptyResult)
	task, _ := w.exchange("/mcp", `{"id":1,"method":"tasks/result","params":{"taskId":"t"}}`, mcp.JSON, emptyResult)
	own, _ := w.exchange("/mcp", strings.Replace(aCall, "search", "get_usage", 1), mcp.JSON)
	if got := w.metered()["acme"]; got.Calls != 0 || got.Bytes != int64(len(task+own)) || slices.Contains([]string{task, own}, "") {
		t.Errorf("got %+v for %s and %s", got, task, own)
	}
}

// BenchmarkMeter times a call under three rates on a store with a directory, with its share of the flushes.
func BenchmarkMeter(b *testing.B) {
	const rates = `identity: {user: {claim: sub}, org: {claim: org}}
rules: [{name: a, per: user, rate: 1e9/m}, {name: b, per: [user, tool], rate: 1e9/m}, {name: c, per: org, rate: 1e9/m}]
`
	result := mcp.ResultMessage("1", `{"content":[{"type":"text","text":"`+strings.Repeat("word ", 260)+`"}]}`)
	for name, text := range map[string]string{"without": rates, "with": rates + "meter: {per: [user, tool]}"} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, text)
			s, err := embedded.Open(embedded.Options{Dir: b.TempDir()})
			w.must(err)
			defer s.Close()
			w.engine.Store, w.engine.Meter = s, s
			callers := make([]claims, 1000)
			for i := range callers {
				callers[i] = claims{"sub": fmt.Sprint("user", i), "org": fmt.Sprint("org", i/10)}
			}
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				w.caller = callers[i%len(callers)]
				w.exchange("/mcp", aCall, mcp.JSON, result)
				if i%5000 == 0 {
					w.must(s.Flush())
				}
			}
		})
	}
}
