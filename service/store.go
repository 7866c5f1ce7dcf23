package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/engine/upstream"
	"mcplimit/store/embedded"
	"mcplimit/store/notebook"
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
	e.Store, e.Meter, e.Blocks.Store, s.outbox = s.local, s.local, s.local, s.local
	e.Blocks.Added = e.CancelBlocked
	e.Sender = &upstream.Sender{Report: s.reportSent}
	if c.Shared.Server == nil {
		return s.openNotebook()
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
		e.Store, e.Fleet, e.Meter, e.Blocks.Store, s.outbox = shared, shared, shared, shared, shared
	}
	return err
}

// openNotebook takes back what the last process knew of calls, where no shared store keeps that.
func (s *Service) openNotebook() error {
	dir, e := s.config.Store.Dir, s.Engine
	if dir == "" {
		return nil
	}
	s.notebook = notebook.New(dir, e.StoreFailed)
	e.Notebook = s.notebook
	if err := s.notebook.Open(time.Now(), e.Running().Restore); err != nil {
		return errors.Join(err, s.local.Close())
	}
	return nil
}

// loadBlocks reads the blocks before the first call. If the store cannot be reached, they follow when it can.
func (s *Service) loadBlocks(ctx context.Context) error {
	err := s.Engine.Blocks.Refresh(ctx, time.Now())
	if errors.Is(err, blocks.ErrUnreadable) {
		return err
	}
	return nil
}
