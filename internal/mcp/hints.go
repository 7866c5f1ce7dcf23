package mcp

import (
	"fmt"
	"slices"
	"strings"

	"mcplimit/internal/rawjson"
)

// Hints is the set of a tool's annotations that are true.
type Hints uint8

// The hints.
const (
	ReadOnly Hints = 1 << iota
	Destructive
	Idempotent
	OpenWorld

	// DefaultHints are those of a tool without annotations.
	DefaultHints = Destructive | OpenWorld
)

// HintNames are the names of the hints, in the order of their bits.
var HintNames = []string{"readOnly", "destructive", "idempotent", "openWorld"}

// Names returns the names of the hints in the set.
func (h Hints) Names() (names []string) {
	for i, name := range HintNames {
		if h&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// ParseHints undoes Names. The word none adds nothing, and so stands for the empty set.
func ParseHints(names []string) (hints Hints, _ error) {
	for _, name := range names {
		i := slices.Index(HintNames, name)
		if i < 0 && name != "none" {
			return 0, fmt.Errorf("%q is no hint; write %s or none", name, strings.Join(HintNames, ", "))
		}
		if i >= 0 {
			hints |= 1 << i
		}
	}
	return hints, nil
}

func (h Hints) String() string { return strings.Join(h.Names(), ", ") }

// ReadHints reads a tool's annotations, which may be any text. A tool that only
// reads destroys nothing, whatever its destructiveHint says.
func ReadHints(annotations string) Hints {
	hints, s := DefaultHints, rawjson.Scan(annotations)
	for i := range s.Pick("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint") {
		switch s.Skip().Raw {
		case "true":
			hints |= 1 << i
		case "false":
			hints &^= 1 << i
		}
	}
	if hints&ReadOnly != 0 {
		hints &^= Destructive
	}
	return hints
}
