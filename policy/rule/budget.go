package rule

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
)

// Budget is a result limit as it applies to one call.
type Budget struct {
	*Limit
	*fit.Method
	// Bytes is the call's number, in bytes or tokens. A message of no more bytes is within the budget either way.
	Bytes  int
	Cursor fit.Cursor
}

// Bound returns the budget without its means of shrinking.
func (b *Budget) Bound() fit.Limit { return fit.Limit{Scale: b.Scale, Most: b.Bytes} }

// RoughBytes returns about how many bytes the budget holds, so that budgets in bytes and in tokens compare.
func (b *Budget) RoughBytes() int {
	if b.Measure == fit.Tokens {
		return b.Bytes * fit.UsualPerToken
	}
	return b.Bytes
}

// Concerns reports whether the budget may change or refuse a message of this size.
func (b *Budget) Concerns(size int) bool {
	return size > b.Bytes || b.Media > 0 && size > b.Media || b.Cursor.Continues()
}

// NeedsWhole reports whether a result that begins over the budget may yet be sent.
func (b *Budget) NeedsWhole() bool { return b.Flexible() || b.Media > 0 }

// What CursorArgument says of a call that had no cursor of ours, where that is not all there is to know.
const (
	keepsFragments = "kept"
	isNoTool       = "other"
)

// CursorArgument returns what Limit.Budget needs to know of the budget's call: mostly its cursor, as JSON.
func (b *Budget) CursorArgument() string {
	_, isKept := b.Cursor.Kept()
	switch own, ok := b.behaviour.(fragmented); {
	case b.Cursor.Continues():
		return rawjson.Quote(b.Cursor.String())
	case isKept:
		return keepsFragments
	case ok && b.Method == own.forOthers:
		return isNoTool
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
	forTools, forOthers := b.methods()
	budget = Budget{Limit: l, Method: forTools, Bytes: bytes}
	switch {
	case budget.Fragments == nil:
	case cursor == isNoTool:
		budget.Method = forOthers
	case cursor == keepsFragments:
		budget.Cursor = budget.Cursor.Keeping("")
	default:
		budget.Cursor, _ = fit.ParseCursor(gjson.Parse(cursor)) // It was valid when the call was made.
	}
	return budget, true
}

// Ceiling returns the largest budget that the limit gives, as one that only
// passes or refuses. ok is false for other kinds, and for a limit that is lifted.
func (l *Limit) Ceiling() (ceiling Budget, ok bool) {
	most := l.Largest()
	ceiling, ok = l.Budget(int(most), "")
	if !ok || most == Unlimited || l.Shadow {
		return Budget{}, false
	}
	ceiling.Method = &fit.Method{Scale: ceiling.Scale}
	return ceiling, true
}

// Enforce brings a result within the budget, or else returns the refusal. It fills in the request's number.
func (b *Budget) Enforce(q fit.Request) (fit.Outcome, *refusal.Facts) {
	q.Most = b.Bytes
	outcome := b.Fit(q)
	switch outcome.Verdict {
	case fit.Fits:
		return outcome, nil
	case fit.ValueChanged:
		return outcome, b.BadCursor(cursorStale)
	case fit.PageTooLarge:
		f := b.pageTooLarge(b.bytesOf(q.Message, q.At), outcome.Items)
		f.Largest = fit.Largest(q.Message, q.At)
		return outcome, f
	default:
		return outcome, b.Refuse(q.Message, q.At)
	}
}

// bytesOf returns the size that a refusal names. Tokens are not counted to the end, so it is always in bytes.
func (b *Budget) bytesOf(message string, at rawjson.Path) int {
	if b.Measure == fit.Tokens {
		return len(message)
	}
	return b.Size(message, at)
}

// Refuse returns the refusal of a result that is over the budget.
func (b *Budget) Refuse(message string, at rawjson.Path) *refusal.Facts {
	return b.explain(b.TooLarge(b.bytesOf(message, at), true), message, at)
}

// RefuseBeginning returns the refusal of a result whose beginning is over the budget already, or else nil.
// length is that of the whole message, or 0 if that is not known.
func (b *Budget) RefuseBeginning(beginning string, length int) *refusal.Facts {
	at := rawjson.Path{"result"}
	size, exact := b.Least(beginning, at, b.Bytes), b.Measure == fit.Message && length > 0
	if exact {
		size = length
	}
	if size <= b.Bytes {
		return nil
	}
	if b.Measure == fit.Tokens {
		size = len(beginning)
	}
	return b.explain(b.TooLarge(size, exact), beginning, at)
}

// explain adds to a refusal what is large in the result. If that is media, a smaller page would not help.
func (b *Budget) explain(f *refusal.Facts, message string, at rawjson.Path) *refusal.Facts {
	f.Largest = fit.Largest(message, at)
	mediaCount := b.Media == 0 && b.Measure != fit.Tokens
	if !mediaCount || len(f.Largest) == 0 || f.Largest[0].Path != fit.MediaPath {
		return f
	}
	var largest mcp.Medium
	for _, medium := range mcp.ReadLayout(message, at).Media() {
		if medium.Bytes > largest.Bytes && (b.Measure == fit.Message || medium.Kind == "blob") {
			largest = medium
		}
	}
	if largest.Kind != "" {
		f.Message = fmt.Sprintf("The call ran, but its result has %s, and so is more than the limit %q allows (%s). %s",
			fit.Describe(&largest), b.Rule, b.Spell(int64(b.Bytes)), fit.MediaAdvice)
	}
	return f
}

// pageTooLarge returns the refusal of a page of which this many items would fit.
func (b *Budget) pageTooLarge(size, items int) *refusal.Facts {
	f, most := b.TooLarge(size, true), b.Spell(int64(b.Bytes))
	f.Argument = b.Page.Argument
	f.Message = fmt.Sprintf("This page is too large for the limit %q (%s). Call again with %s %d or lower.",
		b.Rule, most, f.Argument, items)
	if items == 0 {
		f.Message = fmt.Sprintf(
			"This page is too large even with no results, for the limit %q (%s). Narrow the request.", b.Rule, most)
	}
	return f
}

// TooLarge returns the refusal of a result of this many bytes or, unless exact, more.
func (b *Budget) TooLarge(size int, exact bool) *refusal.Facts {
	words := plural(int64(size), "byte")
	if !exact {
		words = "at least " + words
	}
	f := b.refuse(http.StatusRequestEntityTooLarge, int64(b.Bytes),
		"The call ran, but its result is %s, more than the limit %q allows (%s). "+
			"Ask for less, with a narrower request or a smaller page.",
		words, b.Rule, b.Spell(int64(b.Bytes)))
	f.Size = int64(size)
	return f
}

// Why the cursor of a fragment is refused.
const (
	CursorInvalid = "This cursor is not valid."
	cursorStale   = "The value changed since its last part was read, so the parts would not join."
)

// BadCursor uses the built-in shape: the rule's own is written for a result that is too large.
func (b *Budget) BadCursor(cause string) *refusal.Facts {
	f := b.refuse(http.StatusConflict, int64(b.Bytes), "%s Start again without %s.", cause, b.Fragments.Argument)
	f.Shape, f.Argument = nil, b.Fragments.Argument.String()
	return f
}
