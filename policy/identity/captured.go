package identity

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"mcplimit/internal/rawjson"
)

// What a capture holds of a caller beyond Show, and how another policy gets the caller back from it.

// Marks returns a JSON object with a short digest of how each captured identity
// is defined. Two policies that give an identity the same mark read the same values.
func (t *Table) Marks() string { return t.marks() }

func (t *Table) writeMarks() string {
	var marks rawjson.Object
	for i, d := range t.defs {
		if t.shows(Ref(i)) {
			marks.Set(d.name, rawjson.Quote(t.Mark(Ref(i))))
		}
	}
	return marks.String()
}

// Mark returns a short digest of how an identity is defined. It leaves out the identity's name
// and its default, which may change without a loss.
func (t *Table) Mark(ref Ref) string {
	d := &t.defs[ref]
	var parts []string
	if d.sources == nil {
		parts = append(parts, d.name)
	}
	for _, s := range d.sources {
		parts = append(parts, s.kind, s.name, s.path.String(), s.split, strconv.FormatBool(s.lower))
		if s.pattern != nil {
			parts = append(parts, s.pattern.String())
		}
		for _, from := range slices.Sorted(maps.Keys(s.mapping)) {
			parts = append(parts, from, s.mapping[from])
		}
		if s.claimPath != nil {
			for _, held := range s.claimPath.refs {
				parts = append(parts, t.Mark(held))
			}
		}
		if s.other != None {
			parts = append(append(parts, t.Mark(s.other)), t.defs[s.other].fallback...)
		}
	}
	digest := Sum(parts...)
	return hex.EncodeToString(digest[:4])
}

// Captured is an identity as a capture holds it.
type Captured struct {
	Name, Mark string
	Values     []string
}

// mostCaptured bounds the values of one identity in a capture.
const mostCaptured = 256

// Exact returns the identities whose values cannot be told from what Show
// gives: those with several, a long one, or only their default. A value that is
// secret or long is a digest.
func (c *Caller) Exact() (exact []Captured) {
	for i, d := range c.table.defs {
		if !c.table.shows(Ref(i)) {
			continue
		}
		k := c.resolve(Ref(i))
		if k.defaulted {
			exact = append(exact, Captured{Name: d.name})
		} else if len(k.values) > 1 || len(k.values) == 1 && !d.secret && rawjson.Clip(k.values[0]) != k.values[0] {
			values := slices.Clone(k.values[:min(len(k.values), mostCaptured+1)])
			for j, value := range values {
				if d.secret || rawjson.Clip(value) != value {
					values[j] = veil(value)
				}
			}
			exact = append(exact, Captured{Name: d.name, Values: values})
		}
	}
	return exact
}

// Restorer gives a policy's identities the values that a capture holds.
type Restorer struct {
	table   *Table
	marks   []string
	numbers []Ref
	// A digest is read by finding a value that has it: one that the policy
	// compares with or, for a limit that callers bring, a whole number.
	compared map[string]string
	counts   func() map[string]string
}

// NewRestorer returns a restorer. numbers are the identities that limits are taken from.
func (t *Table) NewRestorer(numbers []Ref) *Restorer {
	r := &Restorer{table: t, numbers: numbers, compared: map[string]string{}, counts: sync.OnceValue(func() map[string]string {
		const most = 100_000
		counts := make(map[string]string, most+1)
		for n := range most + 1 {
			counts[veil(strconv.Itoa(n))] = strconv.Itoa(n)
		}
		return counts
	})}
	for i, d := range t.defs {
		r.marks = append(r.marks, t.Mark(Ref(i)))
		for _, value := range d.compared {
			r.compared[veil(value)] = value
		}
	}
	return r
}

// Restored is a captured caller under another policy.
type Restored struct {
	Assumed []Assumed
	// Lacks says, by Ref, why an identity's values cannot be known, or is "".
	Lacks []string
	// Reread are the identities that are worked out again from the call's arguments.
	Reread []Ref
}

// Restore reads every identity that the capturing policy had, with or without values.
func (r *Restorer) Restore(captured []Captured) Restored {
	defs := r.table.defs
	out := Restored{Lacks: make([]string, len(defs))}
	hidden, found := make([]bool, len(defs)), make([]bool, len(defs))
	for i := range defs {
		ref, c := Ref(i), r.find(Ref(i), captured)
		found[i] = c != nil
		if c != nil && ref != Tool && ref != Method {
			var values []string
			values, out.Lacks[i] = r.read(ref, c)
			hidden[i] = slices.ContainsFunc(values, veiled.MatchString)
			out.Assumed = append(out.Assumed, Assumed{ref, values})
		}
	}
	// derive reports whether an identity follows from the call, and from values that are in the clear.
	var derive func(ref Ref) (ok, reread bool)
	derive = func(ref Ref) (ok, reread bool) {
		if ref == Tool || ref == Method || found[ref] {
			return !hidden[ref] && out.Lacks[ref] == "", false
		}
		ok = defs[ref].sources != nil
		for _, s := range defs[ref].sources {
			follows, needs := s.kind == "argument" || s.kind == "body", s.kind == "argument"
			if s.other != None {
				follows, needs = derive(s.other)
			}
			ok, reread = ok && follows, reread || needs
		}
		return ok, reread
	}
	for i, d := range defs {
		switch ok, reread := derive(Ref(i)); {
		case found[i]:
		case !ok && slices.ContainsFunc(captured, func(c Captured) bool { return c.Name == d.name }):
			out.Lacks[i] = fmt.Sprintf("the identity %q had another definition when it was captured", d.name)
		case !ok:
			out.Lacks[i] = fmt.Sprintf("the identity %q was not captured", d.name)
		case reread:
			out.Reread = append(out.Reread, Ref(i))
		}
	}
	return out
}

// find returns what was captured of an identity, which it knows by its definition and not by its name.
func (r *Restorer) find(ref Ref, captured []Captured) *Captured {
	for i := range captured {
		if c := &captured[i]; c.Mark == r.marks[ref] {
			return c
		}
	}
	return nil
}

func (r *Restorer) read(ref Ref, c *Captured) (values []string, lacks string) {
	d := &r.table.defs[ref]
	values = slices.Clone(c.Values)
	if len(values) > mostCaptured {
		return values, fmt.Sprintf("the identity %q was cut short in the capture", d.name)
	}
	for i, value := range values {
		if !strings.HasPrefix(value, "sha256:") {
			continue
		}
		isNumber := slices.Contains(r.numbers, ref)
		plain, ok := r.compared[value]
		if !ok && isNumber {
			plain, ok = r.counts()[value]
		}
		if ok {
			values[i] = plain
		} else if isNumber {
			lacks = fmt.Sprintf("the identity %q is a secret, of which the capture has only a digest", d.name)
		}
	}
	return values, lacks
}
