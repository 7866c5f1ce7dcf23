package rule

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcplimit/internal/markdown"
	"mcplimit/policy/conf"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

var percentValue = schema.Like(schema.Text, "80%", "100%")

func parsePercent(text string) (float64, error) {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, ok := number(digits)
	if !isPercent || !ok || n <= 0 || n > 100 {
		return 0, errors.New("write a share of the limit, above 0% and up to 100%, such as 80%")
	}
	return n, nil
}

func readWarn(s *settings) (percents []float64) {
	for _, n := range s.fields.Get("warn").List() {
		if percent, ok := conf.Parse(n, parsePercent); ok {
			percents = append(percents, percent)
			s.limit.Traits |= Alerts
		}
	}
	slices.Sort(percents)
	return slices.Compact(percents)
}

// threshold returns the least amount that is a percentage of a limit.
func threshold(limit int64, percent float64) int64 {
	// The small step down keeps a product that is whole from being rounded up by a float's error.
	return int64(math.Ceil(float64(limit)*percent/100 - 1e-9))
}

// Alert is something that one step on a counter has brought about, and that the operator is told of.
type Alert struct {
	Cause AlertCause
	// Percent is the threshold that was crossed.
	Percent float64
	// Counter has the reading after the step.
	Counter store.Counter
}

// AlertCause says what has happened.
type AlertCause uint8

// The causes.
const (
	ThresholdCrossed AlertCause = iota
	CreditUsedUp
	BreakerOpened
)

// AlertsAt returns what a call has brought about at its counter. The counter has the reading of the admission
// or of an adjustment. settled is the reading of a settlement that followed, and is zero if that changed nothing.
func (l *Limit) AlertsAt(c *store.Counter, settled store.Reading) []Alert {
	if !l.Has(Alerts) || l.Shadow || c.Overflow {
		return nil
	}
	return l.behaviour.(alerter).alerts(l, c, settled)
}

func (b *spend) alerts(l *Limit, c *store.Counter, settled store.Reading) (alerts []Alert) {
	after := *c
	if settled.Added != 0 {
		after.Reading = settled
	}
	// A reservation that crosses counts only if the settlement leaves the counter there. If not, a later call crosses.
	crosses := func(mark int64) bool {
		return (c.Crosses(mark) || settled.Crosses(mark)) && after.Used >= mark
	}
	for _, percent := range b.warnAt {
		if crosses(threshold(after.Capacity(), percent)) {
			alerts = append(alerts, Alert{ThresholdCrossed, percent, after})
		}
	}
	// Credit is used up once it cannot pay for another call like this one.
	if l.Has(HoldsCredit) && crosses(after.Capacity()-max(b.cost.fixed, 1)+1) {
		alerts = append(alerts, Alert{Cause: CreditUsedUp, Counter: after})
	}
	return alerts
}

// Warning returns what the caller is told of a limit's alerts at now, or "".
func (l *Limit) Warning(now time.Time, alerts []Alert) string {
	var last *Alert
	for i := range alerts {
		if alerts[i].Cause == ThresholdCrossed {
			last = &alerts[i]
		}
	}
	if last == nil {
		return ""
	}
	return fmt.Sprintf("Warning: you have used %s of the %s %q. %s", percentWords(last.Percent), l.Kind.Name, l.Rule,
		l.Standing(now, &last.Counter))
}

// Standing says what is left of an allowance, and when more comes, as in
// "200 of 1000 calls are left. It resets on 1 March at 00:00 UTC, in 29 days."
func (l *Limit) Standing(now time.Time, c *store.Counter) string {
	left, verb := max(c.Left(), 0), "are"
	if left == 1 || c.Capacity() == 1 && !l.Has(HoldsCredit) {
		verb = "is"
	}
	words := fmt.Sprintf("%d of %s %s left.", left, plural(c.Capacity(), l.Noun()), verb)
	switch reset := ResetOf(now, c); {
	case l.Has(HoldsCredit):
		return fmt.Sprintf("%s %s left. Credit does not reset.", plural(left, l.Noun()), verb)
	case c.Window.Period != "":
		return words + " It resets " + momentWords(now, reset, c.Window.Zone) + "."
	case reset > 0:
		return words + " More come back " + RetryWords(now, reset) + "."
	}
	return words
}

// ResetOf returns the time until something comes back to a counter. For a quota that is the end
// of its period, even while nothing is used. It is 0 if nothing will come back.
func ResetOf(now time.Time, c *store.Counter) time.Duration {
	if c.Reset > 0 || c.Window.Period == "" || c.IsBalance() {
		return c.Reset
	}
	_, end := c.Window.Bounds(now)
	return end.Sub(now)
}

func percentWords(percent float64) string { return strconv.FormatFloat(percent, 'f', -1, 64) + "%" }

func describeWarnings(d *Description, percents []float64) {
	if len(percents) == 0 {
		return
	}
	words := make([]string, len(percents))
	for i, percent := range percents {
		words[i] = percentWords(percent)
	}
	d.note("The result of the call that reaches %s says what is left.", markdown.List(words, "or"))
}
