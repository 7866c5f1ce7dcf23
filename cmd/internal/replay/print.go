package replay

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"mcplimit/internal/printable"
)

// Print writes the report for a person, with at most top callers for each rule.
func (r *Report) Print(w io.Writer, top int) {
	fmt.Fprintf(w, "%s by %s, captured under %q from %s to %s\n\n",
		many(r.Calls, "call"), many(r.Callers, "caller"), r.Of, r.From.Format(time.RFC3339), r.To.Format(time.RFC3339))
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RECORDED\tDRAFT\tCALLS")
	for _, d := range r.Decisions {
		draft := d.Draft
		if d.Rule != "" {
			draft += " by " + d.Rule
		}
		fmt.Fprintf(table, "%s\t%s\t%d\n", d.Recorded, draft, d.Calls)
	}
	fmt.Fprintln(table, "\nRULE\tLIMIT\tCALLS\tREFUSED\tCALLERS REFUSED\t99% PASS AT\tALL PASS AT")
	for i := range r.Rules {
		r.Rules[i].printRow(table)
	}
	_ = table.Flush() // As with Fprint, a failed write is for w's owner to notice.
	for i := range r.Rules {
		r.Rules[i].printDetails(w, top)
	}
	notes := r.Notes
	for _, term := range [][2]string{
		{Shadowed, "the call passed, and a rule in shadow would have refused it."},
		{Admitted, "the call would reach the server, whose answer the capture does not have."},
		{Undecided, "no rule refuses the call, but one could not be judged."},
	} {
		if slices.ContainsFunc(r.Decisions, func(d Count) bool { return d.Recorded == term[0] || d.Draft == term[0] }) {
			notes = append(notes, term[0]+": "+term[1])
		}
	}
	if notes != nil {
		fmt.Fprintln(w)
	}
	for _, note := range notes {
		fmt.Fprintln(w, printable.Line(note))
	}
}

func many(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func (r *Rule) title() string {
	if r.Override == 0 {
		return r.Name
	}
	return fmt.Sprintf("%s, override %d", r.Name, r.Override)
}

func (r *Rule) printRow(table io.Writer) {
	callers, most, all := strconv.Itoa(len(r.Refused)), "-", "-"
	if s := r.Smallest; s != nil {
		if most, all = s.For99.Text, s.For100.Text; s.Highest != "everybody" {
			callers += " of " + strconv.Itoa(s.Callers)
		}
	}
	refusals := strconv.Itoa(r.Refusals)
	if r.Calls == 0 && r.Unjudged != nil {
		refusals, callers = "?", "?"
	}
	fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\t%s\n", r.title(), cmp.Or(r.Limit, r.Kind, "-"), r.Calls, refusals, callers, most, all)
}

func (r *Rule) printDetails(w io.Writer, top int) {
	var lines []string
	if r.Picks != "" {
		lines = append(lines, "it picks "+printable.Line(r.Picks))
	}
	for _, refused := range r.Refused[:min(top, len(r.Refused))] {
		lines = append(lines, fmt.Sprintf("%s: %s refused, the first at %s", refused.Caller, many(refused.Calls, "call"), refused.First.Format(time.RFC3339)))
	}
	if more := len(r.Refused) - top; more > 0 {
		lines = append(lines, "and "+many(more, "other"))
	}
	for _, u := range r.Unjudged {
		lines = append(lines, fmt.Sprintf("not judged for %s: %s", many(u.Calls, "call"), u.Why))
	}
	if lines = append(lines, r.Notes...); lines != nil {
		fmt.Fprintf(w, "\n%s\n", r.title())
	}
	for _, line := range lines {
		fmt.Fprintln(w, " ", line)
	}
}
