package reports

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"mcplimit/internal/printable"
	"mcplimit/policy"
)

// Print writes the list for a person.
func (t *Top) Print(w io.Writer) {
	period := "from " + t.Since.Format(time.RFC3339) + " to " + t.Until.Format(time.RFC3339)
	if len(t.Rows) == 0 {
		fmt.Fprintf(w, "The policy %q has no usage by %s %s.\n", t.Policy, t.By, period)
		return
	}
	heads := slices.Concat(t.Per, policy.MeterColumns[1:], chargedColumns(t.Rules))
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ToUpper(strings.Join(heads, "\t")))
	for _, row := range t.Rows {
		var cells []string
		for _, value := range row.Values {
			cells = append(cells, shown(value))
		}
		numbers := []int64{row.Calls, row.Refusals, row.Failures, row.Bytes}
		for _, rule := range t.Rules {
			numbers = append(numbers, row.Charged[rule])
		}
		for _, n := range numbers {
			cells = append(cells, strconv.FormatInt(n, 10))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // As with Fprint, a failed write is for w's owner to notice.
	fmt.Fprintf(w, "%d of %d, by %s %s.\n", len(t.Rows), t.Callers, t.By, period)
}

// shown marks a missing value with words that no value can pass for, since one with a space is quoted.
func shown(value string) string {
	if value == "" {
		return "(no value)"
	}
	return printable.Value(value)
}
