package usage

import (
	"log/slog"
	"net/http"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/engine/calls"
	"mcplimit/engine/observe"
	"mcplimit/policy"
	"mcplimit/service/admin"
	"mcplimit/store"
)

// The admin port's paths. A caller is always named in the body of a POST, which keeps tokens out of URLs.
// ../admin/openapi.yaml describes them.
const (
	UsagePath   = "/usage"
	ResetPath   = "/reset"
	GrantPath   = "/grant"
	ChargePath  = "/charge"
	BlockPath   = "/block"
	UnblockPath = "/unblock"
	BlocksPath  = "/blocks"
)

// Server answers for one filter.
type Server struct {
	Policies *policy.Set
	Store    store.Store
	Blocks   *blocks.List
	// Calls may be nil.
	Calls    *calls.Registry
	Observer observe.Observer
	Log      *slog.Logger
}

// Routes returns the handlers by pattern. They trust whoever reaches them.
func (s *Server) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"POST " + UsagePath:   admin.Taking(func(_ *http.Request, q *Query) (*Report, error) { return s.Usage(q) }),
		"POST " + ResetPath:   admin.Taking(s.reset),
		"POST " + GrantPath:   admin.Taking(s.grant),
		"POST " + ChargePath:  admin.Taking(s.charge),
		"POST " + BlockPath:   admin.Taking(s.block),
		"POST " + UnblockPath: admin.Taking(s.unblock),
		"GET " + BlocksPath: admin.Answering(func(*http.Request) (*BlockReport, error) {
			return &BlockReport{s.Blocks.All(time.Now())}, nil
		}),
	}
}
