package explain

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"mcplimit/internal/printable"
)

// page writes lines that hold nothing a terminal would act on.
type page struct{ io.Writer }

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p, printable.Line(fmt.Sprintf(format, args...)))
}

// Print writes the explanation for a person.
func (e *Explanation) Print(w io.Writer) {
	p := page{w}
	if e.Shadow {
		p.line("policy    %s, as if its shadow were lifted", e.Policy)
	} else {
		p.line("policy    %s", e.Policy)
	}
	var values []string
	for _, name := range slices.Sorted(maps.Keys(e.Identities)) {
		values = append(values, name+"="+printable.Value(e.Identities[name]))
	}
	p.line("caller    %s", cmp.Or(strings.Join(values, ", "), "no identities"))
	if l := e.List; l != nil && l.Reply != nil {
		p.line("list      refused by %s", l.RefusedBy)
		p.reply("          ", l.Reply)
	} else if l != nil {
		p.line("list      %d of %d tools, in %d bytes; the server sends %d", l.Tools, l.ServerTools, l.Bytes, l.ServerBytes)
		if len(l.Hidden) > 0 {
			p.line("hidden    %s", strings.Join(l.Hidden, ", "))
		}
	}
	if e.Call != nil {
		p.call(e.Call)
	}
}

func (p page) call(c *Call) {
	p.line("call      %s", c.Request)
	if c.Arguments != "" {
		p.line("sent as   %s", c.Arguments)
	}
	if c.Metered != "" {
		p.line("metered   %s", c.Metered)
	}
	if c.Reply != nil {
		p.line("decision  refused by %s", c.RefusedBy)
		p.reply("          ", c.Reply)
	} else {
		p.line("decision  %s, while nothing is used up", c.Decision)
	}
	var others []Rule
	for _, r := range c.Rules {
		if r.Applies {
			p.rule(&r, c.RefusedBy == r.Name)
		} else {
			others = append(others, r)
		}
	}
	if others != nil {
		p.line("")
		p.line("Rules that do not apply")
	}
	for _, r := range others {
		p.line("  %s: %s", r.Name, r.Why)
	}
}

func (p page) rule(r *Rule, refuses bool) {
	p.line("")
	p.line("%s: %s", r.Name, strings.TrimSpace(r.Kind+" "+r.Limit))
	p.line("  picks       %s", r.Why)
	for i, o := range r.Overrides {
		verdict := "no"
		if o.Applies {
			verdict = "applies"
		}
		p.line("  override %-2d %s: %s", i+1, verdict, o.Why)
	}
	if r.From != "" {
		p.line("  from        %s", r.From)
	}
	if c := r.Counter; c != nil {
		p.line("  kept for    %s", c.Of)
		p.line("  key         %s", c.Key)
		if c.Cost > 1 {
			p.line("  cost        %d", c.Cost)
		}
		for _, d := range c.Details {
			p.line("  %-11s %s", d.Name, d.Value)
		}
	}
	if r.Refusal != nil && !refuses {
		p.reply("  refusal     ", r.Refusal)
	}
}

func (p page) reply(lead string, r *Reply) {
	indent := strings.Repeat(" ", len(lead))
	p.line("%sHTTP %d", lead, r.Status)
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		p.line("%s%s: %s", indent, name, r.Headers[name])
	}
	p.line("%s%s", indent, r.Body)
}
