package console

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/recent"
	"mcplimit/service/usage"
)

const (
	shownRefusals = 30
	// The overview shows only a caller's latest rows, so that one caller cannot fill it.
	shownOfCaller = 2
)

type refusalList struct {
	Rows []refusalView
	// More counts the rows that are remembered and not shown.
	More int
	// IncompleteBefore is not zero if some refusals from before then were dropped for lack of room.
	IncompleteBefore time.Time
}

type refusalView struct {
	*recent.Refusal
	ID, Link string
	Ago      time.Duration
	// Why is the reason, unless that names a wait, which is soon out of date.
	Why string
	// State says how the caller stands under the rule now, and Over is set if they would still be refused.
	State string
	Over  bool
}

// latestRefusals lists those of one policy, or of all.
func (c *Console) latestRefusals(r *http.Request, now time.Time, only string) refusalList {
	rows := map[identity.Digest]int{}
	return c.listRefusals(r, now, func(refusal *recent.Refusal) (belongs, shown bool) {
		if only != "" && refusal.Policy != only {
			return false, false
		}
		rows[refusal.CallerKey]++
		return true, rows[refusal.CallerKey] <= shownOfCaller
	})
}

// picker says whether a refusal belongs in a list, and whether it may have a row there.
type picker func(*recent.Refusal) (belongs, shown bool)

func (c *Console) listRefusals(r *http.Request, now time.Time, pick picker) refusalList {
	allBlocks := sync.OnceValue(func() []blocks.Block { return c.blocks(r) })
	latest, incompleteBefore := c.Refusals.Latest()
	list := refusalList{IncompleteBefore: incompleteBefore}
	for i := range latest {
		belongs, shown := pick(&latest[i])
		if shown && len(list.Rows) < shownRefusals {
			list.Rows = append(list.Rows, c.describeRefusal(r, now, &latest[i], allBlocks))
		} else if belongs {
			list.More++
		}
	}
	return list
}

func (c *Console) describeRefusal(
	r *http.Request, now time.Time, refusal *recent.Refusal, allBlocks func() []blocks.Block,
) refusalView {
	first := strconv.FormatInt(refusal.First.UnixNano(), 10)
	v := refusalView{Refusal: refusal, Ago: now.Sub(refusal.Last), Why: refusal.Reason}
	v.ID = elementID("refusal", string(refusal.CallerKey[:]), refusal.Rule, refusal.Tool, first)
	if refusal.Wait > 0 {
		v.Why, v.Over = "", v.Ago < refusal.Wait
		v.State = "The wait ended " + about(v.Ago-refusal.Wait) + " ago."
		if v.Over {
			v.State = "The wait ends in " + about(refusal.Wait-v.Ago) + "."
		}
	}
	forms, err := c.Policies.Named(refusal.Policy)
	if err != nil || len(refusal.Values) == 0 {
		return v
	}
	who := refusedCaller(forms[0], refusal)
	v.Link = c.link("caller", who)
	switch {
	case refusal.Rule == "(block)":
		v.Why, v.State = "", "No longer blocked."
		v.Over = slices.ContainsFunc(allBlocks(), func(b blocks.Block) bool {
			return !slices.ContainsFunc(b.Caller, func(value blocks.Value) bool {
				return !who.has(value.Name, value.Value) && value != blocks.Value{Name: toolName, Value: refusal.Tool}
			})
		})
		if v.Over {
			v.State = "Still blocked."
		}
	case rule.TraitsOf(refusal.Kind).Has(rule.Counts):
		c.addPresentState(r, &v, who)
	}
	return v
}

// refusedCaller returns the caller of a refusal, with the tool if the rule's counter depends on that.
func refusedCaller(p *policy.Policy, refusal *recent.Refusal) caller {
	who := caller{p, maps.Clone(refusal.Values)}
	known := namesOf(p) // A reload may have taken some away.
	maps.DeleteFunc(who.values, func(name string, _ []string) bool { return !slices.Contains(known, name) })
	if refusal.Tool != "" && p.Identities.RefersTo(identity.Tool) {
		who.values[toolName] = []string{refusal.Tool}
	}
	return who
}

// addPresentState reads the counter that refused. If it cannot, the view keeps what was known at the time.
func (c *Console) addPresentState(r *http.Request, v *refusalView, who caller) {
	query := who.query(v.Rule)
	query.Tool = v.Tool // An override may depend on it.
	report, err := post[usage.Report](c, r, usage.UsagePath, query)
	if err != nil || len(report.Counters) == 0 {
		return
	}
	counter := report.Counters[0]
	if counter.Remaining == nil {
		v.State, v.Over = "Now unlimited.", false
		return
	}
	v.Over = *counter.Remaining <= 0
	v.State = fmt.Sprintf("Now %s left of %s", amount(*counter.Remaining), counter.Allowance)
	if v.Over && !counter.ResetsAt.IsZero() {
		v.State += ", and more in " + about(counter.ResetsAt.Sub(report.Time))
	}
	v.State += "."
}

// Who returns the caller's identities with the address last, since it says least. The tool has a column of its own.
func (v refusalView) Who() []identity.Shown {
	var named, addresses []identity.Shown
	for _, shown := range v.Caller {
		switch shown.Name {
		case toolName:
		case "address":
			addresses = append(addresses, shown)
		default:
			named = append(named, shown)
		}
	}
	return append(named, addresses...)
}
