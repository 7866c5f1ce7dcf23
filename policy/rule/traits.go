package rule

// Traits say what a limit needs and does. Code outside this package asks for
// traits and never for a kind's name, so that it serves a new kind unchanged.
//
// A kind declares the traits that all its limits have. Its read function adds
// those that depend on an option, as refund adds NeedsResult to a rate.
type Traits uint32

// What a limit keeps and decides.
const (
	// Counts marks a limit that keeps state in the store, and so takes per.
	Counts Traits = 1 << iota
	// NeedsPer marks a limit whose state makes no sense when all callers share it.
	NeedsPer
	// Plain marks a limit that can also apply to plain HTTP requests.
	Plain
	// Allowance marks an amount that callers use up. Reports say what is left of it.
	Allowance
	// HoldsSlot marks a limit that holds a slot for as long as a call runs.
	HoldsSlot
	// KeepsAnswer marks a limit that claims a key while a call runs, and then stores its answer.
	KeepsAnswer
	// GuardsAccess marks a limit that decides who may call, and hides tools from the others.
	GuardsAccess
	// LimitsBody marks a limit on the bytes of the HTTP body. It can refuse before the body is read.
	LimitsBody
	// LimitsTime marks a limit on how long a call may run. Its number is in nanoseconds.
	LimitsTime
	// LimitsResult marks a budget on the size of a result.
	LimitsResult
	// FillsArguments marks a limit that changes the arguments before any limit judges them.
	FillsArguments
	// NeedsResult marks a limit that can be enforced only by seeing how a call ends.
	NeedsResult
	// HoldsCredit marks an allowance that never resets, and that grants add to. Its number is only the opening amount.
	HoldsCredit
	// CostsByResult marks an allowance whose charge at admission is a reservation, which the result can replace.
	CostsByResult
	// CountsDelivered marks an allowance that is charged the bytes or tokens of what the caller is sent.
	CountsDelivered
	// CountsAttempts marks an allowance that is also charged for a call which another limit refuses.
	CountsAttempts
	// Alerts marks a limit that raises events. Limit.AlertsAt says which.
	Alerts
	// JudgesServer marks a limit that follows the server's health, for each caller and for all.
	JudgesServer

	// The rest name what a limit reads, besides identities, times and the sizes
	// of arguments and results. A capture may lack any of these.

	// ReadsArguments marks a limit that reads the values of a call's arguments.
	ReadsArguments
	// ReadsResult marks a limit that reads every result, and not only those over a budget.
	ReadsResult
	// ReadsHeader marks a limit that reads a header of the request.
	ReadsHeader
	// ReadsHints marks a rule that picks tools by their annotations.
	ReadsHints
)

// Has reports whether the set has at least one of the wanted traits.
func (t Traits) Has(wanted Traits) bool { return t&wanted != 0 }
