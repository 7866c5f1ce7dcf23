package mcp

import "mcplimit/internal/rawjson"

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
