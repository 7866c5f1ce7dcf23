package reports

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"mcplimit/policy"
	"mcplimit/store"
	"mcplimit/store/embedded"
	"mcplimit/store/meter"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newServer(t testing.TB, m store.Meter) *Server {
	p, problems := policy.Parse("shop.yaml", []byte(`
identity: {org: {claim: org}}
meter: {per: [tool, org]}
rules: [{name: calls, rate: 5/s}, {name: time, timeout: 1s}, {name: credits, quota: 5/day}]`))
	must(t, problems.Err())
	s := &Server{Policies: policy.NewSet(1), Meter: m}
	s.Policies.Replace([]*policy.Policy{p})
	return s
}

func emptyServer(t testing.TB) *Server {
	m, err := embedded.Open(embedded.Options{})
	must(t, err)
	return newServer(t, m)
}

// use records totals for pairs of names and values.
func (s *Server) use(at time.Time, totals meter.Totals, pairs ...string) {
	var labels []byte
	for pair := range slices.Chunk(pairs, 2) {
		labels = meter.AppendLabel(labels, pair[0], pair[1])
	}
	call := meter.Call{Policy: "shop", Keep: 400 * 24 * time.Hour, Labels: meter.Labels(labels), Hour: meter.HourOf(at)}
	s.Meter.Record(at, &call, store.Digest{}, &totals)
}

func (s *Server) exported(t *testing.T, p Period, format string) string {
	t.Helper()
	var out strings.Builder
	must(t, s.Export(t.Context(), &out, p, format, ""))
	return out.String()
}

func charged(rule string, amount int64) meter.Totals {
	return meter.Totals{Calls: 1, Charges: []meter.Charge{{Rule: rule, Amount: amount}}}
}

// midnight is that of a day which is over, and whose usage is still kept.
var midnight = time.Now().UTC().Truncate(24 * time.Hour).Add(-72 * time.Hour)

func TestTheCSVHasEveryColumnThatThePeriodHasEverHad(t *testing.T) {
	s := emptyServer(t)
	s.use(midnight.Add(time.Hour), charged("credits", -7), "org", "acme", "tool", "search")
	s.use(midnight, charged("renamed", 3), "org", "acme", "user", "ann")
	s.use(midnight.Add(90*time.Minute), meter.Totals{Calls: 1, Refusals: 2, Failures: 3, Bytes: 4}, "org", "acme", "tool", "search")
	want := strings.ReplaceAll(`hour,tool,org,user,calls,refusals,failures,bytes,charged_calls,charged_credits,charged_renamed
DAYT00:00:00Z,,acme,ann,1,0,0,0,0,0,3
DAYT01:00:00Z,search,acme,,2,2,3,4,0,-7,0
`, "DAY", midnight.Format(time.DateOnly))
	if got := s.exported(t, Period{}, CSV); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestWhatACallerSentStaysOneCellOfText(t *testing.T) {
	for sent, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@A1": "'@A1", "\t=1": "'\t=1", "  =1": "'  =1", "＝1": "'＝1",
		"'=1": "''=1", "a,=1": "a,=1", "a\"\n=1": "a\"\n=1", "a-b": "a-b",
	} {
		s := emptyServer(t)
		s.use(midnight, meter.Totals{Calls: 1}, "tool", sent)
		rows, err := csv.NewReader(strings.NewReader(s.exported(t, Period{}, CSV))).ReadAll()
		if err != nil || len(rows) != 2 || rows[1][1] != want {
			t.Errorf("%q has become %q (%v)", sent, rows, err)
		}
	}
}

