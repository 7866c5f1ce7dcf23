package reports

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcplimit/policy"
	"mcplimit/policy/conf"
	"mcplimit/service/admin"
	"mcplimit/store/meter"
)

// The defaults of a TopQuery, and the most rows that it may ask for.
const (
	DefaultBy    = "calls"
	DefaultSince = "24h"
	DefaultLimit = 20
	maxLimit     = 10_000
)

// TopQuery asks who uses most. Zero values take the defaults.
type TopQuery struct {
	Period
	// By is calls, refusals, failures, bytes, or a rule's name for its charges.
	By string
	// Per are the identities to total by. By default they are those of the meter's that name a caller.
	Per   []string
	Limit int
}

// Values returns the query as a query string.
func (q *TopQuery) Values() url.Values {
	values := q.Period.Values()
	values.Set("by", q.By)
	values.Set("per", strings.Join(q.Per, ","))
	values.Set("limit", strconv.Itoa(q.Limit))
	return values
}

// Top lists those who use most, in order.
type Top struct {
	Policy string `json:"policy"`
	By     string `json:"by"`
	// Since and Until are the ends of the hours that were read.
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	Per   []string  `json:"per"`
	// Rules are those that can charge.
	Rules []string `json:"rules"`
	// Callers is how many rows there would be without the limit.
	Callers int      `json:"callers"`
	Rows    []TopRow `json:"rows"`
}

// TopRow is the usage of one combination of the identities in Per.
type TopRow struct {
	Values []string `json:"values"`
	Totals
}

func (s *Server) answerTop(r *http.Request) (*Top, error) {
	values, err := parameters(r, "policy", "since", "until", "by", "per", "limit")
	if err != nil {
		return nil, err
	}
	q := TopQuery{Period: periodOf(values), By: values.Get("by")}
	q.Per = strings.FieldsFunc(values.Get("per"), func(c rune) bool { return c == ',' || c == ' ' })
	q.Limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), "0"))
	if err != nil {
		q.Limit = -1
	}
	return s.Top(r.Context(), q)
}

// Top reads the store, so it is true for the whole fleet. It takes time and memory for each combination with usage.
func (s *Server) Top(ctx context.Context, q TopQuery) (*Top, error) {
	if q.Limit < 0 || q.Limit > maxLimit {
		return nil, admin.Reject(fmt.Errorf("limit is a whole number up to %d; export has every row", maxLimit))
	}
	if q.Until == "" {
		q.Since = cmp.Or(q.Since, DefaultSince)
	}
	chosen, err := s.choose(q.Period, time.Now())
	if err != nil {
		return nil, err
	}
	top := &Top{
		Policy: chosen.policy.Name, By: cmp.Or(q.By, DefaultBy), Since: chosen.from.Start(), Until: chosen.until.Start(),
		Rules: append([]string{}, chosen.policy.ChargingRules()...), Rows: []TopRow{},
	}
	measure, err := measureOf(top.By, top.Rules)
	if err != nil {
		return nil, admin.Reject(err)
	}
	top.Per, err = chosen.grouping(q.Per)
	if err != nil {
		return nil, admin.Reject(err)
	}
	s.summing.Lock()
	defer s.summing.Unlock()
	rows, err := chosen.sumBy(ctx, top.Per)
	if err != nil {
		return nil, fmt.Errorf("reading the usage: %w", err)
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row *meter.Row) bool { return measure(&row.Totals) == 0 })
	top.Callers = len(rows)
	for _, row := range highest(rows, cmp.Or(q.Limit, DefaultLimit), measure) {
		top.Rows = append(top.Rows, TopRow{valuesOf(row.Labels, top.Per), totalsOf(&row.Totals)})
	}
	return top, nil
}

// measureOf returns the total that a name stands for. A rule that is named like a total needs its column's name.
func measureOf(by string, rules []string) (func(*meter.Totals) int64, error) {
	switch by {
	case "calls":
		return func(t *meter.Totals) int64 { return t.Calls }, nil
	case "refusals":
		return func(t *meter.Totals) int64 { return t.Refusals }, nil
	case "failures":
		return func(t *meter.Totals) int64 { return t.Failures }, nil
	case "bytes":
		return func(t *meter.Totals) int64 { return t.Bytes }, nil
	}
	for _, rule := range []string{by, strings.TrimPrefix(by, policy.ChargedPrefix)} {
		if slices.Contains(rules, rule) {
			return func(t *meter.Totals) int64 { return t.Charged(rule) }, nil
		}
	}
	known := slices.Concat(policy.MeterColumns[1:], rules)
	return nil, fmt.Errorf("by: %q is no total and no rule that charges; %s", by, conf.Suggest(by, known))
}

// grouping checks the identities that a query names, or returns the default ones.
func (s *selection) grouping(asked []string) ([]string, error) {
	all := s.per()
	for _, name := range asked {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("per: the meter keeps no totals per %q; its per is [%s]", name, strings.Join(all, ", "))
		}
	}
	if len(asked) > 0 {
		return asked, nil
	}
	table := s.policy.Identities
	callers := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !table.NamesCaller(table.Find(name)) })
	if len(callers) > 0 {
		return callers, nil
	}
	return append([]string{}, all...), nil
}

// sumBy adds up all entries that agree in some identities. names may be empty, but not nil.
func (s *selection) sumBy(ctx context.Context, names []string) ([]*meter.Row, error) {
	sheet := meter.Sheet{Per: names}
	err := s.hours(ctx, func(_ meter.Hour, chunks []meter.Chunk) error { return sheet.Add(chunks...) })
	return sheet.Rows(), err
}

// highest returns the first rows by a measure, without sorting all of them.
func highest(rows []*meter.Row, limit int, measure func(*meter.Totals) int64) (first []*meter.Row) {
	order := func(a, b *meter.Row) int {
		return cmp.Or(cmp.Compare(measure(&b.Totals), measure(&a.Totals)), cmp.Compare(a.Labels, b.Labels))
	}
	for _, row := range rows {
		if len(first) == limit && order(row, first[limit-1]) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(first, row, order)
		first = slices.Insert(first, at, row)
		first = first[:min(len(first), limit)]
	}
	return first
}

func valuesOf(labels meter.Labels, names []string) []string {
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = labels.Get(name)
	}
	return values
}
