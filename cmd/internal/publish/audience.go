package publish

import (
	"regexp"
	"slices"
	"strings"

	"mcplimit/internal/markdown"
	"mcplimit/policy/identity"
)

// usuallyPublic matches the identities whose values name what is on offer, not who has it.
var usuallyPublic = regexp.MustCompile(`(?i)^(plan|tier|scope)s?$`)

// audience is the public. It decides which values of which identities they see.
type audience struct {
	*identity.Table
	options Options
	// used are the entries of Show and Hide that have made a difference.
	used map[string]bool
	// withheld are the identities whose values kept something off the page.
	withheld map[string]bool
}

func (a *audience) listed(list []string, entries ...string) (found bool) {
	for _, entry := range entries {
		if slices.Contains(list, entry) {
			a.used[entry], found = true, true
		}
	}
	return found
}

// values returns those of the clause that are public.
func (a *audience) values(clause identity.Clause) []string {
	name, traits := a.Name(clause.Ref), a.Traits(clause.Ref)
	offered := clause.Ref == identity.Tool || clause.Ref == identity.Method || usuallyPublic.MatchString(name) && !traits.Secret
	return slices.DeleteFunc(slices.Clone(clause.Values), func(value string) bool {
		shown, hidden := a.listed(a.options.Show, name, name+"="+value), a.listed(a.options.Hide, name+"="+value)
		usual := offered || !traits.Secret && slices.Contains(traits.Default, value) // what anybody may have names nobody
		if !shown && !usual && !hidden {
			a.withheld[name] = true
		}
		return hidden || !shown && !usual
	})
}

// Condition spells a condition with its public values. It is "" if a clause has none.
func (a *audience) Condition(condition identity.Condition) string {
	clauses, private := make([]string, len(condition)), false
	for i, clause := range condition {
		if clause.Among != nil {
			clauses[i] = markdown.Text(a.Name(clause.Ref)) + " among your " + markdown.Text(a.Name(*clause.Among))
			continue
		}
		values := a.values(clause)
		clauses[i] = markdown.Text(a.Name(clause.Ref)) + " " + markdown.List(markdown.Codes(values), "or")
		private = private || len(values) == 0
	}
	if private {
		return ""
	}
	return strings.Join(clauses, " and ")
}
