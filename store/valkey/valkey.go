// Package valkey is the store that replicas share, on Valkey or Redis 7 and
// later. All its arithmetic is in one Lua script, and runs on the server's clock.
package valkey

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/store"
)

// DefaultTimeout is the default of Options.Timeout.
const DefaultTimeout = 200 * time.Millisecond

// Options configure a Store. All but Timeout and Simulated must be set.
type Options struct {
	// Timeout is the longest that a call waits for the server.
	Timeout time.Duration
	// Standby keeps this replica's own counts, for admissions that may use them.
	Standby  store.Store
	Listener store.Listener
	Log      *slog.Logger
	// Failed is told of an error that Standby made up for, Timed of each round
	// trip, and Reachable of whether every primary answers.
	Failed    func(error)
	Timed     func(time.Duration)
	Reachable func(bool)
	// Simulated makes the server take the time that Admit and Settle are given, for tests.
	Simulated bool
}

// Store implements store.Store and store.Fleet.
type Store struct {
	server  *Server
	options Options
	// replica is eight bytes that tell this process from all others.
	replica string
	tickets atomic.Uint64
	link    atomic.Pointer[link]
	moving  atomic.Pointer[movingSlot]
	leases  leases
	debts   debts
	cancels sync.Map // by ticket, the func to call when a message about a call has been acted on

	faults chan error
	closed chan struct{}
	stop   context.CancelFunc
	// stopListening ends the subscription of the current client.
	stopListening context.CancelFunc
	upkeep        sync.WaitGroup // the loops, which may replace the client
	work          sync.WaitGroup // what ends with a client
}

// Open connects, and keeps connected until Close. It fails only if the server
// turns us away: one that cannot be reached is an outage like any other.
func Open(ctx context.Context, server *Server, o Options) (*Store, error) {
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	s := &Store{
		server: server, options: o, replica: string(id[:]),
		leases: leases{calls: map[uint64]*holding{}, lines: map[string]line{}}, debts: debts{bulk: make(chan struct{}, 1)},
		faults: make(chan error, 1), closed: make(chan struct{}),
	}
	s.link.Store(&link{})
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	err := s.check(ctx, func(error) {})
	if errors.Is(err, errSetUp) {
		return nil, errors.Join(fmt.Errorf("%s: %w", server, err), s.Close())
	}
	s.report(ctx, err)
	s.upkeep.Go(func() { s.watch(ctx, err == nil) })
	if !o.Simulated {
		s.upkeep.Go(func() { s.keepLeases(ctx) })
	}
	s.upkeep.Go(func() { store.Every(ctx, checkEvery, s.nudgeAll) })
	return s, nil
}

// lost tells watch of a fault.
func (s *Store) lost(cause error) {
	select {
	case s.faults <- cause:
	default:
	}
}

// watch checks the server until ctx ends, and at once after a fault.
func (s *Store) watch(ctx context.Context, up bool) {
	found := func(err error) {
		if (err == nil) != up && ctx.Err() == nil {
			up = !up
			s.report(ctx, err)
		}
	}
	for tick := time.Tick(checkEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case cause := <-s.faults:
			if s.link.Load().healthy() {
				continue
			}
			found(cause)
		}
		err := s.check(ctx, found)
		if m := s.moving.Load(); err == nil && m != nil && time.Since(m.until) < checkEvery+s.options.Timeout { // by then a call has tried again
			err = errNotRun
		}
		s.repay()
		found(err)
	}
}

func (s *Store) report(ctx context.Context, err error) {
	if s.options.Reachable(err == nil); err != nil {
		s.options.Log.Error("the store cannot be reached; on_store_error applies until it can", "store", s.server.String(), "error", err.Error())
		return
	}
	s.options.Log.Info("the store is connected", "store", s.server.String())
	s.warnOfEviction(ctx)
}

// shard returns what is added to the hash tag. Only a Cluster has a use for it.
func (s *Store) shard(shard store.Digest) store.Digest {
	if s.link.Load().owners == nil {
		return store.Digest{}
	}
	return shard
}

// ticket appends the 16 bytes that name a call throughout the fleet.
func (s *Store) ticket(w writer, n uint64) writer {
	return binary.LittleEndian.AppendUint64(append(w, s.replica...), n)
}

// Close implements store.Store, and closes Standby too.
func (s *Store) Close() error {
	s.stop()
	s.upkeep.Wait()
	s.repay()
	close(s.closed)
	s.retire(s.link.Load().client)
	s.work.Wait()
	return s.options.Standby.Close()
}
