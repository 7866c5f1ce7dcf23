package usage

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/internal/printable"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// Print writes the report for a person, as that of a reset if it was one.
func (r *Report) Print(w io.Writer, reset bool) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	switch {
	case len(r.Counters) == 0:
		fmt.Fprintf(w, "No counter of the policy %q is this caller's.\n", r.Policy)
	case reset:
		fmt.Fprintln(table, "RULE\tRESET FOR\tHAD USED\tLIMIT")
	default:
		fmt.Fprintln(table, "RULE\tKEPT FOR\tUSED\tLIMIT\tNEXT BACK")
	}
	for _, c := range r.Counters {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s", c.Rule, c.Of, c.Used, c.Allowance)
		switch {
		case reset:
			fmt.Fprintln(table)
		case c.ResetsAt.IsZero():
			fmt.Fprintln(table, "\t-")
		default:
			fmt.Fprintf(table, "\t%s, %s\n", c.ResetsAt.Format(time.RFC3339), rule.RoughWords(r.Time, c.ResetsAt.Sub(r.Time).Truncate(time.Second)))
		}
	}
	_ = table.Flush() // As with Fprint, a failed write is for w's owner to notice.
	for _, c := range r.Counters {
		for _, note := range c.notes(reset) {
			fmt.Fprintf(w, "%s: %s\n", c.Rule, note)
		}
	}
	for _, s := range r.Skipped {
		fmt.Fprintf(w, "%s: left out, because %s\n", s.Rule, s.Why)
	}
	PrintBlocks(w, r.Blocks)
}

// PrintBlocks writes a line for each block.
func PrintBlocks(w io.Writer, all []blocks.Block) {
	for _, b := range all {
		line := "Blocked " + identity.LabelOf(b.Shown())
		if !b.Until.IsZero() {
			line += " until " + b.Until.Format(time.RFC3339)
		}
		if b.Reason != "" {
			line += ": " + printable.Line(b.Reason)
		}
		fmt.Fprintln(w, line)
	}
}

// assumption spells out one of a counter's Assumes, which is "plan=free" for a default, and otherwise "no plan".
func assumption(label string) string {
	if name, _, hasDefault := strings.Cut(label, "="); hasDefault {
		return name + " was not given, so this is the limit for " + label
	}
	return strings.TrimPrefix(label, "no ") + " was not given, so this is the limit for a caller without it"
}

func (c *Counter) notes(reset bool) (notes []string) {
	if !reset {
		for _, label := range c.Assumes {
			notes = append(notes, assumption(label))
		}
	}
	if c.Shadow && !reset {
		notes = append(notes, "it is in shadow, and refuses nothing")
	}
	isCredit := rule.TraitsOf(c.Kind).Has(rule.HoldsCredit)
	if isCredit && reset {
		notes = append(notes, "a balance is never reset; use grant")
	} else if isCredit && c.Limit != nil {
		notes = append(notes, fmt.Sprintf("the balance is %d", *c.Limit-c.Used))
	}
	if c.Overflow && isCredit {
		notes = append(notes, "it is past --max-keys, so this caller is refused")
	} else if c.Overflow {
		notes = append(notes, "it is past --max-keys, so this is the counter of all its newcomers, which is never reset")
	}
	if rule.TraitsOf(c.Kind).Has(rule.HoldsSlot) && c.Used > 0 && reset {
		notes = append(notes, "calls that are running keep their slots")
	}
	return notes
}
