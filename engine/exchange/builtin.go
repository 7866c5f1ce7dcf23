package exchange

import (
	"errors"
	"fmt"
	"net/http"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// The refusals that no rule asks for. Their names have parentheses, which a
// rule's cannot, and those of built-in limits hold the limit's flag. It is
// followed by -share if only the caller's own share of the limit is used up.

// JSON-RPC error codes that the specifications fix.
const (
	codeParseError     = -32700
	codeInvalidRequest = -32600
	codeHeaderMismatch = -32020
)

// statusCancelled is the status that proxies log when a client gives up.
const statusCancelled = 499

func builtIn(name string, status int, format string, args ...any) *refusal.Facts {
	return &refusal.Facts{Rule: "(" + name + ")", Kind: name, Status: status, Message: fmt.Sprintf(format, args...)}
}

func asHTTP(f *refusal.Facts) *refusal.Facts {
	f.Shape = &refusal.Shape{Form: refusal.HTTP}
	return f
}

func malformed(err error) *refusal.Facts {
	f := asHTTP(builtIn("malformed", http.StatusBadRequest, "This request cannot be accepted: %v.", err))
	switch {
	case errors.Is(err, rawjson.ErrSyntax):
		f.Code = codeParseError
	case errors.Is(err, mcp.ErrHeaderMismatch):
		f.Code = codeHeaderMismatch
	default:
		f.Code = codeInvalidRequest
	}
	return f
}

func bodyTooLarge(limit, size int64) *refusal.Facts {
	f := asHTTP(builtIn("max-body", http.StatusRequestEntityTooLarge, "The request body is larger than the %d bytes that are accepted here. Send less in one request.", limit))
	f.Limit, f.Size = float64(limit), size
	return f
}

func proxyBufferFull() *refusal.Facts {
	return asHTTP(builtIn("proxy-buffer", http.StatusRequestEntityTooLarge, "The request body is larger than the proxy's buffer limit. Send less in one request."))
}

func resultTooLarge(limit, size int) *refusal.Facts {
	f := builtIn("max-result", http.StatusRequestEntityTooLarge, "The call ran, but its result is larger than the %d bytes that can be checked here. Ask for less.", limit)
	f.Limit, f.Size = float64(limit), int64(size)
	return f
}

const (
	noRoomForRequest = "The call was not made: too many large requests are under way at once."
	noRoomForResult  = "The call ran, but too many large results are being checked at once to hold this one."
)

func memoryFull(forAll bool, cause string) *refusal.Facts {
	name := "max-held-share"
	if forAll {
		name = "max-held"
	}
	return builtIn(name, http.StatusServiceUnavailable, "%s Try again shortly.", cause)
}

func unreadable(err error) *refusal.Facts {
	return builtIn("unreadable", http.StatusBadGateway, "The call ran, but the server's reply cannot be checked: %v.", err)
}

func storeFailed(err error) *refusal.Facts {
	if errors.Is(err, store.ErrFull) {
		return builtIn("max-records", http.StatusServiceUnavailable, "The call was not made: there is no room to record another idempotency key. Try again later.")
	}
	if errors.Is(err, store.ErrKeyUnread) {
		return builtIn("store", http.StatusServiceUnavailable,
			"This request was not sent to the server, because its idempotency key cannot be checked just now. "+
				"Nothing is known of any earlier call with this key, which may have run. Retry later with the same key.")
	}
	return builtIn("store", http.StatusServiceUnavailable, "The call was not made, because it could not be recorded. Try again later.")
}

func shareOfRecordsUsed() *refusal.Facts {
	return builtIn("max-records-share", http.StatusTooManyRequests, "The call was not made: your earlier answers leave no room to record another idempotency key. Try again when some have expired.")
}

func callCancelled() *refusal.Facts {
	return builtIn("cancelled", statusCancelled, "The call was cancelled.")
}

// Misconfigured returns the refusal of a request that cannot be judged as the
// proxy or the policies are set up.
func Misconfigured(cause string) *refusal.Facts {
	return asHTTP(builtIn("configuration", http.StatusInternalServerError, "mcplimit cannot enforce its limits on this request: %s.", cause))
}

// Failed returns the refusal of a request on which mcplimit itself has failed.
func Failed() *refusal.Facts {
	return asHTTP(builtIn("internal", http.StatusInternalServerError, "mcplimit failed on this request, and its log says why."))
}
