package rule

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
)

// Budget is a result limit as it applies to one call.
type Budget struct {
	*Limit
	*fit.Method
	Bytes  int
	Cursor fit.Cursor
}

// CursorArgument returns, as JSON, the cursor that the budget's call had; "" if none.
func (b *Budget) CursorArgument() string {
	if b.Cursor.Continues() {
		return rawjson.Quote(b.Cursor.String())
	}
	return b.Cursor.Server()
}

// Budget returns the limit as it applies to a call with this number and this
// CursorArgument. ok is false if l is nil, or no result limit.
func (l *Limit) Budget(bytes int, cursor string) (budget Budget, ok bool) {
	if l == nil {
		return budget, false
	}
	b, ok := l.behaviour.(budgeter)
	if !ok {
		return budget, false
	}
	if budget = (Budget{Limit: l, Method: b.method(), Bytes: bytes}); budget.Fragments != nil {
		budget.Cursor, _ = fit.ParseCursor(gjson.Parse(cursor)) // it was valid when the call was made
	}
	return budget, true
}

// Ceiling returns the largest budget that the limit gives, as one that only
// passes or refuses. ok is false for other kinds, and for a limit that is lifted.
func (l *Limit) Ceiling() (ceiling Budget, ok bool) {
	most := l.Largest()
	if ceiling, ok = l.Budget(int(most), ""); !ok || most == Unlimited || l.Shadow {
		return Budget{}, false
	}
	ceiling.Method = &fit.Method{PerCopy: ceiling.PerCopy}
	return ceiling, true
}

// Enforce returns the message, with its result at the given path brought within
// the budget, or else the refusal.
func (b *Budget) Enforce(message string, at rawjson.Path) (string, *refusal.Facts) {
	outcome := b.Fit(message, at, b.Bytes, b.Cursor)
	switch outcome.Verdict {
	case fit.Fits:
		return outcome.Message, nil
	case fit.ValueChanged:
		return "", b.badCursor(cursorStale)
	case fit.PageTooLarge:
		return "", b.pageTooLarge(b.Size(message, at), outcome.Items)
	default:
		return "", b.TooLarge(b.Size(message, at), true)
	}
}

// pageTooLarge returns the refusal of a page of which this many items would fit.
func (b *Budget) pageTooLarge(size, items int) *refusal.Facts {
	f := b.TooLarge(size, true)
	f.Argument = b.Page.Argument
	f.Message = fmt.Sprintf("This page is too large for the limit %q (%s). Call again with %s %d or lower.", b.Rule, plural(int64(b.Bytes), "byte"), f.Argument, items)
	if items == 0 {
		f.Message = fmt.Sprintf("This page is too large even with no results, for the limit %q (%s). Narrow the request.", b.Rule, plural(int64(b.Bytes), "byte"))
	}
	return f
}

// TooLarge returns the refusal of a result of this size or, unless exact, more.
func (b *Budget) TooLarge(size int, exact bool) *refusal.Facts {
	words := plural(int64(size), "byte")
	if !exact {
		words = "at least " + words
	}
	f := b.refuse(http.StatusRequestEntityTooLarge, int64(b.Bytes),
		"The call ran, but its result is %s, more than the limit %q allows (%s). Ask for less, with a narrower request or a smaller page.",
		words, b.Rule, plural(int64(b.Bytes), "byte"))
	f.Size = int64(size)
	return f
}

// Why a cursor is refused.
const (
	cursorInvalid = "This cursor is not valid."
	cursorStale   = "The value changed since its last part was read, so the parts would not join."
)

// badCursor uses the built-in shape: the rule's own is written for a result that is too large.
func (b *Budget) badCursor(cause string) *refusal.Facts {
	f := b.refuse(http.StatusConflict, int64(b.Bytes), "%s Start again without %s.", cause, b.Fragments.Argument)
	f.Shape, f.Argument = nil, b.Fragments.Argument.String()
	return f
}
