package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/store/embedded"
	"mcplimit/store/valkey"
)

// Shared says how to reach a store that replicas share.
type Shared struct {
	// Server is nil if the embedded store is used.
	Server  *valkey.Server
	Timeout time.Duration
}

// StoreName says where the counts are kept, without any password.
func (c *Config) StoreName() string {
	if c.Shared.Server != nil {
		return c.Shared.Server.String()
	}
	return cmp.Or(c.Store.Dir, "memory")
}

// openStore gives the engine its store. Beside a shared one, the embedded store keeps this replica's own counts.
func (s *Service) openStore(ctx context.Context) (err error) {
	c, e := &s.config, s.Engine
	if s.local, err = embedded.Open(c.Store); err != nil {
		return err
	}
	e.Store, e.Blocks.Store, s.outbox = s.local, s.local, s.local
	if c.Shared.Server == nil {
		return nil
	}
	shared, err := valkey.Open(ctx, c.Shared.Server, valkey.Options{
		Timeout: c.Shared.Timeout, Standby: s.local, Listener: e, Log: s.Log, Failed: e.StoreFailed, Timed: s.metrics.StoreCall,
		Reachable: func(up bool) {
			if up {
				s.metrics.StoreUp.Set(1)
			} else {
				s.metrics.StoreUp.Set(0)
			}
		},
	})
	if err == nil {
		e.Store, e.Fleet, e.Blocks.Store, s.outbox = shared, shared, shared, shared
	}
	return err
}

// loadBlocks reads the blocks before the first call. If the store cannot be reached, they follow when it can.
func (s *Service) loadBlocks(ctx context.Context) error {
	err := s.Engine.Blocks.Refresh(ctx, time.Now())
	if errors.Is(err, blocks.ErrUnreadable) {
		return err
	}
	return nil
}
