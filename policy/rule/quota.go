package rule

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Zones must work on a machine that has no zone files.
	"unicode"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

func quotaKind() *Kind {
	return &Kind{
		Name: "quota", Traits: Counts | Plain | Allowance, unit: calls, otherUnits: deliveredUnits, window: parsePeriod,
		value: schema.Like(schema.Rate, "100/day", "3000/month", "100/6h", "500MB/day"), read: readQuota,
		options: append(slices.Clip(spendOptions), waitOption,
			schema.Optional("starts", schema.Like(schema.Text, "2027-01-15"),
				"Periods run from this instant: an identity, RFC 3339, a date, or Unix seconds."),
			schema.Optional("zone", schema.Like(schema.Text, "Europe/Berlin"),
				"The time zone of the calendar and of dates. The default is UTC.")),
		doc:   "This many calls, bytes or tokens in each period of the calendar.",
		Topic: "Calls", About: "A quota follows the calendar in UTC, and starts again when its period ends.",
	}
}

func parsePeriod(text string) (store.Window, error) {
	const year = 12
	months, err := conf.ParseMonths(text)
	switch {
	case err != nil:
		return store.Window{}, err
	case months == 1:
		return store.Window{Period: store.Month}, nil
	case months == year:
		return store.Window{Period: store.Year}, nil
	case months > 0 && months%year == 0:
		return store.Window{Period: store.Year, Count: months / year}, nil
	case months > 0:
		return store.Window{Period: store.Month, Count: months}, nil
	}
	span, err := conf.ParseSpan(text)
	if err != nil {
		return store.Window{}, err
	}
	return store.PeriodOf(span)
}

func parseZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(strings.TrimSpace(name))
	if err != nil || zone == time.Local { //nolint:gosmopolitan // Replicas must agree, whatever their machines say.
		return nil, errors.New("there is no such time zone; write its IANA name, such as Europe/Berlin or UTC")
	}
	return zone, nil
}

// startLayouts are RFC 3339, the forms of it that databases print, and a date.
var startLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05", time.DateOnly,
}

// parseStart returns the Unix second of an instant. A time without an offset is in zone, or in UTC if that is nil.
func parseStart(text string, zone *time.Location) (int64, error) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	seconds, ok := unixSeconds(text, cmp.Or(zone, time.UTC))
	switch {
	case !ok:
		return 0, errors.New("it is not RFC 3339, a date such as 2027-01-15, or Unix seconds")
	case seconds < 0 || seconds > float64(store.Never().Unix()):
		return 0, errors.New("it is not between 1970 and 2223; a number must be in seconds, not milliseconds")
	}
	return int64(math.Floor(seconds)), nil
}

func unixSeconds(text string, zone *time.Location) (_ float64, ok bool) {
	if strings.Count(text, "-") < 2 {
		return number(text)
	}
	for _, layout := range startLayouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return float64(t.Unix()), true
		}
	}
	return 0, false
}

type quota struct {
	*spend
	// starts is the identity that gives each caller's anchor, or None.
	starts identity.Ref
}

func readQuota(s *settings) behaviour {
	b, window := quota{readSpend(s, 0), identity.None}, &s.limit.Window
	window.Zone, _ = conf.Parse(s.fields.Get("zone"), parseZone)
	// A reload can change these too, and that must not give a fresh allowance either.
	window.Movable = s.fields.Has("starts") || s.fields.Has("zone")
	starts := s.fields.Get("starts")
	text := strings.TrimSpace(starts.Text())
	switch {
	case text == "":
	case unicode.IsDigit(rune(text[0])) && s.Identities.Find(text) == identity.None:
		window.Anchor, _ = conf.Parse(starts, func(text string) (int64, error) { return parseStart(text, window.Zone) })
	default:
		b.starts = s.Identities.Lookup(starts)
		if s.Identities.Traits(b.starts).Chosen {
			starts.Warnf("callers write %s themselves, and so choose when their periods end; take it from a claim", text)
		}
	}
	return b
}

func (b quota) reads() []identity.Ref { return append(b.spend.reads(), b.starts) }

func (b quota) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	window := l.Window
	if values := c.Values(b.starts); len(values) > 0 {
		anchor, err := parseStart(values[0], window.Zone)
		if err != nil {
			p.refuse(b.unreadableStart(l, n, c.Table().Name(b.starts), err))
			return
		}
		window.Anchor = anchor
	}
	b.charge(l, c, p, store.Counter{Window: window, Limit: n})
}

func (quota) unreadableStart(l *Limit, n int64, name string, cause error) *refusal.Facts {
	const format = "The call was not made. The quota %q runs from your %s, which cannot be read: %v. " +
		"The operator of this server has to correct it."
	return l.refuse(http.StatusBadRequest, n, format, l.Rule, name, cause)
}

func (b quota) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	allowance := b.amount(c.Limit) + " per " + spanWords(c.Window)
	if c.Granted > 0 {
		allowance += fmt.Sprintf(", and %d more in this period", c.Granted)
	}
	if c.Cost > c.Capacity() {
		return b.tooCostly(l, c, allowance)
	}
	resets := momentWords(f.At, f.Wait, c.Window.Zone)
	return fmt.Sprintf("Quota %q is used up (%s). It resets %s.", l.Rule, allowance+b.thisCall(c), resets)
}

func (b quota) describe(l *Limit, n int64, to Audience) Description {
	w := l.Window
	d := Description{Limit: b.readable(n) + " per " + spanWords(w)}
	switch {
	case b.starts != identity.None:
		d.note("Periods run from your own start date, and follow the calendar if you have none.")
	case w.Anchor != 0:
		d.note("Periods run from %s.", dateWords(time.Unix(w.Anchor, 0), w.Zone, true))
	case w.Count <= 1:
		d.Limit = b.readable(n) + " per calendar " + spanWords(w)
	}
	if w.Zone != nil && w.Zone != time.UTC {
		d.note("This quota's calendar is that of %s, not UTC.", strings.ReplaceAll(w.Zone.String(), "_", " "))
	}
	b.describeSpending(&d, "A quota is used up", l, store.Counter{Limit: n}, to)
	return d
}