func TestPeriodsThatMeetShareNoRowAndMissNone(t *testing.T) {
	s, now := emptyServer(t), time.Now()
	for at := midnight.Add(-time.Hour); at.Before(now); at = at.Add(time.Hour) {
		s.use(at, meter.Totals{Calls: 1}, "org", "acme")
	}
	rows := func(p Period) string {
		_, rows, _ := strings.Cut(s.exported(t, p, CSV), "\n")
		return rows
	}
	day := midnight.Format(time.DateOnly)
	for _, cut := range []string{day, day + "T09:30:00Z", day + "T00:00:00-05:30", now.Add(-time.Second).Format(time.RFC3339)} {
		if before, after := rows(Period{Until: cut}), rows(Period{Since: cut}); before+after != rows(Period{}) || before == "" {
			t.Errorf("cut at %s:\n%s--\n%s", cut, before, after)
		}
	}
	if got := rows(Period{Until: day}); strings.Count(got, "\n") != 1 {
		t.Errorf("before %s:\n%s", day, got)
	}
}

// events returns the CloudEvents that the admin port gives for a query string.
func (s *Server) events(t *testing.T, query string) (all []event.Event) {
	t.Helper()
	response := httptest.NewRecorder()
	s.serveExport(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?format=cloudevents&"+query, nil))
	if response.Code != http.StatusOK {
		t.Fatal(response.Body)
	}
	for line := range strings.Lines(response.Body.String()) {
		var e event.Event
		must(t, errors.Join(json.Unmarshal([]byte(line), &e), e.Validate()))
		all = append(all, e)
	}
	return all
}

func TestABillingSystemThatDropsKnownIDsMissesNothing(t *testing.T) {
	s, now := emptyServer(t), time.Now()
	s.use(midnight, charged("credits", 7), "org", "acme", "tool", "search")
	s.use(midnight, charged("credits", 1), "org", "zeta", "tool", "search")
	s.use(now, charged("credits", 1), "org", "acme", "tool", "search")
	s.use(now, charged("credits", 1), "org", "zeta", "tool", "search")
	first := s.events(t, "")
	s.use(now, charged("credits", 1), "org", "zeta", "tool", "search")
	ids := map[string]bool{}
	for i, e := range s.events(t, "") {
		ids[e.ID()] = true
		hasGrown := i == 3
		if (e.ID() != first[i].ID()) != hasGrown || e.Type() != []string{usageType, usageType, partialType, partialType}[i] {
			t.Errorf("%v was %v", e, first[i])
		}
	}
	var data eventData
	must(t, first[0].DataAs(&data))
	if len(ids) != 4 || data.Charged["credits"] != 7 || data.Identities["org"] != "acme" || first[0].Subject() != "search" {
		t.Errorf("%d ids, and first %v", len(ids), first[0])
	}
}

func TestEventsFromAnotherSourceHaveOtherIDs(t *testing.T) {
	s := emptyServer(t)
	s.use(midnight, charged("credits", 7), "org", "acme", "tool", "search")
	usual, named := s.events(t, "source=")[0], s.events(t, "source=//eu.example.com/shop")[0]
	if usual.Source() != "/mcplimit/shop" || named.Source() != "//eu.example.com/shop" || usual.ID() == named.ID() {
		t.Errorf("got %v and %v", usual, named)
	}
	for _, source := range []string{"eu%20west", "%25zz", "%0A"} {
		response := httptest.NewRecorder()
		s.serveExport(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?format=cloudevents&source="+source, nil))
		if response.Code != http.StatusBadRequest {
			t.Errorf("the source %s got %s", source, response.Body)
		}
	}
}

func TestEachCallerHasAValidSubjectOfTheirOwn(t *testing.T) {
	for sent, want := range map[string]string{
		"acme": "acme", "Müller & Co": "Müller & Co", "ann@example.com": "ann@example.com", "": "",
		"acme ": "acme%20", "\u00a0acme": "%C2%A0acme", " ": "%20", "acme%20": "acme%2520",
		"a\nb\x7f\u0085": "a%0Ab%7F%C2%85", "\xff": "%FF", "\ufffd": "%EF%BF%BD", "\uffff": "%EF%BF%BF",
	} {
		s := emptyServer(t)
		s.use(midnight, meter.Totals{Calls: 1}, "tool", sent)
		if got := s.events(t, "")[0].Subject(); got != want {
			t.Errorf("%q has become %q, want %q", sent, got, want)
		}
	}
}

func TestTopAddsUpEachCallersToolsAndHours(t *testing.T) {
	s, now := emptyServer(t), time.Now()
	s.use(now, charged("calls", 1), "org", "acme", "tool", "a")
	s.use(now.Add(-2*time.Hour), charged("calls", 1), "org", "acme", "tool", "b")
	s.use(now.Add(-3*time.Hour), charged("calls", 1), "org", "acme", "tool", "b")
	s.use(now, meter.Totals{Calls: 1, Refusals: 4}, "org", "\x1b[2J", "tool", "a")
	s.use(now, charged("calls", 50), "org", "\x1b[2J", "tool", "c")
	s.use(midnight, meter.Totals{Calls: 99}, "org", "", "tool", "a")
	for _, c := range []struct {
		query TopQuery
		want  string
	}{
		{TopQuery{}, `acme 3 0 0 0 3 0|"\x1b[2J" 2 4 0 0 50 0|2 of 2, by calls`},
		{TopQuery{Limit: 1, By: "charged_calls"}, `"\x1b[2J" 2 4 0 0 50 0|1 of 2,`},
		{TopQuery{By: "refusals"}, `"\x1b[2J" 2 4 0 0 50 0|1 of 1,`},
		{TopQuery{Per: []string{"tool", "org"}, Limit: 1}, `b acme 2 0 0 0 2 0|1 of 4,`},
		{TopQuery{Period: Period{Since: "7d"}}, `(no value) 99 0 0 0 0 0|acme 3`},
		{TopQuery{By: "credits"}, `has no usage by credits`},
	} {
		top, err := s.Top(t.Context(), c.query)
		must(t, err)
		var out strings.Builder
		top.Print(&out)
		if got := strings.Join(strings.Fields(strings.ReplaceAll(out.String(), "\n", "|")), " "); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s, want %s", c.query, got, c.want)
		}
	}
}

// failing is a meter whose store fails after the first hour.
type failing struct{ store.Meter }

func (f failing) Usage(
	ctx context.Context, policy string, from, until meter.Hour, visit func(meter.Hour, []meter.Chunk) error,
) error {
	return f.Meter.Usage(ctx, policy, from, until, func(hour meter.Hour, chunks []meter.Chunk) error {
		return errors.Join(visit(hour, chunks), store.ErrDown)
	})
}

func TestAnExportThatFailsHalfwayCannotPassForAWholeOne(t *testing.T) {
	s := emptyServer(t)
	for i := range 2000 {
		s.use(midnight, meter.Totals{Calls: 1}, "org", strconv.Itoa(i))
	}
	s.Meter = failing{s.Meter}
	web := httptest.NewServer(http.HandlerFunc(s.serveExport))
	defer web.Close()
	for _, format := range []string{CSV, CloudEvents} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, web.URL+"?format="+format, nil)
		must(t, err)
		response, err := web.Client().Do(request)
		must(t, err)
		_, err = io.Copy(io.Discard, response.Body)
		if response.StatusCode == http.StatusOK && err == nil {
			t.Errorf("the %s looks whole", format)
		}
		must(t, response.Body.Close())
	}
}

// watchedMeter has no usage, and calls during while it is read.
type watchedMeter struct {
	store.Meter
	during func()
}

func (m watchedMeter) Usage(context.Context, string, meter.Hour, meter.Hour, func(meter.Hour, []meter.Chunk) error) error {
	m.during()
	return nil
}

func TestOneTopAtATimeReadsTheUsage(t *testing.T) {
	var reading atomic.Int64
	s := newServer(t, watchedMeter{during: func() {
		if reading.Add(1) > 1 {
			t.Error("two read at once")
		}
		time.Sleep(10 * time.Millisecond)
		reading.Add(-1)
	}})
	var asking sync.WaitGroup
	for range 4 {
		asking.Go(func() {
			if _, err := s.Top(t.Context(), TopQuery{}); err != nil {
				t.Error(err)
			}
		})
	}
	asking.Wait()
}
