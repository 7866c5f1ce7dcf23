package console

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/service/recent"
	"mcplimit/service/usage"
)

// A URL names a caller as in policy=shop&is.user=ann&sealed.key=….
const (
	plainPrefix  = "is."
	sealedPrefix = "sealed."
)

// toolName is the identity that is part of a call, and that the API therefore takes apart from the caller's.
const toolName = "tool"

// caller is whom a page is about: everybody who has all these values, under one policy.
type caller struct {
	policy *policy.Policy
	// values may hold secrets. One whose value is not known here is its digest.
	values map[string][]string
}

func (w caller) isSecret(name string) bool {
	return w.policy.Identities.Traits(w.policy.Identities.Find(name)).Secret
}

// names returns the identities that are given, in the policy's order.
func (w caller) names() []string {
	isMissing := func(name string) bool { return w.values[name] == nil }
	return slices.DeleteFunc(append(namesOf(w.policy), toolName), isMissing)
}

func namesOf(p *policy.Policy) (names []string) {
	for _, ref := range p.Identities.OfCallers() {
		names = append(names, p.Identities.Name(ref))
	}
	return names
}

// show returns an identity's values as a page may hold them.
func (w caller) show(name string) string {
	value := strings.Join(w.values[name], " ")
	return identity.Record(value, w.isSecret(name) && !identity.IsDigest(value))
}

// Shown returns the caller as a page may hold them.
func (w caller) Shown() (shown []identity.Shown) {
	for _, name := range w.names() {
		shown = append(shown, identity.Shown{Name: name, Value: w.show(name)})
	}
	return shown
}

// has reports whether the caller has a value, which is in the form of identity.Record.
func (w caller) has(name, recorded string) bool {
	return slices.ContainsFunc(w.values[name], func(value string) bool {
		return value == recorded || identity.Record(value, identity.IsDigest(recorded)) == recorded
	})
}

// wasRefused reports whether a refusal is of a call that had all of the caller's values. shown is w.Shown().
func (w caller) wasRefused(r *recent.Refusal, shown []identity.Shown) bool {
	for _, one := range shown {
		lacks := func(value string) bool { return !slices.Contains(r.Values[one.Name], value) }
		switch {
		case slices.Contains(r.Caller, one):
		case one.Name == toolName && one.Value == r.Tool:
		case slices.ContainsFunc(w.values[one.Name], lacks):
			return false
		}
	}
	return r.Policy == w.policy.Name
}

func (w caller) without(name string) caller {
	w.values = maps.Clone(w.values)
	delete(w.values, name)
	return w
}

// query asks the API about the caller, under some rules or all.
func (w caller) query(rules ...string) usage.Query {
	call := simulate.Call{Identities: w.without(toolName).values, Tool: strings.Join(w.values[toolName], "")}
	return usage.Query{Policy: w.policy.Name, Rules: rules, Call: call}
}

// encode returns the parameters that name a caller.
func (c *Console) encode(w caller) url.Values {
	parameters := url.Values{"policy": {w.policy.Name}}
	for name, values := range w.values {
		for _, value := range values {
			if w.isSecret(name) && !identity.IsDigest(value) {
				parameters.Add(sealedPrefix+name, c.secrets.seal(value))
			} else {
				parameters.Add(plainPrefix+name, value)
			}
		}
	}
	return parameters
}

// link returns the URL of a page about a caller, with further parameters as pairs of name and value.
func (c *Console) link(page string, w caller, more ...string) string {
	parameters := c.encode(w)
	for pair := range slices.Chunk(more, 2) {
		parameters.Set(pair[0], pair[1])
	}
	return page + "?" + parameters.Encode()
}

// decode returns the values in the parameters that encode has made.
func (c *Console) decode(parameters url.Values) (map[string][]string, error) {
	values := map[string][]string{}
	for key, texts := range parameters {
		if name, ok := strings.CutPrefix(key, plainPrefix); ok {
			values[name] = append(values[name], texts...)
		}
		name, ok := strings.CutPrefix(key, sealedPrefix)
		if !ok {
			continue
		}
		for _, text := range texts {
			secret, err := c.secrets.open(text)
			if err != nil {
				return nil, err
			}
			values[name] = append(values[name], secret)
		}
	}
	return values, nil
}

