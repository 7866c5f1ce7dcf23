package publish

import (
	"cmp"
	"slices"
	"strings"

	"mcplimit/internal/glob"
	"mcplimit/internal/markdown"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
)

const everyTool = "every tool"

// targets spells the tools, methods and paths that are picked. It is "" if any is.
func targets(s policy.Selection) string {
	var parts []string
	add := func(one, several string, names []string) {
		if len(names) > 1 || len(names) == 1 && strings.Contains(names[0], "*") {
			one = several
		}
		if len(names) > 0 {
			parts = append(parts, one+strings.Join(markdown.Codes(names), ", "))
		}
	}
	methods := s.Methods.Strings()
	if i := slices.Index(methods, mcp.ToolsCall); i >= 0 {
		if methods = slices.Delete(methods, i, i+1); s.Tools == nil {
			parts = append(parts, everyTool)
		}
	}
	add("", "", s.Tools.Strings())
	if s.Hints != 0 && len(s.Tools) > 0 {
		last, marks := len(parts)-1, markdown.List(markdown.Codes(s.Hints.Names()), "or")
		if slices.Equal(s.Tools.Strings(), []string{"*"}) {
			parts[last] = "tools that are marked " + marks
		} else {
			parts[last] += ", if marked " + marks
		}
	}
	add("the method ", "the methods ", methods)
	add("HTTP requests to ", "HTTP requests to ", s.Paths)
	return strings.Join(parts, "; ")
}

// exception spells what an except takes away, or returns "" if that is not public.
func (w *writer) exception(s *policy.Selection) string {
	if s == nil {
		return ""
	}
	if s = new(*s); !w.public(s) {
		w.Partial = true
		return ""
	}
	words := targets(*s)
	if s.When != nil {
		words = strings.TrimSpace(words + " for " + w.Condition(s.When))
	}
	if inner := w.exception(s.Except); inner != "" {
		words = strings.TrimSpace(words + " (" + strings.TrimPrefix(inner, ", ") + ")")
	}
	if words == "" {
		return ""
	}
	return ", except " + words
}

// override spells the requests and the callers of an override, within its rule's.
func (w *writer) override(rule, s policy.Selection) (requests, callers string) {
	all := cmp.Or(targets(rule), "every request")
	requests = cmp.Or(targets(s), all)
	if requests != all && !within(s, rule) {
		requests += ", if among " + all
	}
	return capital(requests + w.exception(s.Except) + w.exception(rule.Except)), capital(w.Condition(slices.Concat(s.When, rule.When)))
}

// within reports whether the rule surely has all the targets that an override names.
func within(s, rule policy.Selection) bool {
	inside := func(narrow, wide []string) bool {
		return !slices.ContainsFunc(narrow, func(name string) bool {
			return !slices.ContainsFunc(wide, func(pattern string) bool { return glob.New(pattern).Match(name) })
		})
	}
	anyTool := rule.Tools == nil && rule.Methods.Match(mcp.ToolsCall)
	return targets(rule) == "" || rule.Hints == 0 && (anyTool || inside(s.Tools.Strings(), rule.Tools.Strings())) && inside(s.Methods.Strings(), rule.Methods.Strings()) && inside(s.Paths, rule.Paths)
}

// remainder spells the requests and the callers that the overrides leave to a rule.
func (w *writer) remainder(rule policy.Selection, overrides []policy.Selection) (requests, callers string) {
	requests, callers = cmp.Or(targets(rule), "every request")+w.exception(rule.Except), w.Condition(rule.When)
	byTarget := slices.ContainsFunc(overrides, func(s policy.Selection) bool { return targets(s) != "" })
	byCaller := slices.ContainsFunc(overrides, func(s policy.Selection) bool { return s.When != nil })
	switch {
	case byCaller && !byTarget && callers == "":
		callers = w.defaults(overrides) + "everybody else"
	case len(overrides) > 0 && !byCaller && requests == everyTool:
		requests = "every other tool"
	case len(overrides) > 0:
		requests = "otherwise, " + requests
	}
	return capital(requests), capital(callers)
}

// defaults names the plan that callers have without one of their own, if no override does.
func (w *writer) defaults(overrides []policy.Selection) string {
	var left identity.Clause
	for _, s := range overrides {
		for _, clause := range s.When {
			if left.Values == nil {
				left = identity.Clause{Ref: clause.Ref, Values: append([]string{}, w.Traits(clause.Ref).Default...)}
			}
			if clause.Ref != left.Ref || clause.Among != nil {
				return ""
			}
			left.Values = slices.DeleteFunc(left.Values, func(value string) bool { return slices.Contains(clause.Values, value) })
		}
	}
	if words := w.Condition(identity.Condition{left}); words != "" {
		return words + ", and "
	}
	return ""
}
