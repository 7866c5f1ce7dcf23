package observe

import (
	"mcplimit/internal/rawjson"
	"mcplimit/policy/rule"
)

// Fate is what a budget does with a result or, in shadow, what it would do.
type Fate uint8

// The fates.
const (
	FatePassed Fate = iota
	FateShrunk
	FateRefused
)

// Result is one result under one budget.
type Result struct {
	Budget *rule.Budget
	Tool   string
	Fate   Fate
	// Size is that of the server's message in bytes or, if Unfinished is set, of as much as was read of it.
	Size       int
	Unfinished bool
	// Message has the result at the path At. It may be only the beginning of the message.
	Message string
	At      rawjson.Path
}
