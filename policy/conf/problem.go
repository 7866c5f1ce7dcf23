package conf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Problem is an error or a warning at a place in a file.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Warning bool   `json:"warning"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	kind := ""
	if p.Warning {
		kind = "warning: "
	}
	return fmt.Sprintf("%s:%d:%d: %s%s", p.File, p.Line, p.Column, kind, p.Message)
}

// Problems lists problems in the order of the file.
type Problems []Problem

// Err returns the errors, one on a line, or nil if there are only warnings.
func (ps Problems) Err() error {
	if errs := ps.WithoutWarnings(); len(errs) > 0 {
		return errs
	}
	return nil
}

// WithoutWarnings returns only the errors.
func (ps Problems) WithoutWarnings() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Warning })
}

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Problems returns what reading has found so far. A node that is read several
// times, through an alias or an override, reports each problem once.
func (d *Document) Problems() Problems {
	slices.SortStableFunc(d.problems, func(a, b Problem) int {
		return cmp.Or(a.Line-b.Line, a.Column-b.Column, strings.Compare(a.Message, b.Message))
	})
	d.problems = slices.Compact(d.problems)
	return d.problems
}

// Suggest returns advice for a name that is none of the valid ones.
func Suggest(name string, valid []string) string {
	if best := Nearest(name, valid); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of: " + strings.Join(valid, ", ")
}

// Nearest returns the valid name that name is probably a slip for, or "".
func Nearest(name string, valid []string) string {
	best, least := "", len(name)/3+2
	if len(name) <= 4 {
		least = 2 // Two slips make another word of a short one, such as "peer" of "user".
	}
	for _, candidate := range valid {
		if len(name) > 2*len(candidate)+2 {
			continue
		}
		if d := distance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of two neighbours that turn a into b.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, last, row = last, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, row[j]+1, last[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
