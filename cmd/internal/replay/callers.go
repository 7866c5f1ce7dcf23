package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/capture"
)

// callers turns captured identities into the draft's, and remembers the recent ones.
type callers struct {
	draft    *policy.Policy
	restorer *identity.Restorer
	recent   map[callerKey]*caller
	views    map[string]*view
}

type callerKey struct{ identities, values, sources string }

// mostRecent bounds what is remembered, since an identity may differ in every call.
const mostRecent = 1 << 16

type caller struct {
	assumed []identity.Assumed
	path    string
	*view
	who identity.Digest // zero until their first call
}

// view is the draft for the callers of whom the same identities are not known.
type view struct {
	draft    *policy.Policy
	lacks    []string
	reread   []identity.Ref
	variants map[rule.Traits]*variant // by what a line does not show
}

// variant is the draft without the rules that cannot be judged.
type variant struct {
	policy  *policy.Policy
	dropped []dropped
	sees    rule.Traits
}

type dropped struct {
	rule *policy.Rule
	own  *rule.Limit
	why  string
}

func newCallers(draft *policy.Policy) callers {
	var numbers []identity.Ref
	for _, r := range draft.Rules {
		for _, l := range r.Limits() {
			if !slices.Contains(numbers, l.From()) {
				numbers = append(numbers, l.From())
			}
		}
	}
	return callers{
		draft: draft, restorer: draft.Identities.NewRestorer(numbers),
		recent: map[callerKey]*caller{}, views: map[string]*view{},
	}
}

func (cs *callers) of(l *capture.Line) *caller {
	if c := cs.recent[callerKey{l.Identities, l.Values, l.Sources}]; c != nil {
		return c
	}
	key := callerKey{strings.Clone(l.Identities), strings.Clone(l.Values), strings.Clone(l.Sources)}
	restored := cs.restorer.Restore(cs.read(key))
	request := simulate.Request{Policy: cs.draft, Assumed: restored.Assumed}
	c := &caller{path: request.Route(), view: cs.viewOf(restored)}
	if c.assumed = request.Assumed; len(cs.recent) >= mostRecent {
		clear(cs.recent)
	}
	cs.recent[key] = c
	return c
}

// read returns every identity that the capturing policy had, with the caller's values.
func (cs *callers) read(key callerKey) (all []identity.Captured) {
	for name, mark := range gjson.Parse(key.sources).All() {
		all = append(all, identity.Captured{Name: name.Str, Mark: mark.Str})
	}
	for _, object := range []string{key.identities, key.values} {
		for name, value := range gjson.Parse(object).All() {
			if i := slices.IndexFunc(all, func(c identity.Captured) bool { return c.Name == name.Str }); i >= 0 {
				all[i].Values = nil
				for _, v := range value.Array() {
					all[i].Values = append(all[i].Values, v.Str)
				}
			}
		}
	}
	return all
}

func (cs *callers) viewOf(restored identity.Restored) *view {
	key := strings.Join(restored.Lacks, "\n")
	if restored.Reread != nil {
		key += fmt.Sprint(restored.Reread)
	}
	v := cs.views[key]
	if v == nil {
		v = &view{cs.draft, restored.Lacks, restored.Reread, map[rule.Traits]*variant{}}
		cs.views[key] = v
	}
	return v
}

// without returns the variant for a line that does not show these parts.
func (v *view) without(hidden rule.Traits) *variant {
	if known := v.variants[hidden]; known != nil {
		return known
	}
	out := &variant{}
	var judged []*policy.Rule
	for _, r := range v.draft.Rules {
		var sees rule.Traits
		for _, l := range r.Limits() {
			sees |= l.Traits
		}
		if r.ReadsHints() {
			sees |= rule.ReadsHints
		}
		if why := v.whyNot(r, sees, hidden); why != "" {
			out.dropped = append(out.dropped, dropped{r, r.Limits()[0], why})
		} else {
			judged, out.sees = append(judged, r), out.sees|sees
		}
	}
	out.policy = v.draft.WithRules(judged)
	out.policy.Capture = policy.Capture{}
	v.variants[hidden] = out
	return out
}

// whyNot says why a rule cannot be judged, or is "".
func (v *view) whyNot(r *policy.Rule, sees, hidden rule.Traits) string {
	for _, ref := range r.Needs() {
		if v.lacks[ref] != "" {
			return v.lacks[ref]
		}
		if slices.Contains(v.reread, ref) {
			sees |= rule.ReadsArguments
		}
	}
	switch unseen := sees & hidden; {
	case unseen&rule.ReadsHeader != 0:
		return "headers are not captured"
	case unseen&rule.ReadsHints != 0:
		return "the tool's annotations were not captured; they are once a rule has hints, if only in shadow"
	case unseen&rule.ReadsArguments != 0:
		return "the arguments were cut short in the capture"
	case unseen&rule.ReadsResult != 0:
		return noResult
	}
	return ""
}

const noResult = "the capture does not have the result as the server sent it"
