package service

import (
	"context"
	"slices"
	"time"

	"mcplimit/policy"
	"mcplimit/policy/rule"
	"mcplimit/store"
	"mcplimit/store/valkey"
)

const forgetfulStore = "the store has neither an append-only file nor a replica, so after its restart " +
	"idempotency keys run again and balances are lost; set appendonly yes"

// needsDurableStore reports whether a policy keeps anything whose loss costs more than one allowance.
func needsDurableStore(p *policy.Policy) bool {
	for _, r := range p.Rules {
		for _, l := range r.Limits() {
			if !l.Shadow && (l.Has(rule.KeepsAnswer) || l.Window.Period == store.Lifetime) {
				return true
			}
		}
	}
	return false
}

// storeWarning returns what an operator must know of the store under the present policies, or "".
func (s *Service) storeWarning() string {
	shared, isShared := s.Engine.Store.(*valkey.Store)
	if !isShared || !shared.Volatile() {
		return ""
	}
	if !slices.ContainsFunc(append(s.Policies.Inline(), s.Policies.Loaded()...), needsDurableStore) {
		return ""
	}
	return forgetfulStore
}

// watchStore logs the store's warning at the start, and whenever a reload or the store itself brings it back.
func (s *Service) watchStore(ctx context.Context) {
	var last string
	look := func() {
		warning := s.storeWarning()
		if warning != "" && warning != last {
			s.Log.Warn(warning, "store", s.config.StoreName())
		}
		last = warning
	}
	look()
	store.Every(ctx, time.Second, look)
}
