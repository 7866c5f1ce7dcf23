// Package store is the contract between limits and the place that keeps their state.
// Packages embedded and valkey implement it, and package storetest holds both to one model.
//
// # The life of a call
//
// The engine describes all that a call needs as one Admission: its counters, and its claims on
// idempotency keys. Admit takes all of it or nothing. Settle ends the call, once: it frees the
// slots, stores the answer, and replaces each reserved cost by the final one. Adjust changes
// counters outside a call, as a grant does, or a result that passes after its call has ended.
//
// # What a counter counts
//
//	Kind     Fields                   What it is
//	Spend    Window.Span              a rate: each amount comes back a span after it was spent
//	Spend    Window.Span and Burst    a token bucket: amounts come back one by one, at the rate
//	Spend    Window.Period            a quota: all comes back when the period ends
//	Spend    Window.Period = Lifetime a balance: nothing comes back
//	Slot                              calls that are running
//	Repeat   Window.Span              identical calls with identical results
//	Breaker  Caller and Pause         failures of the server in a row
//
// A store knows no policy. Every call brings its own limits, so they can differ from one call to the next.
//
// # Numbers
//
// Amounts are integers. One change is at most MaxAmount, and so are a counter's grants together.
// What a counter has used stops growing at MaxUsed. All of these are below 2^53, so the doubles
// of Valkey's Lua hold them exactly.
package store
