package exchange

import (
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// Sample returns the reply with which an exchange refuses a message, or a plain
// HTTP request if that is nil, for the cause that a sample describes.
func (e *Engine) Sample(p *policy.Policy, s rule.Sample, message *mcp.Request) refusal.Reply {
	now, facts := rule.SampleTime(), *s.Facts
	x := e.Begin(now, p, nil, silentProxy{}, Link{})
	if x.plan, x.request.Endpoint = s.Plan, ""; message != nil {
		x.request.Endpoint, x.request.Request = "/", *message
	}
	x.terms.gauge = x.readGauge(now)
	return x.render(now, &facts, false)
}

// silentProxy knows nothing of the caller.
type silentProxy struct{}

func (silentProxy) Attribute(string) []string          { return nil }
func (silentProxy) Metadata(string, []string) []string { return nil }
func (silentProxy) Claim(string) []string              { return nil }
