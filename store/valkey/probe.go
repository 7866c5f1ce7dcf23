package valkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"mcplimit/internal/rescue"
)

func (s *Store) probeAll(ctx context.Context, primaries []primary) error {
	errs := make([]error, len(primaries))
	var probes sync.WaitGroup
	for i, p := range primaries {
		probes.Go(func() {
			defer rescue.Recover()
			errs[i] = errors.New("the probe failed with an internal error") // unless it returns
			errs[i] = s.probe(ctx, p)
		})
	}
	probes.Wait()
	return errors.Join(errs...)
}

// probe tests a primary, and puts its batcher into use or takes it out.
func (s *Store) probe(ctx context.Context, p primary) error {
	wasDown := p.batcher.down.Load()
	timeout := s.options.Timeout
	if wasDown {
		timeout /= 2 // A server that only just answers in time would go in and out of use.
	} else if p.batcher.lastProbe().replicas > 0 {
		timeout += s.confirmWithin() // The probe may be behind a WAIT.
	}
	err := s.ask(ctx, p, timeout)
	if err == nil && wasDown {
		err = s.restore(p.batcher)
	}
	if err != nil {
		p.batcher.fail(err)
	} else if wasDown {
		p.batcher.down.Store(false)
	}
	return err
}

// ask runs the script's probe at a primary, ahead of the ops that wait for it, and records what it finds.
func (s *Store) ask(ctx context.Context, p primary, timeout time.Duration) error {
	state := &primaryState{asked: time.Now()}
	var r result
	err := patiently(ctx, timeout, func(ctx context.Context) error {
		r = p.batcher.exchange(ctx, &batch{ops: []routed{{op: op{verb: probe, keys: []string{p.key}}}}})[0]
		return r.err
	})
	if err != nil {
		return err
	}
	if command := r.reply.text(); command != "" {
		return fmt.Errorf("%w: its user may not run %s on the keys and channels mcplimit:*", errSetUp, command)
	}
	state.history = r.reply.text()
	state.replicas = int(r.reply.number())
	state.online = int(r.reply.number())
	state.written = r.reply.number()
	state.replicated = r.reply.number()
	state.appendOnly = r.reply.flag()
	p.batcher.takeProbe(state)
	return nil
}

// restore tells a primary that is back what it has missed, before any new call can ask it:
// the slots of the calls that are running, and all that was spent or settled meanwhile.
func (s *Store) restore(back *batcher) error {
	if s.options.Simulated {
		return nil
	}
	if _, err := s.renew(time.Time{}, func(to *batcher, _ uint16) bool { return to == back }); err != nil {
		return err
	}
	return s.catchUp(func(to *batcher) bool { return to == back })
}

// Volatile reports whether some primary has neither an append-only file nor a replica.
// When such a server restarts, it has lost the latest idempotency records or all of them.
func (s *Store) Volatile() bool {
	return slices.ContainsFunc(s.link.Load().primaries, func(p primary) bool {
		state := p.batcher.lastProbe()
		return state.history != "" && !state.appendOnly && state.replicas == 0
	})
}

// warnOfEviction logs each node that would drop counts when it is full.
func (s *Store) warnOfEviction(ctx context.Context) {
	const warning = "when the store is full it will drop counts and idempotency records; " +
		"set its maxmemory-policy to noeviction"
	ctx, cancel := context.WithTimeout(ctx, s.connectWithin())
	defer cancel()
	for addr, node := range s.link.Load().client.Nodes() {
		info, _ := node.Do(ctx, node.B().Info().Section("memory").Build()).ToString() // The user may lack the right.
		_, rest, _ := strings.Cut(info, "maxmemory_policy:")
		setting, _, _ := strings.Cut(rest, "\r")
		if setting != "" && setting != "noeviction" {
			s.options.Log.Warn(warning, "server", addr, "maxmemory-policy", setting)
		}
	}
}
