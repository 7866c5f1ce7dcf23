package calls

import (
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/store"
)

// Scope says whose calls a request can reach. Every key holds the caller, so knowing
// the id of another's session or task gives no hold on their calls.
type Scope struct {
	Policy *policy.Policy
	// Caller and Named are what policy.Request.CallerKey returns.
	Caller store.Digest
	Named  bool

	Session, Endpoint string
}

// key leaves out a caller of whom only an address is known, since that may change within a session.
func (s *Scope) key(kind, within, name string) store.Digest {
	owner := ""
	if s.Named {
		owner = string(s.Caller[:])
	}
	return identity.Sum(kind, s.Policy.Name, owner, within, name)
}

// callKey names a request in a session. Without a session an id means nothing beyond its own HTTP
// request. The endpoint is no part of the key, since a server may take one session at several.
func (s *Scope) callKey(id mcp.ID) (key store.Digest, ok bool) {
	if s.Session == "" || id == "" {
		return key, false
	}
	return s.key("call", s.Session, id.Value()), true
}

func (s *Scope) taskKey(task string) store.Digest { return s.key("task", s.Endpoint, task) }

func (s *Scope) sessionKey() store.Digest { return s.key("session", s.Session, "") }

// questionKey names a request of the server's in a session.
func questionKey(session store.Digest, q question) store.Digest {
	return identity.Sum("question", string(session[:]), string(q[:]))
}

// eventKey names the note that says which call's stream had an event.
func (s *Scope) eventKey(event eventID) store.Digest {
	return s.key("event", s.Session, string(event[:]))
}

// handleKey names the note that holds the handle of the task which runs under an idempotency key.
func handleKey(claim store.Key) store.Digest {
	return identity.Sum("handle", claim.Scope, string(claim.ID[:]))
}
