//go:build linux && cgo

package module

import (
	"cmp"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"mcplimit/engine/clock"
	"mcplimit/engine/exchange"
	"mcplimit/engine/stream"
	"mcplimit/envoy/module/settings"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
)

// metadataNamespace is where refusals are left for Envoy's access log.
const metadataNamespace = "mcplimit"

// request is one HTTP exchange. It implements stream.Host.
type request struct {
	*clock.Real
	config *config
	envoy  filter
	slot   *slot // nil once the request has left Go
	pinner *runtime.Pinner

	driver  stream.Stream
	proxy   proxy
	policy  string
	headers mcp.Headers

	toServer, toClient flow
	// continuing is set while Envoy carries on with the request on our call.
	continuing bool
	// responded is set once Envoy has shown the head of a response.
	responded bool
	// answer is sent in the server's place at the end of the turn.
	answer *exchange.Step
	// awaitsEnd puts that off by one turn, in which Envoy shows the end of a body. It would else close the connection.
	awaitsEnd bool
	// shadowed is a refusal in shadow. It is logged at the end, unless a real one comes, since metadata cannot be unset.
	shadowed *refusal.Facts

	// mu guards what other goroutines use to ask for a turn.
	mu        sync.Mutex
	scheduler scheduler // 0 once the request has left Go
	events    []func()
}

func newRequest(c *config, envoy filter, s *slot) *request {
	r := &request{Real: c.service.Engine.RealTime(), config: c, envoy: envoy, slot: s, scheduler: envoy.newScheduler()}
	r.driver.Engine, r.driver.Host, r.driver.Config = c.service.Engine, r, c.provides
	r.toServer = flow{headers: requestHeaderMap, chunk: requestChunk, buffer: requestBuffer}
	r.toClient = flow{headers: responseHeaderMap, chunk: responseChunk, buffer: responseBuffer}
	s.attach(r)
	return r
}

// turn handles one hook. If that panics, the request is stopped and answered with 500.
func (r *request) turn(kind hook, end bool) (result status) {
	defer r.endTurn()
	defer r.driver.Recover()
	result = stop
	switch kind {
	case requestHeaders:
		return r.begin(end)
	case requestBody:
		return r.takeChunk(&r.toServer, end)
	case requestTrailers:
		return r.takeTrailers(&r.toServer)
	case responseHeaders:
		return r.takeResponseHeaders(end)
	case responseBody:
		return r.takeChunk(&r.toClient, end)
	case responseTrailers:
		return r.takeTrailers(&r.toClient)
	case scheduled:
		r.runEvents()
		r.catchUp()
	case complete:
		r.logRefusal(r.shadowed)
		r.leave()
	}
	return goOn
}

// endTurn sends the answer if there is one, and lets go of a request that needs nothing more.
func (r *request) endTurn() {
	switch answer := r.answer; {
	case r.slot == nil:
	case r.awaitsEnd:
		r.awaitsEnd = false
	case answer != nil:
		details := "mcplimit"
		if answer.Refusal != nil {
			details += ":" + strings.ReplaceAll(answer.Refusal.Rule, " ", "_")
		}
		r.logRefusal(r.shadowed)
		r.leave()
		r.envoy.respond(answer.Status, withGRPCStatus(r.headers, answer), answer.Body, details)
	case r.toServer.isFree() && r.toClient.isFree():
		r.logRefusal(r.shadowed)
		r.leave()
	}
}

// leave closes the stream. No further hook of this request enters Go.
func (r *request) leave() {
	r.slot.detach()
	r.slot = nil
	r.mu.Lock()
	r.scheduler.delete()
	r.scheduler, r.events = 0, nil
	r.mu.Unlock()
	r.driver.Close()
}

