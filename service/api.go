package service

import (
	"maps"
	"net/http"

	"mcplimit/service/admin"
	"mcplimit/service/reports"
	"mcplimit/service/usage"
)

// api returns the routes of the admin API by pattern, but for sync. They trust whoever reaches them.
func (s *Service) api() map[string]http.Handler {
	e := s.Engine
	callers := &usage.Server{
		Policies: s.Policies, Store: e.Store, Blocks: &e.Blocks, Calls: e.Running(), Observer: e.Observer, Log: s.Log,
	}
	routes := callers.Routes()
	maps.Copy(routes, (&reports.Server{Policies: s.Policies, Meter: e.Meter}).Routes())
	routes["GET /openapi.yaml"] = http.HandlerFunc(admin.ServeOpenAPI)
	return routes
}
