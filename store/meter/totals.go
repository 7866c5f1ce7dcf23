package meter

import (
	"math"
	"slices"
	"unique"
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
			t.Charges = append(t.Charges, Charge{unique.Make(c.Rule).Value(), c.Amount})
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
