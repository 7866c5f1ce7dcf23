package exchange

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// RequestHeaders is the first event. end is set if no body follows.
func (x *Exchange) RequestHeaders(now time.Time, end bool) Step {
	if x.request.MustNotBeMCP() {
		return x.checkStrayHeaders(now, end)
	}
	step := x.applyRules(now, end)
	if step.Do == ReadBody && x.link.Gathers && x.needsBody && !x.request.Policy.Shadow {
		if length := x.declaredLength(); length <= x.maxBody {
			step.Gather = x.shares.reserve(&x.shares.body, &x.engine.memory.requests, int(length))
		}
	}
	return step
}

// applyRules judges a request by its headers, unless a rule wants its body.
func (x *Exchange) applyRules(now time.Time, end bool) Step {
	wanted, needed := x.request.NeedsBody()
	x.needsBody = needed
	if end || !wanted {
		return x.judge(now)
	}
	if x.request.Headers.OpensTunnel() { // No body comes before the answer.
		if x.request.Endpoint != "" {
			return x.reject(now, malformed(errors.New("it asks an MCP endpoint for another protocol")))
		}
		return x.judge(now)
	}
	if x.link.NoBody != "" {
		return x.withoutBody(now, Misconfigured(x.link.NoBody))
	}
	if length := x.declaredLength(); length > x.bodyLimit()+Headroom {
		return x.withoutBody(now, x.oversize(length))
	}
	return Step{Do: ReadBody}
}

// bodyLimit works out the most bytes that the body may have, whatever it says.
func (x *Exchange) bodyLimit() int64 {
	x.ceiling, x.maxBody = x.request.BodyCeiling()
	if x.maxBody > x.engine.Limits.MaxBody {
		x.ceiling, x.maxBody = nil, x.engine.Limits.MaxBody
	}
	return x.maxBody
}

func (x *Exchange) declaredLength() int64 {
	length, _ := strconv.ParseInt(x.request.Headers.Get("content-length"), 10, 64) // 0 if there is none
	return length
}

// RequestBody takes the next part of the body. Once the request has been forwarded
// it is needed only while the steps have More set, and each gives a step of Pass or Answer.
func (x *Exchange) RequestBody(now time.Time, chunk string, end bool) Step {
	if x.stray != nil {
		return x.checkStrayChunk(now, chunk, end)
	}
	return x.takeChunk(now, chunk, end)
}

func (x *Exchange) takeChunk(now time.Time, chunk string, end bool) Step {
	if !x.outcome.Forwarded.IsZero() {
		return Step{Do: Pass, Body: chunk, End: end, More: x.stray != nil, Refusal: x.outcome.takeNote()}
	}
	x.body.Add(chunk)
	size := int64(x.body.Len())
	if x.phase != reading { // It was judged by its headers, and waits for its turn.
		if size > x.engine.Limits.MaxBody {
			return x.refuse(now, bodyTooLarge(x.engine.Limits.MaxBody, size))
		}
		if f := x.shares.holdBody(x.body.Len(), true); f != nil {
			return x.refuse(now, f)
		}
		return Step{}
	}
	if !end && size <= x.maxBody+Headroom {
		f := x.shares.holdBody(x.body.Len(), x.needsBody && !x.request.Policy.Shadow)
		if f == nil {
			return Step{}
		}
		x.request.Body = x.body.Take()
		return x.withoutBody(now, f)
	}
	x.request.Body = x.body.Take()
	// A body that is over a rule's limit is refused either way, but only a plan can charge it as an attempt.
	countsAttempt := x.request.Policy.CountsAttempts && end && size <= x.engine.Limits.MaxBody
	if size <= x.maxBody || countsAttempt {
		return x.judge(now)
	}
	if x.request.Endpoint != "" {
		x.request.Request.ID = mcp.GuessID(x.request.Body, x.request.Body)
		if end && size <= x.engine.Limits.MaxBody {
			_ = x.parse(now) // only so that the refusal knows the id and the tool
		}
	}
	return x.withoutBody(now, x.oversize(size))
}