// callerOf returns the caller whom a request's URL names.
func (c *Console) callerOf(r *http.Request) (caller, error) {
	values, err := c.decode(r.URL.Query())
	if err != nil {
		return caller{}, err
	}
	return c.resolve(r.URL.Query().Get("policy"), values)
}

// resolve brings values to the form that they have in a request, under the named policy or else the first that has
// all their identities.
func (c *Console) resolve(policyName string, values map[string][]string) (caller, error) {
	if len(values) == 0 {
		return caller{}, errors.New("no caller is named; choose an identity and give its value")
	}
	candidates := c.policiesWith(values)
	at := slices.IndexFunc(candidates, func(p *policy.Policy) bool { return policyName == "" || p.Name == policyName })
	if at < 0 {
		which := "no loaded policy"
		if policyName != "" {
			which += fmt.Sprintf(" named %q", policyName)
		}
		names := strings.Join(slices.Sorted(maps.Keys(values)), " and ")
		return caller{}, fmt.Errorf("%s names callers by %s", which, names)
	}
	w := caller{candidates[at], map[string][]string{}}
	for name, typed := range values {
		if w.isSecret(name) && len(typed) == 1 && identity.IsDigest(typed[0]) {
			w.values[name] = c.behindDigest(identity.Shown{Name: name, Value: typed[0]})
			continue
		}
		described, err := w.policy.Identities.Describe(name, typed)
		if err != nil {
			return caller{}, err
		}
		if len(described.Values) == 0 {
			return caller{}, fmt.Errorf("%s has no value; give one", name)
		}
		w.values[name] = described.Values
	}
	return w, nil
}

// behindDigest returns the secret that a log or a page has shown as a digest, if a recent refusal has it.
// Otherwise it returns the digest, which is enough for a block.
func (c *Console) behindDigest(digest identity.Shown) []string {
	latest, _ := c.Refusals.Latest()
	for i := range latest {
		if values := latest[i].Values[digest.Name]; values != nil && slices.Contains(latest[i].Caller, digest) {
			return values
		}
	}
	return []string{digest.Value}
}

// policiesWith returns the policies that have all these identities, one for each name and in their order.
func (c *Console) policiesWith(values map[string][]string) []*policy.Policy {
	policies := slices.DeleteFunc(slices.Concat(c.Policies.Loaded(), c.Policies.Inline()), func(p *policy.Policy) bool {
		return len(caller{p, values}.names()) < len(values)
	})
	slices.SortStableFunc(policies, func(a, b *policy.Policy) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(policies, func(a, b *policy.Policy) bool { return a.Name == b.Name })
}

// finder is the form that finds a caller, or that adds an identity to one.
type finder struct {
	Action     string
	Identities []string
}

// finderOf returns the form for the callers of one policy, or of all.
func (c *Console) finderOf(only string) finder {
	form := finder{Action: "find?" + url.Values{"policy": {only}}.Encode()}
	seen := map[string]bool{}
	for _, p := range c.policiesWith(nil) {
		for _, name := range namesOf(p) {
			if !seen[name] && (only == "" || p.Name == only) {
				form.Identities, seen[name] = append(form.Identities, name), true
			}
		}
	}
	return form
}

// find takes the finder's form. It comes by POST, so that a secret is in no URL.
func (c *Console) find(w http.ResponseWriter, r *http.Request) {
	values, err := c.decode(r.URL.Query())
	if err != nil {
		c.fail(w, r, err)
		return
	}
	values[r.PostFormValue("identity")] = []string{strings.TrimSpace(r.PostFormValue("value"))}
	who, err := c.resolve(r.URL.Query().Get("policy"), values)
	if err != nil {
		c.fail(w, r, err)
		return
	}
	seeOther(w, c.link("caller", who))
}
