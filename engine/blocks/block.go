package blocks

import (
	"encoding/hex"
	"slices"
	"time"

	"mcplimit/policy/identity"
)

// Block stops the callers who have all of some values.
type Block struct {
	// ID depends only on Caller, so blocking a caller again replaces their block.
	ID     string    `json:"id"`
	Caller []Value   `json:"caller"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	// Until is zero if the block lasts until it is lifted.
	Until time.Time `json:"until,omitzero"`
}

// Value is one value of an identity, in the form of identity.Record.
type Value struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// IDOf returns the ID of the block on a caller, whose values must be in the order of their names.
func IDOf(caller []Value) string {
	var parts []string
	for _, v := range caller {
		parts = append(parts, v.Name, v.Value)
	}
	digest := identity.Sum(parts...)
	return hex.EncodeToString(digest[:8])
}

// Shown returns the blocked caller as logs and events hold one.
func (b *Block) Shown() []identity.Shown {
	shown := make([]identity.Shown, len(b.Caller))
	for i, v := range b.Caller {
		shown[i] = identity.Shown(v)
	}
	return shown
}

func (b *Block) isOver(now time.Time) bool { return !b.Until.IsZero() && !now.Before(b.Until) }

// Stops reports whether a caller has every value of the block, under a policy that has all its identities.
func (b *Block) Stops(c *identity.Caller) bool {
	return !slices.ContainsFunc(b.Caller, func(v Value) bool { return !v.HeldBy(c) })
}

// HeldBy reports whether a caller has the value.
func (v Value) HeldBy(c *identity.Caller) bool {
	secret := identity.IsDigest(v.Value)
	matches := func(value string) bool { return identity.Record(value, secret) == v.Value }
	return slices.ContainsFunc(c.Peek(c.Table().Find(v.Name)), matches)
}

// set is the blocks of one version, indexed so that a call is compared only with those that may stop it.
// It does not change.
type set struct {
	all []Block
	// indexes has one entry for each identity that is the first of some block, and for each form of its values.
	indexes []index
}

type index struct {
	name    string
	secret  bool
	byValue map[string][]*Block
}

func newSet(all []Block) *set {
	s := &set{all: all}
	for i := range all {
		first := all[i].Caller[0]
		secret := identity.IsDigest(first.Value)
		at := slices.IndexFunc(s.indexes, func(x index) bool { return x.name == first.Name && x.secret == secret })
		if at < 0 {
			at = len(s.indexes)
			s.indexes = append(s.indexes, index{first.Name, secret, map[string][]*Block{}})
		}
		byValue := s.indexes[at].byValue
		byValue[first.Value] = append(byValue[first.Value], &all[i])
	}
	return s
}

// find returns the block that stops a caller for longest, or nil.
func (s *set) find(now time.Time, c *identity.Caller) (longest *Block) {
	for _, x := range s.indexes {
		for _, value := range c.Peek(c.Table().Find(x.name)) {
			for _, b := range x.byValue[identity.Record(value, x.secret)] {
				if !b.isOver(now) && b.Stops(c) && b.outlasts(longest) {
					longest = b
				}
			}
		}
	}
	return longest
}

func (b *Block) outlasts(other *Block) bool {
	return other == nil || b.Until.IsZero() || !other.Until.IsZero() && b.Until.After(other.Until)
}