func (r *request) begin(end bool) status {
	r.headers = r.envoy.headers(requestHeaderMap)
	r.toServer.begin(r.headers, end)
	r.proxy.envoy = r.envoy
	named := cmp.Or(strings.TrimSpace(r.envoy.state(settings.PolicyKey)), r.config.Policy)
	link := exchange.Link{
		Delivery: exchange.Duplex, StreamsRequest: true, EndsSilentStreams: true, NeverBlock: true, Gathers: true,
		AlwaysGuard: r.config.Guard, Server: r.config.server(r.envoy),
	}
	p := r.driver.Open(r.config.service.Policies, named, r.headers, &r.proxy, link)
	if p == nil {
		return stop
	}
	r.policy = p.Name
	r.proxy.copyAll(p.Identities.Needs())
	r.driver.RequestHeaders(end)
	return r.afterHeaders(&r.toServer)
}

// Run implements stream.Host.
func (r *request) Run(event func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.scheduler == 0 {
		return
	}
	r.events = append(r.events, event)
	if len(r.events) == 1 {
		r.scheduler.commit()
	}
}

// askForTurn has catchUp called soon.
func (r *request) askForTurn() { r.Run(func() {}) }

func (r *request) runEvents() {
	r.mu.Lock()
	events := r.events
	r.events = nil
	r.mu.Unlock()
	for _, event := range events {
		event()
	}
}

// Do implements stream.Host. It changes headers at once, and leaves what sends anything for the end of the turn.
func (r *request) Do(step exchange.Step) {
	if step.Refusal != nil {
		r.shadowed = step.Refusal
		if !step.Refusal.Shadow {
			r.logRefusal(step.Refusal)
		}
	}
	switch step.Do {
	case exchange.Yield:
	case exchange.ReadBody:
		r.toServer.gathered.Grow(step.Gather)
	case exchange.Wait:
		if step.Gather > 0 && !r.toClient.overheard {
			r.toClient.gathered.Grow(step.Gather)
		}
	case exchange.Answer:
		answer := step
		r.answer = &answer
	case exchange.Forward:
		r.forward(&step)
	case exchange.Pass:
		r.pass(&step)
	case exchange.Relay:
		r.relay(&step)
	}
}

func (r *request) forward(step *exchange.Step) {
	f := &r.toServer
	for _, h := range step.Headers {
		r.envoy.setHeader(f.headers, h.Name, h.Value)
	}
	if step.Changed {
		r.setLength(f, strconv.Itoa(len(step.Body)))
	}
	r.toClient.passing = step.Detach
	r.pass(step)
}

func (r *request) pass(step *exchange.Step) {
	f := &r.toServer
	f.out.Add(step.Body)
	f.due, f.passing = true, step.End || !step.More
}

func (r *request) relay(step *exchange.Step) {
	f := &r.toClient
	if f.overheard {
		return
	}
	if step.Head {
		for _, h := range step.Headers {
			r.envoy.setHeader(f.headers, h.Name, h.Value)
		}
		if step.Status != 0 {
			r.envoy.setHeader(f.headers, ":status", strconv.Itoa(step.Status))
		}
		switch {
		case !step.End:
			r.setLength(f, "") // The body may yet be changed.
		case f.hasBody || step.Body != "":
			r.setLength(f, strconv.Itoa(len(step.Body)))
		}
	}
	f.out.Add(step.Body)
	f.due, f.whole = true, step.End
}

// setLength corrects the Content-Length, if there is one.
func (r *request) setLength(f *flow, length string) {
	if f.length != "" && f.length != length {
		r.envoy.setHeader(f.headers, "content-length", length)
	}
}

// logRefusal describes a refusal, if there is one, to Envoy's access log.
func (r *request) logRefusal(f *refusal.Facts) {
	if f == nil {
		return
	}
	r.shadowed = nil
	r.envoy.setMetadataString(metadataNamespace, "policy", r.policy)
	r.envoy.setMetadataString(metadataNamespace, "rule", f.Rule)
	r.envoy.setMetadataString(metadataNamespace, "kind", f.Kind)
	r.envoy.setMetadataNumber(metadataNamespace, "status", float64(f.Status))
	r.envoy.setMetadataBool(metadataNamespace, "shadow", f.Shadow)
	if f.Tool != "" {
		r.envoy.setMetadataString(metadataNamespace, "tool", rawjson.Clip(f.Tool))
	}
	if f.Wait > 0 {
		r.envoy.setMetadataNumber(metadataNamespace, "retry_after", float64(refusal.Seconds(f.Wait)))
	}
}
