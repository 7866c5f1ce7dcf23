package replay

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"mcplimit/engine/simulate"
	"mcplimit/internal/rawjson"
	"mcplimit/service/capture"
	"mcplimit/service/metrics"
	"mcplimit/service/telemetry"
)

// serveRows answers one call with each number of rows. It returns the captures, and what became of the calls.
func serveRows(t *testing.T, text string, counts ...int) (dir string, outcomes map[string]int) {
	t.Helper()
	dir, outcomes = t.TempDir(), map[string]int{}
	p, writer := parse(t, identities+text), capture.NewWriter(dir, func(err error) { t.Error(err) })
	world := simulate.NewWorld(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), simulate.NewStore())
	world.Observe(&telemetry.Observer{Metrics: metrics.New(1), Log: slog.New(slog.DiscardHandler), Captures: writer})
	for _, count := range counts {
		data := `{"rows":[` + strings.Repeat(`{"id":1,"body":"a few words in a row"},`, count) + `{}]}`
		request, err := (&simulate.Call{Tool: "query", Arguments: "{}"}).Under(p)
		if err != nil {
			t.Fatal(err)
		}
		reply := simulate.Success(`{"content":[{"type":"text","text":` + rawjson.Quote(data) + `}],"structuredContent":` + data + `}`)
		world.Start(request, &simulate.Run{Script: script{reply, outcomes}})
	}
	world.Finish()
	ended, end := context.WithCancel(t.Context())
	end()
	writer.Run(ended)
	return dir, outcomes
}

func TestAReplayOfResultsThatWereCutShortAgreesWithEnforcing(t *testing.T) {
	t.Parallel()
	counts := []int{10, 700, 2000, 5000, 9000, 30_000}
	dir, _ := serveRows(t, "capture: {max: 256KiB}", counts...)
	for _, budget := range []string{
		"45KB, measure: copy", "10000 tokens", "10000 tokens, shrink: auto, media: 1MiB", "64KiB, shrink: auto",
	} {
		draft := "rules: [{name: results, result: " + budget + "}]"
		_, enforced := serveRows(t, draft, counts...)
		report, foretold := replay(t, []string{dir}, identities+draft), map[string]int{}
		for _, d := range report.Decisions {
			foretold[d.Draft+" "+d.Rule] += d.Calls
		}
		if !maps.Equal(foretold, enforced) || len(enforced) != 2 {
			t.Errorf("under %s enforcing gives %v, and the replay %v", budget, enforced, foretold)
		}
		row := report.Rules[0]
		if row.Refusals > 0 && !strings.Contains(strings.Join(row.Notes, "\n"), "result was in rows.#.body") {
			t.Errorf("under %s the largest path is not named: %q", budget, row.Notes)
		}
	}
}

func TestTheSmallestBudgetIsGivenInTheRulesOwnMeasure(t *testing.T) {
	t.Parallel()
	const draft = identities + "rules: [{name: results, result: 45KB, measure: copy}]"
	const oneCopy = float64(len(`{"rows":[{}]}`) + 9000*len(`{"id":1,"body":"a few words in a row"},`))
	whole, _ := serveRows(t, "capture: {max: 16MiB}", 9000)
	if all := replay(t, []string{whole}, draft).Rules[0].Smallest.For100; all.Value != oneCopy || all.AtLeast {
		t.Errorf("all pass at %+v, want %v", all, oneCopy)
	}
	cut, _ := serveRows(t, "capture: {max: 256KiB}", 9000)
	if all := replay(t, []string{cut}, draft).Rules[0].Smallest.For100; all.Value > oneCopy || !all.AtLeast {
		t.Errorf("of a result that was cut short, all pass at %+v, want a lower bound of %v", all, oneCopy)
	}
}
