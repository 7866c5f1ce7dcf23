package calls

import (
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/upstream"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/store"
)

// This file writes what mcplimit says to a server in a caller's name. All its methods of Call need Call.mu.

// contact is what it takes to speak for a caller. It has their credentials, so it stays in memory.
type contact struct {
	headers mcp.Headers
	// meta is the _meta that every request must have from 2026-07-28 on, or "".
	meta string
	// grown is how many bytes longer its token is than the first, by which its memory was counted.
	grown int
}

// maxGrowth bounds the memory that a later token can take without being counted.
const maxGrowth = 2 << 10

// renew replaces the Authorization header, if there is one. to may be nil.
func (to *contact) renew(authorization string) {
	if to == nil || authorization == "" {
		return
	}
	i := slices.IndexFunc(to.headers, func(h mcp.Header) bool { return h.Name == "authorization" })
	if i < 0 || to.headers[i].Value == authorization {
		return
	}
	if grown := to.grown + len(authorization) - len(to.headers[i].Value); grown <= maxGrowth {
		to.grown, to.headers = grown, slices.Clone(to.headers) // A message on its way may have the old ones.
		to.headers[i].Value = strings.Clone(authorization)
	}
}

// contact returns a copy of what it takes to reach the call's server, or nil if that cannot be done.
func (c *Call) contact() *contact {
	if c.away != nil {
		return c.away.contact
	}
	q := c.spec.Request
	if c.spec.Server == "" || c.registry.Sender == nil {
		return nil
	}
	to := &contact{headers: upstream.Headers(q.Headers)}
	if q.Request.Modern(q.Headers) {
		var meta rawjson.Object
		for _, member := range rawjson.Open(rawjson.Member(q.Request.Params, "_meta").Raw) {
			if strings.HasPrefix(member.Name, "io.modelcontextprotocol/") {
				meta = append(meta, member)
			}
		}
		to.meta = meta.String()
	}
	return to
}

func (to *contact) size() (bytes int) {
	if to == nil {
		return 0
	}
	for _, h := range to.headers {
		bytes += len(h.Name) + len(h.Value)
	}
	return bytes + len(to.meta)
}

// sendCancellation asks the server to stop the call's work, and reports whether it could.
// done, unless it is nil, then follows once the server has been told or could not be reached.
func (c *Call) sendCancellation(reason string, done func(now time.Time)) bool {
	then := func(now time.Time, _ string) {
		if done != nil {
			done(now)
		}
	}
	switch {
	case c.state == Task:
		return c.send(mcp.TasksCancel, c.away.task.id, "", then)
	case c.state != Attached && c.state != Detached || c.key == (store.Digest{}):
		// The server has not seen the call, or closing its stream is the cancellation.
		return false
	case c.superseded.Load() || c.registry.hasOlder(c):
		// The server might stop the other call that has this id.
		return false
	}
	return c.send(mcp.Cancelled, "", `"requestId":`+string(c.spec.ID)+`,"reason":`+rawjson.Quote(reason), then)
}

// send sends a request about a task or, if task is "", a notification with the given params. Unless it returns
// false, done follows later, with the lock held. Its reply is "" if there is none.
func (c *Call) send(method, task, params string, done func(now time.Time, reply string)) bool {
	to := c.contact()
	if to == nil {
		return false
	}
	id := ""
	if task != "" {
		// No client has chosen this id, so it cannot take the result of one of their calls.
		id, params = `"id":"mcplimit-`+rand.Text()+`",`, `"taskId":`+rawjson.Quote(task)
	}
	if to.meta != "" {
		params += `,"_meta":` + to.meta
	}
	m := &upstream.Message{
		Server: c.spec.Server, Caller: c.spec.Caller, Headers: to.headers, Method: method, Name: task,
		Body: `{"jsonrpc":"2.0",` + id + `"method":"` + method + `","params":{` + params + `}}`,
	}
	return c.registry.Sender.Send(m, func(reply string, _ error) { // The sender reports the error.
		c.inBackground(func(now time.Time) { done(now, reply) })
	})
}
