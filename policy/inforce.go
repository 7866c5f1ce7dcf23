package policy

// Loaded returns the policies from files, by name. The slice is shared: do not modify it.
func (s *Set) Loaded() []*Policy { return *s.loaded.Load() }

// Inline returns the valid policies from the proxy that are kept compiled, in no order.
func (s *Set) Inline() (policies []*Policy) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, read := range s.inline {
		if c := read(); c.policy != nil {
			policies = append(policies, c.policy)
		}
	}
	return policies
}
