package exchange

import (
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/observe"
	"mcplimit/internal/catalog"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
)

// toolList edits the list of tools for one caller, and keeps copies of it.
type toolList struct{ x *Exchange }

func (x *Exchange) list() toolList { return toolList{x} }

// edit makes a tools/list response this caller's.
func (l toolList) edit(now time.Time, m *mcp.Reply) (string, error) {
	return l.x.request.EditList(now, m, listWatcher{l, now})
}

// isKept reports whether the request asks for a list of which copies are kept.
func (l toolList) isKept() bool {
	message := &l.x.request.Request
	return l.x.request.Policy.Catalog.Every > 0 && message.Method == mcp.ToolsList && message.ID != ""
}

// key names all that a server's list may depend on. Credentials that the policy does
// not read count too, since the server may, and so do the headers by which some servers pick tools.
func (l toolList) key() catalog.CopyKey {
	q := &l.x.request
	who := q.Who()
	_, query, _ := strings.Cut(q.Headers.Get(":path"), "?")
	parts := []string{
		string(who[:]), q.Headers.Get(":authority"), q.Endpoint, query, q.Request.Version(q.Headers),
		rawjson.Member(q.Request.Params, "cursor").Raw,
	}
	for _, claim := range []string{"iss", "sub", "scope"} { // the proxy may have removed the token
		parts = append(parts, strings.Join(q.Proxy.Claim(claim), " "))
	}
	for _, h := range q.Headers {
		if h.Name != "mcp-session-id" && identity.LooksSecret(h.Name) || strings.HasPrefix(h.Name, "x-mcp-") {
			parts = append(parts, h.Name, h.Value)
		}
	}
	return catalog.CopyKey{Policy: q.Policy.Name, Caller: l.x.shares.caller(), Request: identity.Sum(parts...)}
}

// kept returns the kept copy that answers this request, or "".
func (l toolList) kept(now time.Time) (result string) {
	if !l.isKept() {
		return ""
	}
	var age time.Duration
	result, age, l.x.listed = l.x.engine.lists.Get(now, l.key())
	if result == "" {
		return ""
	}
	return rawjson.Rewrite(result, rawjson.Path{"ttlMs"}, func(raw string) string { // the client counts it from now
		return strconv.FormatFloat(max(gjson.Parse(raw).Num-float64(age.Milliseconds()), 0), 'f', -1, 64)
	})
}

// keep keeps the list that the server has sent, as it sent it.
func (l toolList) keep(now time.Time, m *mcp.Reply) {
	x := l.x
	if !l.isKept() || x.outcome.Decision == observe.Cached || !m.IsToolList() {
		return
	}
	if m.Ambiguous != nil || rawjson.Check(m.Raw, mcp.ReplyDepth) != nil {
		return
	}
	c := &x.request.Policy.Catalog
	asked := min(rawjson.Member(m.Result, "ttlMs").Num, float64(c.AtMost.Milliseconds()))
	lifetime := max(c.Every, time.Duration(max(asked, 0))*time.Millisecond)
	x.engine.lists.Put(l.key(), x.listed, m.Result.Raw, now, lifetime)
}

// callerSeparator follows the policy's name in a sync that is for one caller. No name holds it.
const callerSeparator = "\x00"

// changed drops the caller's copies at every replica, when the server says that its tools have changed.
func (l toolList) changed(now time.Time) {
	e, p := l.x.engine, l.x.request.Policy
	if p.Catalog.Every == 0 {
		return
	}
	caller := l.x.shares.caller()
	e.lists.DropCaller(p.Name, caller)
	if e.Fleet == nil {
		return
	}
	err := e.Fleet.Sync(p.Name + callerSeparator + string(caller[:]))
	if err != nil {
		e.Observer.StoreFailed(now, err)
	}
}
