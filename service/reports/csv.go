package reports

import (
	"context"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"mcplimit/policy"
	"mcplimit/store/meter"
)

// csvWriter writes the columns hour, each identity, the totals, and each rule's charges.
type csvWriter struct {
	out *csv.Writer
	// per and rules are the policy's, and then those that it had earlier in the period.
	per, rules []string

	hour  meter.Hour
	cells []string
}

// newCSVWriter reads the period once to find its columns, and writes their names.
func newCSVWriter(ctx context.Context, s *selection, out io.Writer) (*csvWriter, error) {
	w := &csvWriter{out: csv.NewWriter(out), per: s.per(), rules: s.policy.ChargingRules()}
	if err := s.entries(ctx, func(labels meter.Labels, t *meter.Totals) { w.widen(labels, t) }); err != nil {
		return nil, err
	}
	heads := slices.Concat(policy.MeterColumns[:1], w.per, policy.MeterColumns[1:], chargedColumns(w.rules))
	for i := range heads {
		heads[i] = asText(heads[i])
	}
	w.cells = make([]string, len(heads))
	return w, w.out.Write(heads)
}

func chargedColumns(rules []string) (heads []string) {
	for _, rule := range rules {
		heads = append(heads, policy.ChargedPrefix+rule)
	}
	return heads
}

// widen adds the columns that an entry needs, and reports whether there were any.
func (w *csvWriter) widen(labels meter.Labels, t *meter.Totals) bool {
	before := len(w.per) + len(w.rules)
	for name := range labels.All() {
		if !slices.Contains(w.per, name) {
			w.per = append(w.per, strings.Clone(name))
		}
	}
	for _, c := range t.Charges {
		if !slices.Contains(w.rules, c.Rule) {
			w.rules = append(w.rules, strings.Clone(c.Rule))
		}
	}
	return len(w.per)+len(w.rules) > before
}

func (w *csvWriter) write(hour meter.Hour, row *meter.Row) error {
	if w.widen(row.Labels, &row.Totals) {
		return errors.New("the policy has changed meanwhile")
	}
	if hour != w.hour {
		w.hour, w.cells[0] = hour, hour.Start().Format(time.RFC3339)
	}
	cells := w.cells[:1]
	for _, name := range w.per {
		cells = append(cells, asText(row.Labels.Get(name)))
	}
	for _, n := range [...]int64{row.Calls, row.Refusals, row.Failures, row.Bytes} {
		cells = append(cells, strconv.FormatInt(n, 10))
	}
	for _, rule := range w.rules {
		cells = append(cells, strconv.FormatInt(row.Charged(rule), 10))
	}
	return w.out.Write(cells)
}

func (w *csvWriter) flush() error {
	w.out.Flush()
	return w.out.Error()
}

// asText puts an apostrophe before a value that a spreadsheet would run as a formula. A value
// that begins with one gets another, so that taking one away always gives the value back.
func asText(value string) string {
	first, _ := utf8.DecodeRuneInString(value)
	visible, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(value, unicode.IsSpace))
	if unicode.IsControl(first) || first == '\'' || strings.ContainsRune("=+-@＝＋－＠", visible) {
		return "'" + value
	}
	return value
}
