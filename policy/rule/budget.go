package rule

import (
	"github.com/tidwall/gjson"

	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
)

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
	budget = Budget{Limit: l, Bytes: bytes}
	switch b := l.behaviour.(type) {
	case *result:
		budget.Method = &b.Method
	case fragmented:
		budget.Method = &b.Method
		budget.Cursor, _ = fit.ParseCursor(gjson.Parse(cursor)) // it was valid when the call was made
	}
	return budget, budget.Method != nil
}
