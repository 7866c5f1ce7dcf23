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

	"mcplimit/internal/rescue"
	"mcplimit/store"
)

// DefaultTimeout is the default of Options.Timeout.
const DefaultTimeout = 200 * time.Millisecond

// Options configure a Store. All but Timeout and Simulated must be set.
type Options struct {
	// Timeout is how long the server has for a round trip. Time in which this process is starved does not count.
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
	// sharded is set once a server that is no Cluster has refused keys of several hash tags in one script call.
	sharded atomic.Bool
	leases  leases
	retries retryQueue
	backlog backlog
	usage   usageQueue
	// told holds, by ticket, a channel to close when another replica has acted on a message of Tell.
	told sync.Map

	blocksChanged chan struct{}

	faults chan error
	closed chan struct{}
	stop   context.CancelFunc
	// stopListening ends the subscription of the current client.
	stopListening context.CancelFunc
	// upkeep counts the loops, which may replace the client, and work the goroutines that end with a client.
	upkeep, work sync.WaitGroup
}

// Open connects, and keeps connected until Close. It fails only if the server
// turns us away: one that cannot be reached is an outage like any other.
func Open(ctx context.Context, server *Server, o Options) (*Store, error) {
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	s := &Store{
		server: server, options: o, replica: string(id[:]),
		leases:  leases{calls: map[uint64]*holding{}, queues: map[string]queue{}},
		retries: retryQueue{bulk: make(chan struct{}, 1), updates: map[*update]uint16{}},
		backlog: backlog{sums: map[portion]int64{}},
		faults:  make(chan error, 1), closed: make(chan struct{}), blocksChanged: make(chan struct{}, 1),
	}
	s.link.Store(&link{})
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	err := s.check(ctx, func(error) {})
	if errors.Is(err, errSetUp) {
		return nil, errors.Join(fmt.Errorf("%s: %w", server, err), s.Close())
	}
	s.report(ctx, err)
	s.upkeep.Go(func() { rescue.Restart(ctx, func() { s.watch(ctx, err == nil) }) })
	s.upkeep.Go(func() { rescue.Restart(ctx, func() { s.keepUsage(ctx) }) })
	if !o.Simulated {
		s.upkeep.Go(func() { rescue.Restart(ctx, func() { s.keepLeases(ctx) }) })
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
		// If a slot is still moving, a call will have found that again within this time.
		if m := s.moving.Load(); err == nil && m != nil && time.Since(m.until) < checkEvery+s.options.Timeout {
			err = errNotRun
		}
		_ = s.catchUp(inUse) // A failure takes the batcher out of use, which the next round reports.
		found(err)
	}
}

// report tells the operator that the store has gone, with the cause, or that it is back.
func (s *Store) report(ctx context.Context, err error) {
	s.options.Reachable(err == nil)
	if err != nil {
		const message = "the store cannot be reached; on_store_error applies until it can"
		s.options.Log.Error(message, "store", s.server.String(), "error", err.Error())
		return
	}
	s.options.Log.Info("the store is connected", "store", s.server.String())
	s.warnOfEviction(ctx)
}

// serverTime returns the present on the server's clock, which in a test is the time that it gave.
func (s *Store) serverTime(given time.Time) time.Time {
	if s.options.Simulated {
		return given
	}
	return s.Time(time.Now())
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
	_ = s.catchUp(inUse) // There is no later time to try.
	close(s.closed)
	s.retire(s.link.Load().client)
	s.work.Wait()
	return s.options.Standby.Close()
}
