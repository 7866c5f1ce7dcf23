package service

import (
	"time"

	"mcplimit/policy"
)

// Follower keeps Envoy's configuration in step with the policies. Its methods are called one at a time.
type Follower interface {
	// Accept says why no configuration can be written for a policy, which is then not loaded.
	Accept(p *policy.Policy) error
	// Follow gives Envoy the configuration for a policy that is in force, and returns what that provides.
	Follow(p *policy.Policy) (provides string, err error)
}

// newLoader returns the loader of the policy files. It holds back a policy that Envoy could not serve.
func (s *Service) newLoader() *policy.Loader {
	loader := &policy.Loader{
		Paths: s.config.Policies, Set: s.Policies, Log: s.Log, Loaded: s.metrics.Reloaded, Accept: s.Proxies.Accept,
	}
	loader.HasGrants = func(scope string) (bool, error) { return s.Engine.Store.HasGrants(time.Now(), scope) }
	if follower := s.config.Follower; follower != nil {
		loader.Accept, loader.Follow = follower.Accept, s.follow
	}
	return loader
}

func (s *Service) refresh() []*policy.Policy {
	s.loader.Refresh()
	return s.Policies.Loaded()
}

func (s *Service) follow(p *policy.Policy) error {
	provides, err := s.config.Follower.Follow(p)
	if err != nil {
		return err
	}
	// The configuration thus has a policy to keep once it is replaced, even if it has had no request by then.
	_, err = s.Proxies.Lookup(provides).Serve(p)
	return err
}
