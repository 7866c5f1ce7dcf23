package service

import "mcplimit/policy"

// Follower keeps Envoy's configuration in step with the policies. Its methods are called one at a time.
type Follower interface {
	// Accept says why no configuration can be written for a policy, which is then not loaded.
	Accept(p *policy.Policy) error
	// Follow is called with the policies in force after each load, the first included.
	Follow(loaded []*policy.Policy) error
}

// newLoader returns the loader of the policy files. It holds back a policy that Envoy could not serve.
func (s *Service) newLoader() *policy.Loader {
	loader := &policy.Loader{
		Paths: s.config.Policies, Set: s.Policies, Log: s.Log, Loaded: s.metrics.Reloaded, Accept: s.Proxies.Accept,
	}
	if follower := s.config.Follower; follower != nil {
		loader.Accept, loader.Follow = follower.Accept, follower.Follow
	}
	return loader
}
