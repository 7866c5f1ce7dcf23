package policy

import (
	"errors"
	"slices"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// Request is an HTTP request under a policy.
type Request struct {
	*identity.Caller
	Policy *Policy
	paths  []string // the readings of its path
	exempt bool
	// OwnTool is set by Plan if the request calls a tool that mcplimit answers itself.
	OwnTool *OwnTool
}

// Begin places a request, given its headers.
func (p *Policy) Begin(headers mcp.Headers, proxy identity.Proxy) Request {
	q := Request{Caller: &identity.Caller{Headers: headers, Proxy: proxy, Tools: p.tools}, Policy: p, paths: readings(headers.Get(":path"))}
	p.Identities.Bind(q.Caller)
	q.applyExemptions(q.findEndpoint())
	return q
}

// findEndpoint sets Endpoint if any reading of the path speaks MCP, and returns the
// endpoint that matched. A policy without endpoints takes every path, and gives nil.
func (q *Request) findEndpoint() *endpoint {
	if q.Policy.endpoints == nil {
		q.Endpoint = q.paths[0]
	}
	for _, path := range q.paths {
		for i := range q.Policy.endpoints {
			if e := &q.Policy.endpoints[i]; e.match(path, q.Caller) {
				q.Endpoint = path
				return e
			}
		}
	}
	return nil
}

// Plan applies every rule that matches. It fails if a rule that is not in
// shadow read something that a server could read differently.
func (q *Request) Plan(plan *rule.Plan) (err error) {
	if q.straddles() {
		err = errors.New("its path could be read as an MCP endpoint or as another path that has limits")
	}
	q.OwnTool = q.findOwnTool()
	if q.callsHidden() {
		plan.Refusals = append(plan.Refusals, q.hiddenRefusal())
		if !q.Policy.Shadow {
			return err
		}
	}
	rules := q.rules()
	counting := 0
	for _, r := range rules {
		if r.limit.Has(rule.Counts) {
			counting++
		}
		if r.limit.Has(rule.FillsArguments) {
			r.visit(q, 0, func(l *rule.Limit, _ bool) { l.Prepare(q.Caller, plan) })
		}
	}
	plan.FillDefaults(q.Caller)
	_ = q.TakeFault() // The next loop finds it again.
	plan.Expect(len(rules), counting)
	for _, r := range rules {
		shadow := r.limit.Shadow
		r.visit(q, 0, func(l *rule.Limit, _ bool) {
			l.Apply(q.Caller, plan)
			shadow = l.Shadow
		})
		if fault := q.TakeFault(); fault != nil && (!shadow || q.Policy.Shadow) {
			err = fault
		}
	}
	plan.MirrorArguments(q.Caller)
	plan.Complete(q.distinctCaller)
	if shard := q.Policy.shard; shard != identity.None && len(plan.Counters)+len(plan.Claims) > 0 {
		plan.Admission.Shard, _ = q.Key([]identity.Ref{shard})
	}
	return err
}

// straddles reports whether one reading of the path is an endpoint, and another
// is in the paths of a rule that is enforced.
func (q *Request) straddles() bool {
	return q.Endpoint != "" && len(q.paths) > 1 && slices.ContainsFunc(q.Policy.index.plain, func(r *Rule) bool {
		return !r.limit.Shadow && some(r.selector.paths, q.paths, func(p pathPattern, path string) bool {
			return path != q.Endpoint && p.match(q.Headers.Get(":method"), path)
		})
	})
}

// Covers reports whether any rule that is enforced, or would be but for the
// policy's shadow, applies to one message of a batch. A body rule that covers
// the whole request does not count.
func (q Request) Covers(message mcp.Request) (covered bool) {
	q.Caller = q.Sending(message)
	if q.findOwnTool() != nil || q.callsHidden() {
		return true
	}
	for _, r := range q.rules() {
		if !r.everywhere || len(r.overrides) > 0 || r.inputs&(identity.OnCall|identity.OnArguments) != 0 {
			r.visit(&q, 0, func(l *rule.Limit, _ bool) { covered = covered || !l.Shadow || q.Policy.Shadow })
		}
	}
	return covered
}

// unread are the inputs that are not known from a request's headers.
const unread = identity.OnCall | identity.OnArguments | identity.OnBody

// NeedsBody reports whether any rule would read the request's body, and whether
// one that is not in shadow would.
func (q *Request) NeedsBody() (wanted, needed bool) {
	if q.Endpoint != "" {
		return true, true
	}
	for _, r := range q.rules() {
		if r.limit.Has(rule.LimitsBody) || r.inputs&identity.OnBody != 0 {
			r.visit(q, identity.OnBody, func(l *rule.Limit, _ bool) { wanted, needed = true, needed || !l.Shadow })
		}
	}
	_ = q.TakeFault() // Plan finds it again
	return wanted, needed
}

// BodyCeiling returns the lowest body limit that holds whatever the body says,
// with its number. The limit is nil if there is none.
func (q *Request) BodyCeiling() (ceiling *rule.Limit, bytes int64) {
	bytes = rule.Unlimited
	for _, r := range q.Policy.index.bodies {
		if r.selector.match(q.Caller, q.paths[0], unread) != identity.Yes {
			continue
		}
		var widest *rule.Limit
		most := int64(-1)
		r.visit(q, unread, func(l *rule.Limit, _ bool) {
			n := l.Most()
			if l.Shadow {
				n = rule.Unlimited
			} else if q.Table().Inputs(l.From())&unread == 0 {
				n = l.Number(q.Caller)
			}
			if n > most {
				widest, most = l, n
			}
		})
		if widest != nil && most < bytes {
			ceiling, bytes = widest, most
		}
	}
	_ = q.TakeFault() // Plan finds it again
	return ceiling, bytes
}

// CallerKey returns a digest that tells this caller from others. It is of the verified
// subject, or else of what the policy counts per, since whoever can change that
// has a fresh allowance anyway. Unlike Who, it stays the same through a change of
// plan, scopes or any header that no rule counts by. If nothing names the caller,
// it is of their address.
func (q *Request) CallerKey() (key identity.Digest, named bool) {
	if subject := q.Proxy.Claim("sub"); len(subject) > 0 {
		return identity.Sum(slices.Concat([]string{"sub"}, q.Proxy.Claim("iss"), subject)...), true
	}
	var room [4]identity.Ref
	refs := room[:0]
	for _, r := range q.Policy.Rules {
		for _, ref := range r.limit.Per {
			if ref != identity.Address && q.lasting(ref) && !slices.Contains(refs, ref) && len(q.Values(ref)) > 0 {
				refs = append(refs, ref)
			}
		}
	}
	named = len(refs) > 0
	if !named {
		refs = append(refs, identity.None) // for which the address stands in
	}
	slices.Sort(refs) // the order of the rules may change
	key, _ = q.Key(refs)
	_ = q.TakeFault() // Plan finds it where it matters
	return key, named
}

// distinctCaller is CallerKey, except that callers whom no rule counts by are still told apart by their identities.
func (q *Request) distinctCaller() identity.Digest {
	if key, named := q.CallerKey(); named {
		return key
	}
	return q.Who()
}

// lasting reports whether an identity stays the same for all of a caller's calls.
func (q *Request) lasting(ref identity.Ref) bool {
	return ref != identity.Session && q.Table().Inputs(ref) == identity.OnCaller
}

// Maker returns the digest under which a caller's counters are counted against their
// share of --max-keys. caller is their CallerKey. One caller can create many counters
// if per holds something that they choose, such as the tool or the session. ok is
// false if it does not, and they can create only one.
func (q *Request) Maker(caller identity.Digest, per []identity.Ref) (_ identity.Digest, ok bool) {
	fixed := slices.DeleteFunc(slices.Clone(per), func(ref identity.Ref) bool { return !q.lasting(ref) })
	if len(fixed) == len(per) {
		return identity.Digest{}, false
	}
	own, _ := q.Key(fixed) // one subject may act for many users
	return identity.Sum("maker", string(caller[:]), string(own[:])), true
}
