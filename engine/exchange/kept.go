package exchange

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/calls"
	"mcplimit/engine/fairshare"
	"mcplimit/engine/kept"
	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// This file keeps what is cut from a result, and answers the calls that read on in it.

// mostKeptArguments bounds the arguments that are kept with a result, for the rules on access to read again.
const mostKeptArguments = 16 << 10

// quickToRead is the size up to which reading a whole kept result costs about what one part does.
const quickToRead = 1 << 20

// errBusy says that there is no turn or no memory just now to read a whole kept result.
var errBusy = errors.New("too many kept results are being read")

// keeper fits and keeps one result, which need not be that of the exchange's own call.
type keeper struct {
	x     *Exchange
	now   time.Time
	rules *calls.Rules
}

// more returns the place for what auto cuts off, or nil if the caller could not read on.
func (k keeper) more(limits []fit.Limit) *fit.More {
	tool := k.x.request.Offers(policy.ReadMore)
	if tool == nil {
		return nil
	}
	ticket := kept.NewTicket()
	return &fit.More{
		Tool: tool.Name, Cursor: ticket.Cursor(fit.Position{}),
		Keep: func(sections []fit.Section) bool {
			return k.keep(ticket, kept.Header{Limits: limits, Sections: sections})
		},
	}
}

// firstFragment fits the result of a tool that must not be called again. If there are more parts, it is kept whole.
func (k keeper) firstFragment(b *rule.Budget, q fit.Request) (string, *refusal.Facts) {
	if k.x.request.Policy.More.Keep > 0 {
		ticket, keeping := kept.NewTicket(), q
		keeping.Cursor = q.Cursor.Keeping(ticket.Cursor(fit.Position{}))
		outcome, f := b.Enforce(keeping)
		if !outcome.Fragment {
			return outcome.Message, f
		}
		result := rawjson.First(q.Message, q.At).Raw
		if k.keep(ticket, kept.Header{Sections: []fit.Section{{Text: result, Bytes: len(result)}}}) {
			return outcome.Message, nil
		}
	}
	outcome, f := b.Enforce(q)
	return outcome.Message, f
}

// keep completes a header with whose result it is, and reports whether the store has taken it.
func (k keeper) keep(ticket kept.Ticket, h kept.Header) bool {
	x, call := k.x, &k.x.request.Request
	switch {
	case k.rules == &x.rules && call.Method != mcp.TasksResult:
		h.Method, h.Name = call.Method, call.Name
		if len(call.Arguments.Raw) <= mostKeptArguments {
			h.Arguments = rawjson.Compact(call.Arguments.Raw) + " " // Even none are known.
		}
	case k.rules.ToolResult:
		h.Method, h.Name = mcp.ToolsCall, k.rules.Tool
	default:
		h.Method = "resources/read"
	}
	if tab := k.rules.Tab.Paid(); tab.Has(rule.CountsDelivered) {
		h.Tab, _ = json.Marshal(x.request.Policy.StoreTab(tab)) // It has only strings and numbers.
	}
	holder, named := x.request.Holder()
	h.Holder = []byte(holder)
	// Callers whom no rule tells apart get a share each all the same.
	owner := x.shares.caller()
	if named && !x.shares.named {
		owner = identity.Sum(holder)
	}
	ok, err := x.engine.Kept.Keep(k.now, ticket, h, owner, x.request.Policy.More.Keep)
	if err != nil {
		x.engine.Observer.StoreFailed(k.now, err)
	} else if !ok {
		x.engine.warn(k.now, "the rest of a result is not kept: the caller's share of --max-kept, or the store, is full",
			slog.String("policy", x.request.Policy.Name), slog.String("tool", rawjson.Clip(k.rules.Tool)))
	}
	return ok
}

// openKept returns the kept result that a cursor leads into, if it is this caller's.
func (x *Exchange) openKept(now time.Time, cursor string) (*kept.Result, kept.Ticket, fit.Position, error) {
	ticket, at, ok := kept.ParseCursor(cursor)
	if !ok {
		return nil, ticket, at, kept.ErrGone
	}
	holder, _ := x.request.Holder()
	result, err := x.engine.Kept.Open(now, ticket, holder)
	return result, ticket, at, err
}

// readMore answers the tool that reads on in a kept result.
func (x *Exchange) readMore(now time.Time) (string, *refusal.Facts) {
	q := &x.request
	find := q.Argument(rawjson.Path{"find"})
	if find.Type == gjson.JSON || len(find.String()) > 4*fit.MaxFind {
		return "", keptRefusal(http.StatusBadRequest,
			fmt.Sprintf("find must be a text of at most %d characters.", fit.MaxFind))
	}
	result, ticket, at, err := x.openKept(now, q.Argument(rawjson.Path{"cursor"}).Str)
	if err == nil && result.Limits == nil { // It is kept for its fragments.
		err = kept.ErrGone
	}
	if err != nil {
		return "", x.unread(now, err)
	}
	f := x.admitPart(now, &result.Header)
	if f != nil {
		return "", f
	}
	reader := fit.Reader{
		Sections: result.Sections, Read: result.Read, Limits: result.Limits,
		Tool: q.OwnTool.Name, Cursor: ticket.Cursor, Wrap: x.responseWith,
	}
	var message string
	if find.String() == "" {
		message, err = reader.Part(at)
	} else {
		err = x.readWhole(result, func() (err error) {
			message, err = reader.Find(find.String(), at)
			return err
		})
	}
	if err != nil {
		return "", x.unread(now, err)
	}
	return rawjson.First(message, rawjson.Path{"result"}).Raw, nil
}