func (x *Exchange) oversize(size int64) *refusal.Facts {
	if x.ceiling != nil {
		return x.ceiling.BodyTooLarge(x.maxBody, size)
	}
	return bodyTooLarge(x.maxBody, size)
}

// withoutBody deals with a body that cannot be read. If only rules in shadow
// wanted it, the others decide.
func (x *Exchange) withoutBody(now time.Time, f *refusal.Facts) Step {
	if x.needsBody {
		return x.reject(now, f)
	}
	f.Shadow = true
	x.outcome.note(now, f)
	return x.judge(now)
}

// reject refuses a request that cannot be judged or, in shadow, lets it pass uncounted.
func (x *Exchange) reject(now time.Time, f *refusal.Facts) Step {
	f.Shadow = x.request.Policy.Shadow
	if !f.Shadow {
		return x.refuse(now, f)
	}
	x.outcome.note(now, f)
	x.carrier.leave(now, false)
	x.plan, x.needs = rule.Plan{}, needs{}
	return x.forward(now)
}

// maxSharedBatch bounds a batch whose every id has to be looked up in a shared store.
const maxSharedBatch = 100

// parse reads the request's message. A batch is left with none, so that only
// the rules that cover every request apply to it.
func (x *Exchange) parse(now time.Time) (err error) {
	q := &x.request
	method := q.Headers.Get(":method")
	switch {
	case q.Endpoint == "":
		return nil
	case method == http.MethodGet || method == http.MethodDelete:
		q.Request.Method = method
		if q.Body != "" { // Some servers would read it, and others not.
			return errors.New("a " + method + " has a body")
		}
		return nil
	case q.Body == "" && method != http.MethodPost:
		return nil
	}
	body, err := rawjson.Validate(q.Body, x.engine.Limits.MaxDepth)
	err = cmp.Or(q.Headers.CheckEncoding(), err)
	if err != nil {
		return err
	}
	root := gjson.Parse(q.Body)
	if !root.IsArray() {
		q.Request, err = mcp.ReadRequest(body)
		if err != nil {
			return err
		}
		x.carrier.noteMessage(&q.Request, q.Body)
		return q.Headers.CheckRouting(&q.Request)
	}
	count := 0
	for element := range root.Values() {
		count++
		if count > maxSharedBatch && x.engine.Fleet != nil && q.Headers.Session() != "" {
			return fmt.Errorf("a batch holds more than %d messages", maxSharedBatch)
		}
		message, err := mcp.ParseRequest(element)
		if err == nil && x.needsOwnRequest(now, message) {
			err = errors.New("a batch holds a message that limits apply to; send each in a request of its own")
		}
		if err != nil {
			return err
		}
		x.carrier.noteMessage(&message, element.Raw)
	}
	return nil
}

// needsOwnRequest reports whether anything would have to be done for one message of a batch.
func (x *Exchange) needsOwnRequest(now time.Time, message mcp.Request) bool {
	p := x.request.Policy
	if message.ID != "" && x.engine.calls().InUse(now, x.carrier.scope(), message.ID) {
		return true
	}
	return x.request.Covers(message) || x.blocksMessage(message) ||
		p.EditsList && message.Method == mcp.ToolsList ||
		p.Ceiling != nil && carriesOthers(message.Method) || p.FollowsCalls && showsOthers(message.Method) ||
		(p.Capture.Max > 0 || p.Meter != nil) && message.Method == mcp.ToolsCall
}

// judge decides on a request that has been read.
func (x *Exchange) judge(now time.Time) Step {
	err := x.parse(now)
	if err == nil {
		x.list().recall(now)
		err = x.request.Plan(&x.plan)
	}
	if err == nil {
		err = x.planMeter(now)
	}
	if err != nil {
		return x.reject(now, malformed(err))
	}
	x.plan.Admission.Standby = x.request.Policy.OnStoreError == policy.Local
	x.outcome.planned(&x.plan)
	x.slowStore = x.waitsForStore()
	if x.slowStore && x.link.NeverBlock {
		return Step{Do: Yield}
	}
	return x.Proceed(now)
}

