package exchange

import (
	"net/http"
	"slices"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/store"
)

// keepEnded is how long other replicas can find out that a session has been deleted.
const keepEnded = time.Hour

// acceptance keeps an answer from memory from going where the server would have given none.
//
// Servers reject foreign origins and hosts, against DNS rebinding, and sessions that have
// ended. It learns which from the responses that pass. A request that is in doubt is put to
// the server as a probe, and gets its answer from memory only if the server accepts that.
type acceptance struct {
	x *Exchange
	// answer is set while a probe is at the server.
	answer func(now time.Time) Step
}

// siteKey stands for an origin, which may be "", at the request's host and endpoint.
func (a *acceptance) siteKey(origins ...string) store.Digest {
	q := &a.x.request
	return identity.Sum(append([]string{"site", q.Policy.Name, q.Endpoint, q.Headers.Get(":authority")}, origins...)...)
}

// endpointKey stands for any host at the request's endpoint.
func (a *acceptance) endpointKey() store.Digest {
	return identity.Sum("endpoint", a.x.request.Policy.Name, a.x.request.Endpoint)
}

func (a *acceptance) sessionKey() store.Digest {
	return identity.Sum("ended", a.x.request.Policy.Name, a.x.request.Headers.Session())
}

// learn takes the status of one of the server's responses.
func (a *acceptance) learn(status int) {
	x, q := a.x, &a.x.request
	if !q.Policy.AnswersItself || q.Endpoint == "" {
		return
	}
	accepted, origins := status < http.StatusMultipleChoices, q.Headers.Values("origin")
	switch {
	case accepted && x.carrier.deletesSession():
		a.note(a.sessionKey(), false)
		if x.engine.Fleet != nil {
			x.engine.Fleet.Remember(a.sessionKey(), "1", keepEnded)
		}
	case status == http.StatusNotFound && q.Headers.Session() != "":
		a.note(a.sessionKey(), false)
	case status == http.StatusForbidden && len(origins) > 0:
		a.note(a.siteKey(origins...), false)
	case accepted && q.Request.ID != "":
		a.note(a.endpointKey(), true)
		a.note(a.siteKey(), true)
		if len(origins) > 0 {
			a.note(a.siteKey(origins...), true)
		}
	}
}

func (a *acceptance) note(key store.Digest, accepted bool) {
	verdicts := &a.x.engine.verdicts
	before, known := verdicts.Get(key)
	if !known || before != accepted {
		verdicts.Update(a.x.shares.caller(), key, func(verdict *bool) { *verdict = accepted })
	}
}

// inDoubt reports whether there is reason to think that the server would reject the request.
func (a *acceptance) inDoubt(now time.Time) bool {
	e, q := a.x.engine, &a.x.request
	origins := q.Headers.Values("origin")
	accepted, _ := e.verdicts.Get(a.siteKey(origins...))
	// After a start no host is known, and that alone must not send every retry to the server.
	knowsHosts, _ := e.verdicts.Get(a.endpointKey())
	if !accepted && (len(origins) > 0 || knowsHosts) {
		return true
	}
	if q.Headers.Session() == "" {
		return false
	}
	_, ended := e.verdicts.Get(a.sessionKey())
	if ended || e.Fleet == nil {
		return ended
	}
	note, err := e.Fleet.Recall(a.sessionKey())
	if err != nil {
		e.Observer.StoreFailed(now, err)
	}
	return note.Terms != ""
}

// then calls answer, at once or when the server has accepted a probe.
func (a *acceptance) then(now time.Time, answer func(now time.Time) Step) Step {
	if !a.inDoubt(now) {
		return answer(now)
	}
	x := a.x
	a.answer = answer
	x.needs.raise(watch, true)
	step := x.forward(now)
	body, changes := x.request.Request.Probe(x.request.Headers)
	step.Body, step.Changed, step.Headers = body, true, slices.Concat(step.Headers, changes)
	return step
}
