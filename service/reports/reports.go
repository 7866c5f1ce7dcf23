// Package reports reads the meter for the admin port: who uses most, and the export for invoices.
package reports

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"mcplimit/policy"
	"mcplimit/policy/conf"
	"mcplimit/service/admin"
	"mcplimit/store"
	"mcplimit/store/meter"
)

// The admin port's paths. ../admin/openapi.yaml describes them.
const (
	TopPath    = "/top"
	ExportPath = "/export"
)

// Server answers for one filter, and so for all that share its store.
type Server struct {
	Policies *policy.Set
	Meter    store.Meter

	// summing lets one Top at a time add up. Each takes a processor and
	// memory for every caller, and several together would delay calls.
	summing sync.Mutex
}

// Routes returns the handlers by pattern. They trust whoever reaches them.
func (s *Server) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"GET " + TopPath:    admin.Answering(s.answerTop),
		"GET " + ExportPath: http.HandlerFunc(s.serveExport),
	}
}

// parameters returns a request's query string, which may have each of the known names once.
func parameters(r *http.Request, known ...string) (url.Values, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, admin.Reject(fmt.Errorf("the query string cannot be read: %w", err))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) { // A misspelt "until" must not put more on an invoice.
			return nil, admin.Reject(fmt.Errorf("there is no parameter %q; %s", name, conf.Suggest(name, known)))
		}
		if len(values[name]) > 1 {
			return nil, admin.Reject(fmt.Errorf("%s is given more than once", name))
		}
	}
	return values, nil
}

// Period picks the usage of one policy.
type Period struct {
	// Policy may be "" if only one has a meter.
	Policy string
	// Since and Until are each a date in UTC, a time in RFC 3339, or a duration before now. Either may be "".
	Since, Until string
}

func periodOf(values url.Values) Period {
	return Period{values.Get("policy"), values.Get("since"), values.Get("until")}
}

// Values returns the period as a query string.
func (p Period) Values() url.Values {
	return url.Values{"policy": {p.Policy}, "since": {p.Since}, "until": {p.Until}}
}

// selection is a Period that has been understood.
type selection struct {
	meter  store.Meter
	policy *policy.Policy
	now    time.Time
	// The hours are those from one up to but not including the other.
	from, until meter.Hour
}

// choose rounds both ends down to the hour, so that periods which meet share no row and miss none.
// A period that reaches the present includes the running hour.
func (s *Server) choose(p Period, now time.Time) (*selection, error) {
	metered, err := s.metered(p.Policy)
	if err != nil {
		return nil, admin.Reject(err)
	}
	since, err := parseTime("since", p.Since, now, time.Time{})
	if err != nil {
		return nil, admin.Reject(err)
	}
	until, err := parseTime("until", p.Until, now, now)
	if err != nil {
		return nil, admin.Reject(err)
	}
	if p.Until != "" && !since.Before(until) {
		return nil, admin.Reject(fmt.Errorf("since, %s, is not before until, %s; until is the first moment that is left out",
			since.Format(time.RFC3339), until.Format(time.RFC3339)))
	}
	chosen := &selection{meter: s.Meter, policy: metered, now: now, until: meter.HourOf(until)}
	chosen.from = max(meter.HourOf(since), meter.HourOf(now.Add(-metered.Meter.Keep)))
	if !until.Before(now) {
		chosen.until = meter.HourOf(now) + 1
	}
	return chosen, nil
}

// metered returns the policy of a name, or the only one with a meter.
func (s *Server) metered(name string) (*policy.Policy, error) {
	lacksMeter := func(p *policy.Policy) bool { return p.Meter == nil }
	all := slices.DeleteFunc(slices.Concat(s.Policies.Loaded(), s.Policies.Inline()), lacksMeter)
	if name == "" && len(all) > 0 && !slices.ContainsFunc(all, func(p *policy.Policy) bool { return p.Name != all[0].Name }) {
		return all[0], nil
	}
	forms, err := s.Policies.Named(name)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(p *policy.Policy) bool { return p.Name == forms[0].Name }); i >= 0 {
		return all[i], nil
	}
	return nil, fmt.Errorf("the policy %q keeps no usage; add a meter to it, as in meter: {per: [user, tool]}", forms[0].Name)
}

func parseTime(name, text string, now, otherwise time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return otherwise, nil
	}
	for _, layout := range []string{time.DateOnly, "2006-01", time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	if ago, err := conf.ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%s: %q cannot be read; write a date such as 2027-01-31, "+
		"a time such as 2027-01-31T09:00:00+01:00, or a duration before now such as 24h or 30d", name, text)
}

// hours visits the chunks of each hour that has usage, in order.
func (s *selection) hours(ctx context.Context, visit func(meter.Hour, []meter.Chunk) error) error {
	return s.meter.Usage(ctx, s.policy.Name, s.from, s.until, func(hour meter.Hour, chunks []meter.Chunk) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(hour, chunks)
	})
}

// entries visits every entry, as meter.Chunk.Each does.
func (s *selection) entries(ctx context.Context, visit func(meter.Labels, *meter.Totals)) error {
	return s.hours(ctx, func(_ meter.Hour, chunks []meter.Chunk) error {
		for _, chunk := range chunks {
			if err := chunk.Each(visit); err != nil {
				return err
			}
		}
		return nil
	})
}

// per returns the names of the meter's identities, as they were written.
func (s *selection) per() (names []string) {
	for _, ref := range s.policy.Meter.Per {
		names = append(names, s.policy.Identities.Name(ref))
	}
	return names
}

// Totals are meter.Totals in JSON.
type Totals struct {
	Calls    int64 `json:"calls"`
	Refusals int64 `json:"refusals"`
	Failures int64 `json:"failures"`
	Bytes    int64 `json:"bytes"`
	// Charged has an amount for each rule's name.
	Charged map[string]int64 `json:"charged"`
}

func totalsOf(t *meter.Totals) Totals {
	totals := Totals{t.Calls, t.Refusals, t.Failures, t.Bytes, make(map[string]int64, len(t.Charges))}
	for _, c := range t.Charges {
		totals.Charged[c.Rule] = c.Amount
	}
	return totals
}