// Proceed is the rest of the event that has returned Yield: all that uses the store.
func (x *Exchange) Proceed(now time.Time) Step {
	if f := x.blocked(now); f != nil {
		return x.refuse(now, f)
	}
	if step, ok := x.refuseAtOnce(now); ok {
		return step
	}
	if x.keptFragments() != nil { // The tool is not called again, so the call claims no key.
		x.plan.Claims, x.plan.Admission.Claims = nil, nil
	}
	x.assess(now)
	if cause := x.unmet(); cause != "" {
		return x.reject(now, Misconfigured(cause))
	}
	if f := x.keepRequest(); f != nil {
		return x.reject(now, f)
	}
	var records *fairshare.Records
	if a := &x.plan.Admission; len(a.Claims) > 0 {
		e := x.engine
		records = fairshare.RecordsOf(e.Store, x.request.Policy.Name, x.shares.caller(), a, e.Limits.MaxRecords)
		if !records.Admits(now, a) {
			return x.reject(now, shareOfRecordsUsed())
		}
	}
	x.shares.capKeys(now, &x.plan)
	x.carrier.enter(now, records)
	return x.admit(now)
}

// keepsBody reports whether the request's body stays in memory until the exchange is over.
func (x *Exchange) keepsBody() bool { return x.needs.to(watch) && x.needsBody }

// keepRequest finds room for a body that is kept. Without room, a response that would only be looked at is not.
func (x *Exchange) keepRequest() *refusal.Facts {
	if !x.keepsBody() {
		return nil
	}
	f := x.shares.holdBody(len(x.request.Body), x.needs.enforced)
	if f != nil && !x.needs.enforced {
		f, x.needs = nil, needs{settles: x.needs.settles}
	}
	return f
}

// refuseAtOnce acts on the refusals that needed no state.
func (x *Exchange) refuseAtOnce(now time.Time) (Step, bool) {
	refusals := x.plan.Refusals
	if len(refusals) > 0 && x.request.Policy.Shadow {
		x.wouldRefuse(now, refusals[0])
		return Step{}, false
	}
	first := slices.IndexFunc(refusals, func(f *refusal.Facts) bool { return !f.Shadow })
	if first < 0 {
		return Step{}, false
	}
	x.peek(now)
	return x.refuseAttempt(now, refusals[first]), true
}

// Uncompressed is the change to a request whose response will be read. It is shared: do not modify it.
var Uncompressed = mcp.Headers{{Name: "accept-encoding", Value: "identity"}}

// forward sends the request on.
func (x *Exchange) forward(now time.Time) Step {
	x.phase, x.outcome.Forwarded = running, now
	if method := x.request.Request.Method; method == http.MethodGet || method == mcp.Listen {
		x.uncount()
	}
	step := Step{Do: Forward, Body: x.request.Body + x.body.Take(), Refusal: x.outcome.takeNote()}
	step.More = x.stray != nil
	if x.plan.Arguments != "" {
		step.Body, step.Changed = rawjson.Set(step.Body, rawjson.Path{"params", "arguments"}, x.plan.Arguments)
	}
	if x.needs.to(hold) && x.request.Headers.Get("accept-encoding") != "identity" {
		step.Headers = Uncompressed
	}
	if x.plan.Headers != nil {
		step.Headers = slices.Concat(step.Headers, x.plan.Headers)
	}
	if !x.keepsBody() {
		x.shares.body.Free()
	}
	if !x.needsBody { // only shadow has read it
		x.request.Body = ""
	}
	step.Detach = !x.needs.to(watch)
	if step.Detach {
		x.phase = done
	}
	return step
}
