package usage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/calls"
	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/admin"
	"mcplimit/store"
)

const (
	maxID = 256
	// keepOwnID is how long an ID that we made up is remembered, for a second try after an error.
	keepOwnID = 7 * conf.Day
)

// AdjustQuery asks for a grant or a charge.
type AdjustQuery struct {
	// Policy may be "" if the filter has only one.
	Policy string `json:"policy,omitempty"`
	simulate.Call
	Rule   string `json:"rule"`
	Amount int64  `json:"amount"`
	// ID makes the change take effect once, however often it is sent. Each rule has its own IDs, and keeps them for ever.
	ID string `json:"id,omitempty"`
}

// AdjustReport is the answer to an AdjustQuery.
type AdjustReport struct {
	Policy string `json:"policy"`
	// ID is the query's, or else one that was made up for it.
	ID string `json:"id"`
	// Applied is false if the same change had been made under this ID.
	Applied bool `json:"applied"`
	// Counter is as it is after the change.
	Counter Counter `json:"counter"`
}

// Print writes the report for a person. done is the verb for the amount.
func (r *AdjustReport) Print(w io.Writer, done string, amount int64) {
	c := &r.Counter
	if r.Applied {
		fmt.Fprintf(w, "%s %d.", done, amount)
	} else {
		fmt.Fprintf(w, "Nothing has changed, because this was already done under the id %q.", r.ID)
	}
	switch {
	case c.Limit == nil:
		fmt.Fprintf(w, " The %s %q does not limit %s.\n", c.Kind, c.Rule, c.Of)
	case c.Used > *c.Limit:
		fmt.Fprintf(w, " The %s %q of %s is overdrawn by %d.\n", c.Kind, c.Rule, c.Of, c.Used-*c.Limit)
	default:
		fmt.Fprintf(w, " The %s %q of %s has %d left.\n", c.Kind, c.Rule, c.Of, *c.Remaining)
	}
	for _, note := range c.notes(false) {
		fmt.Fprintf(w, "%s: %s\n", c.Rule, note)
	}
}

func (s *Server) grant(r *http.Request, q *AdjustQuery) (*AdjustReport, error) {
	return s.adjust(r, q, "grant")
}

func (s *Server) charge(r *http.Request, q *AdjustQuery) (*AdjustReport, error) {
	return s.adjust(r, q, "charge")
}

func (s *Server) adjust(r *http.Request, q *AdjustQuery, verb string) (*AdjustReport, error) {
	chosen, err := q.counter(s.Policies)
	if err != nil {
		return nil, admin.Reject(err)
	}
	now, request, c := time.Now(), &chosen.request, &chosen.counters[0]
	change := store.Adjustment{Counters: []store.Counter{c.Counter}, Shard: chosen.shard, Grant: verb == "grant"}
	change.Counters[0].Cost, change.Keep = q.Amount, store.Forever
	if q.ID == "" {
		q.ID, change.Keep = rand.Text(), keepOwnID
	}
	change.ID = identity.Sum(q.ID)
	if !change.Grant && request.Policy.Meter != nil {
		change.Meter = request.MeterCall(now, nil)
	}

	log := s.Log.With("policy", request.Policy.Name, "rule", q.Rule, "caller", request.KeyLabel(c.Limit.Per),
		"amount", q.Amount, "id", q.ID, "from", r.RemoteAddr)
	err = s.Store.Adjust(now, &change)
	switch {
	case errors.Is(err, store.ErrIDReused):
		return nil, admin.Conflict(fmt.Errorf("the id %q has been used for a different change under this rule: "+
			"another amount, another caller, or a grant where this is a charge or the reverse. Nothing has changed; give a new id", q.ID))
	case errors.Is(err, store.ErrTooMuch):
		return nil, admin.Conflict(fmt.Errorf("%w. Nothing has changed", err))
	case err != nil:
		log.Error("a "+verb+" failed, and may have been made", "error", err.Error())
		return nil, fmt.Errorf("the %s may or may not have been made; send it again with the id %q, "+
			"which makes it count once: %w", verb, q.ID, err)
	}
	log.Warn(verb, "repeated", change.Repeated)
	if change.Grant {
		s.wake(change.Counters)
	}
	c.Reading = change.Counters[0].Reading
	alerts := c.Limit.AlertsAt(&c.Counter, store.Reading{})
	calls.Raise(s.Observer, now, request.Policy, c.Limit, request.ShowOf(c.Limit.Per), alerts)
	return &AdjustReport{request.Policy.Name, q.ID, !change.Repeated, chosen.describe(now, c)}, nil
}

// counter returns a selection of the one counter that the query means.
func (q *AdjustQuery) counter(policies *policy.Set) (*selection, error) {
	switch {
	case q.Rule == "":
		return nil, errors.New("no rule is named; give that of a balance or a quota")
	case q.Amount < 1 || q.Amount > store.MaxAmount:
		return nil, fmt.Errorf("the amount must be a whole number from 1 to %d; "+
			"a charge takes a grant back, and a grant a charge", int64(store.MaxAmount))
	case len(q.ID) > maxID:
		return nil, fmt.Errorf("the id is longer than %d bytes; give a shorter one", maxID)
	}
	selections, err := (&Query{Policy: q.Policy, Rules: []string{q.Rule}, Call: q.Call}).selections(policies, false)
	if err != nil {
		return nil, err
	}
	chosen := &selections[0]
	limits := limitsOf(chosen.request.Policy, q.Rule)
	if !slices.ContainsFunc(limits, func(l *rule.Limit) bool { return l.Window.Period != "" }) {
		return nil, fmt.Errorf("the rule %q has no balance and no quota: it is a limit of the kind %s", q.Rule, limits[0].Kind.Name)
	}
	if err := chosen.checkUnmistakable(limits); err != nil {
		return nil, fmt.Errorf("the rule %q %w", q.Rule, err)
	}
	return chosen, nil
}

func limitsOf(p *policy.Policy, name string) []*rule.Limit {
	i := slices.IndexFunc(p.Rules, func(r *policy.Rule) bool { return r.Limits()[0].Rule == name })
	return p.Rules[i].Limits()
}

// checkUnmistakable makes sure that credit cannot go to a counter which the caller's calls do not use.
func (s *selection) checkUnmistakable(limits []*rule.Limit) error {
	q := &s.request
	if lacking := s.lacking(limits[0]); lacking != nil {
		return fmt.Errorf("counts per %s, which was not given", strings.Join(lacking, " and "))
	}
	for _, ref := range limits[0].Per {
		if len(q.Values(ref)) > 1 && !q.Table().Traits(ref).Several {
			return fmt.Errorf("counts per %s, which was given more than once; change one caller at a time", q.Table().Name(ref))
		}
	}
	if len(s.counters) == 0 {
		return errors.New("keeps no counter for this caller")
	}
	return nil
}