// readWhole runs work that has all of a kept result in memory. A small request can ask for that,
// so for a large result it waits for its caller's turn, and counts towards their share of the memory.
func (x *Exchange) readWhole(result *kept.Result, work func() error) error {
	const copies = 2 // The text, and the same in one letter case or as the store has sent it.
	if result.Bytes() <= quickToRead {
		return work()
	}
	e, caller, err := x.engine, x.shares.caller(), errBusy
	e.Kept.Readers.Do(caller, func() {
		var held fairshare.Hold
		defer held.Free()
		size := min(copies*int64(result.Bytes()), e.Limits.MaxHeld)
		if e.memory.results.Hold(&held, caller, size, e.Limits.MaxHeld) == nil {
			err = work()
		}
	})
	return err
}

// admitPart holds a part to the rules on access of the call that had the result, and to its allowances.
func (x *Exchange) admitPart(now time.Time, h *kept.Header) *refusal.Facts {
	call := x.request.Request
	call.Method, call.Name, call.Arguments = h.Method, h.Name, rawjson.Parse(h.Arguments)
	for _, f := range x.request.Guard(call, h.Arguments != "") {
		if !f.Shadow {
			return f
		}
		x.outcome.note(now, f)
	}
	var stored policy.StoredTab
	if json.Unmarshal(h.Tab, &stored) != nil { // The call had none.
		return nil
	}
	return x.takeOverTab(now, x.request.Policy.RestoreTab(&stored))
}

// unread returns the refusal for an error in reading a kept result. A cursor
// that is forged, cut, expired or another caller's gets the same sentence.
func (x *Exchange) unread(now time.Time, err error) *refusal.Facts {
	switch {
	case errors.Is(err, kept.ErrGone) || errors.Is(err, fit.ErrPosition):
		return keptRefusal(http.StatusNotFound,
			"This cursor is not valid or has expired, so call the tool again to get a new one.")
	case errors.Is(err, errBusy):
		return keptRefusal(http.StatusTooManyRequests,
			"Too many large results are being read at once. Try this cursor again soon, one call at a time.")
	case errors.Is(err, fit.ErrNoRoom):
		return keptRefusal(http.StatusRequestEntityTooLarge,
			"The size limit leaves no room for this part. Ask the tool for less.")
	}
	x.engine.Observer.StoreFailed(now, err)
	return keptRefusal(http.StatusServiceUnavailable,
		"The rest of the result cannot be fetched just now. Try this cursor again soon.")
}

func keptRefusal(status int, message string) *refusal.Facts {
	return &refusal.Facts{Rule: "(more)", Kind: "more", Status: status, Message: message}
}

// keptFragments returns the budget under which the call asks for a fragment of a kept result, or nil.
func (x *Exchange) keptFragments() *rule.Budget {
	i := slices.IndexFunc(x.plan.Budgets, func(b rule.Budget) bool {
		_, isKept := b.Cursor.Kept()
		return isKept && b.Cursor.Continues()
	})
	if i < 0 {
		return nil
	}
	return &x.plan.Budgets[i]
}

// answerFragment answers with the kept result, of which the budget then sends the next fragment.
func (x *Exchange) answerFragment(now time.Time, b *rule.Budget) Step {
	cursor, _ := b.Cursor.Kept()
	result, _, _, err := x.openKept(now, cursor)
	if err == nil && (result.Limits != nil || result.Name != x.request.Request.Name) {
		err = kept.ErrGone
	}
	var answer Step
	if err == nil {
		err = x.readWhole(result, func() error {
			whole, err := result.Read(0, 0, result.Sections[0].Bytes)
			if err == nil {
				answer = x.answerWith(now, whole)
			}
			return err
		})
	}
	switch {
	case errors.Is(err, kept.ErrGone):
		return x.refuse(now, b.BadCursor(rule.CursorInvalid))
	case err != nil:
		return x.refuse(now, x.unread(now, err))
	}
	return answer
}

// fitsSlowly reports whether a result of this size may have to be tokenized or kept.
func (x *Exchange) fitsSlowly(size int) bool {
	if x.request.Policy.FitsSlowly && carriesOthers(x.request.Request.Method) {
		return true
	}
	const quickToTokenize = 4 << 10
	if size > quickToTokenize && x.rules.Tab.CountsTokens() {
		return true
	}
	return slices.ContainsFunc(x.plan.Budgets, func(b rule.Budget) bool { return b.Concerns(size) && b.FitsSlowly() })
}
