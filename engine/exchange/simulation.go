package exchange

import (
	"mcplimit/policy"
	"mcplimit/policy/rule"
)

// What a simulation sees of an exchange.

// Request returns the request that the exchange judges.
func (x *Exchange) Request() *policy.Request { return &x.request }

// Plan returns what the rules have asked of the request. It must not be changed.
func (x *Exchange) Plan() *rule.Plan { return &x.plan }

// Decision returns what became of a closed exchange, as metrics and captures name it.
func (x *Exchange) Decision() string { return x.outcome.Decision }
