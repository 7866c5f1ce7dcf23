package meter

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/klauspost/compress/s2"
)

// Totals are what is counted for one combination. A sum that would overflow stays at the largest number.
type Totals struct {
	// Calls were admitted, and Refusals were not. Failures are among the calls.
	Calls, Refusals, Failures int64
	// Bytes is the size of the results that were delivered.
	Bytes   int64
	Charges []Charge
}

// Charge is what one rule has charged, after refunds and true costs.
type Charge struct {
	Rule   string
	Amount int64
}

func sum(a, b int64) int64 {
	total := a + b
	switch {
	case b > 0 && total < a:
		return math.MaxInt64
	case b < 0 && total > a:
		return math.MinInt64
	}
	return total
}

// Add adds other to t, and keeps none of its memory.
func (t *Totals) Add(other *Totals) {
	t.Calls = sum(t.Calls, other.Calls)
	t.Refusals = sum(t.Refusals, other.Refusals)
	t.Failures = sum(t.Failures, other.Failures)
	t.Bytes = sum(t.Bytes, other.Bytes)
	for _, c := range other.Charges {
		i := slices.IndexFunc(t.Charges, func(own Charge) bool { return own.Rule == c.Rule })
		if i >= 0 {
			t.Charges[i].Amount = sum(t.Charges[i].Amount, c.Amount)
		} else {
			t.Charges = append(slices.Grow(t.Charges, len(other.Charges)), Charge{unique.Make(c.Rule).Value(), c.Amount})
		}
	}
}

// Charged returns what a rule has charged.
func (t *Totals) Charged(rule string) (amount int64) {
	for _, c := range t.Charges {
		if c.Rule == rule {
			amount = sum(amount, c.Amount)
		}
	}
	return amount
}

// Row is a combination with its totals.
type Row struct {
	Labels Labels
	Totals
}

// Sheet adds entries up. The zero value is empty.
type Sheet struct {
	rows  []*Row
	index map[Labels]int
	// last is the row that was added to last.
	last int
}

// Add adds to a combination's totals, and keeps none of the arguments' memory.
func (s *Sheet) Add(labels Labels, t *Totals) {
	s.last = s.find(labels)
	s.rows[s.last].Add(t)
}

// find returns the place of a combination's row, which it makes if there is none. Merged chunks are sorted,
// so that is most often the last row or the next. Trying those first spares the index's cache misses.
func (s *Sheet) find(labels Labels) int {
	for i := s.last; i < min(s.last+2, len(s.rows)); i++ {
		if s.rows[i].Labels == labels {
			return i
		}
	}
	if i, found := s.index[labels]; found {
		return i
	}
	if s.index == nil {
		s.index = map[Labels]int{}
	}
	row := &Row{Labels: Labels(strings.Clone(string(labels)))}
	s.index[row.Labels] = len(s.rows)
	s.rows = append(s.rows, row)
	return len(s.rows) - 1
}

// Rows returns the rows in the order in which they first came. The slice is shared: do not modify it.
func (s *Sheet) Rows() []*Row { return s.rows }

// Sorted returns the rows in the order of their labels.
func (s *Sheet) Sorted() []*Row {
	return slices.SortedFunc(slices.Values(s.rows), func(a, b *Row) int { return cmp.Compare(a.Labels, b.Labels) })
}

// Sum returns the sheet of some chunks.
func Sum(chunks []Chunk) (*Sheet, error) {
	sheet := &Sheet{}
	for _, chunk := range chunks {
		if err := chunk.Each(sheet.Add); err != nil {
			return nil, err
		}
	}
	return sheet, nil
}

// Entry returns one entry for each row.
func (s *Sheet) Entry() (e Entry) {
	for _, row := range s.Sorted() {
		e = e.Row(row.Labels).Totals(&row.Totals)
	}
	return e
}

// Merge returns one small chunk that has the totals of many.
func Merge(chunks ...Chunk) (Chunk, error) {
	sheet, err := Sum(chunks)
	if err != nil {
		return "", err
	}
	return compressed + Chunk(s2.Encode(nil, sheet.Entry())), nil
}
