package identity

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
)

// Digest stands for a list of values without revealing them. Stored keys are
// digests, so how they are made is part of the storage format.
type Digest = [16]byte

// Sum returns the digest of values. Each is prefixed by its length, so no two
// lists share an input.
func Sum(values ...string) Digest {
	var room [256]byte
	input := room[:0]
	for _, value := range values {
		input = appendValue(input, value)
	}
	return sum(input)
}

func sum(input []byte) Digest {
	full := sha256.Sum256(input)
	return Digest(full[:len(Digest{})])
}

func appendValue(input []byte, value string) []byte {
	return append(binary.AppendUvarint(input, uint64(len(value))), value...)
}

// Key returns the digest of the caller's values for refs. Where a value is
// missing the address stands in, and missing is the first such identity.
func (c *Caller) Key(refs []Ref) (key Digest, missing Ref) {
	var room [256]byte
	input, missing := room[:0], None
	for _, ref := range refs {
		values := c.Values(ref)
		if len(values) > 1 {
			values = slices.Compact(slices.Sorted(slices.Values(values)))
		}
		// The count is 0 before a stand-in, so that nobody can claim an address as a name.
		input = binary.AppendUvarint(input, uint64(len(values)))
		if len(values) == 0 {
			values = []string{strings.Join(c.Values(Address), "")}
			if missing == None {
				missing = ref
			}
		}
		for _, value := range values {
			input = appendValue(input, value)
		}
	}
	return sum(input), missing
}

// Anonymous reports whether the caller has no token, and no value from any
// claim, metadata, header or query source.
func (c *Caller) Anonymous() bool {
	for i, d := range c.table.defs {
		if d.inputs&OnCaller != 0 && Ref(i) >= builtIns && c.resolve(Ref(i)).own {
			return false
		}
	}
	return len(c.resolve(Token).values) == 0
}

// steady reports whether an identity is part of who a caller is, whatever they call.
func (t *Table) steady(ref Ref) bool {
	d := &t.defs[ref]
	return d.inputs&^OnCaller == 0 && (ref >= builtIns || d.named) && ref != Session
}

// Who returns a digest of the caller that is the same whatever they call: the
// values of the policy's identities or, for a caller who has none, the token
// and the address.
func (c *Caller) Who() Digest {
	var parts []string
	unnamed := true
	for i := range c.table.defs {
		if c.table.steady(Ref(i)) {
			k := c.resolve(Ref(i))
			parts, unnamed = append(parts, strings.Join(k.values, "\x00")), unnamed && !k.own
		}
	}
	if unnamed {
		parts = slices.Concat(parts, c.resolve(Token).values, c.resolve(Address).values)
	}
	return Sum(parts...)
}
