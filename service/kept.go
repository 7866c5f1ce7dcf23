package service

import (
	"cmp"
	"context"
	"time"

	"mcplimit/engine/kept"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

// sweepKeptEvery is how long the memory of a kept result may outlast it.
const sweepKeptEvery = 10 * time.Second

// keepResults gives the engine its place for kept results: the shared store, or else this process's memory.
func (s *Service) keepResults(ctx context.Context) {
	keeper, shared := s.Engine.Store.(store.Keeper)
	if !shared {
		own := &embedded.Keeper{}
		s.background.Go(func() { store.Every(ctx, sweepKeptEvery, func() { own.Sweep(time.Now()) }) })
		keeper = own
	}
	s.Engine.Kept = kept.Shelf{Store: keeper, Room: cmp.Or(s.config.MaxKept, store.DefaultMaxKept)}
}
