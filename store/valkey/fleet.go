package valkey

import (
	"context"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/internal/rescue"
	"mcplimit/store"
)

// Time implements store.Fleet.
func (s *Store) Time(now time.Time) time.Time {
	if first := s.link.Load().batcher(0); first != nil {
		return now.Add(time.Duration(first.lead.Load()) * time.Microsecond)
	}
	return now
}

// SetQueue implements store.Fleet.
func (s *Store) SetQueue(shard store.Digest, key store.Key, waiters []store.Waiter) {
	const size = 3 * 8
	name := keyName(s.shard(shard), key.Scope, "", key.ID)
	o := op{verb: setQueue, keys: []string{name}, args: make(writer, 0, 4+size*len(waiters)).size(size * len(waiters))}
	for _, w := range waiters {
		o.args = o.args.number(w.Arrival).number(w.Cost).number(w.Limit)
	}
	s.leases.mu.Lock()
	defer s.leases.mu.Unlock()
	if len(waiters) == 0 {
		delete(s.leases.queues, name)
	} else {
		s.leases.queues[name] = queue{key, o}
	}
	s.send(time.Time{}, o) // If this is lost, a renewal or the end of the lease puts that right.
}

// Enter implements store.Fleet.
func (s *Store) Enter(call store.Digest, hold bool, terms string) (store.Note, store.Entry, error) {
	ticket, keys := s.tickets.Add(1), []string{noteName(call)}
	o := op{verb: enter, keys: keys, args: s.ticket(make(writer, 0, 32+len(terms)), ticket).flag(hold).flag(true).text(terms)}
	reply, err := s.do(time.Time{}, o)
	note := store.Note{Taken: reply.flag(), Unanswered: reply.flag(), Terms: string(reply)}
	if !hold {
		return note, nil, err
	}
	// After an error too: the server may have it, or else learns of it at the next renewal.
	s.leases.hold(ticket, &holding{renewal: o})
	return note, func(terms string, unanswered bool) func() {
		s.leases.release(ticket)
		o := op{verb: leave, keys: keys, args: s.ticket(make(writer, 0, 32+len(terms)), ticket).flag(unanswered).text(terms)}
		wait := s.deliver(time.Time{}, s.track(o, false))
		return func() { _ = wait() } // If it fails, it is sent again.
	}, err
}

// Remember implements store.Fleet.
func (s *Store) Remember(call store.Digest, terms string, keep time.Duration) {
	s.send(time.Time{}, op{verb: remember, keys: []string{noteName(call)}, args: writer(nil).text(terms).duration(keep)})
}

// Recall implements store.Fleet.
func (s *Store) Recall(call store.Digest) (store.Note, error) {
	note, _, err := s.Enter(call, false, "")
	return note, err
}

// The messages on the channel begin with one of these, and then with the sender.
const (
	nudgeMessage = "n" // a counter's key
	tellMessage  = "t" // the sender's ticket, and a message for the Listener
	doneMessage  = "d" // the ticket of a message that has been acted on
	syncMessage  = "s" // a policy's name
)

// Tell implements store.Fleet.
func (s *Store) Tell(message string, within time.Duration) error {
	ticket, done := string(s.ticket(nil, s.tickets.Add(1))), make(chan struct{})
	s.told.Store(ticket, done)
	defer s.told.Delete(ticket)
	if err := s.publish(tellMessage, ticket+message); err != nil {
		return err
	}
	select {
	case <-done:
	case <-time.After(within): // The replica that it is for may be dead, and then its leases end.
	}
	return nil
}

// Sync implements store.Fleet.
func (s *Store) Sync(policy string) error { return s.publish(syncMessage, policy) }

func (s *Store) publish(kind, body string) error {
	k := s.link.Load()
	c := k.client
	if c == nil {
		return store.ErrDown
	}
	within := s.connectWithin()
	if !k.healthy() { // A request may be waiting for this, and an outage must not hold it up for long.
		within = leastConnectTime
	}
	return patiently(context.Background(), within, func(ctx context.Context) error {
		return s.server.discreet(c.Do(ctx, c.B().Publish().Channel(prefix).Message(kind+s.replica+body).Build()).Error())
	})
}

// listen hears the other replicas until ctx ends.
func (s *Store) listen(ctx context.Context, c client.Client) {
	for {
		_ = c.Receive(ctx, c.B().Subscribe().Channel(prefix).Build(), s.hear) // a probe finds the fault too
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkEvery / 5):
		}
	}
}

// hear must not wait for the server, whose replies come by the same connection.
func (s *Store) hear(m client.PubSubMessage) {
	const digest = len(store.Digest{})
	body := reader(m.Message)
	kind, sender := body.take(1), body.take(len(s.replica))
	switch {
	case sender == s.replica:
	case kind == nudgeMessage:
		s.leases.mu.Lock()
		q, waits := s.leases.queues[string(body)]
		s.leases.mu.Unlock()
		if waits {
			s.options.Listener.Nudge(q.key)
		}
	case kind == tellMessage && len(body) > digest:
		go func() {
			defer rescue.Recover()
			ticket := body.take(digest)
			if s.options.Listener.Heard(string(body)) {
				_ = s.publish(doneMessage, ticket) // The sender does not wait long.
			}
		}()
	case kind == doneMessage:
		waiting, _ := s.told.LoadAndDelete(string(body))
		if done, ok := waiting.(chan struct{}); ok {
			close(done)
		}
	case kind == blocksMessage:
		s.hearBlocks()
	case kind == syncMessage:
		s.options.Listener.Synced(string(body))
	}
}

// nudgeAll makes up for messages that were lost, and for slots that came back as their leases ended.
func (s *Store) nudgeAll() {
	s.leases.mu.Lock()
	keys := make([]store.Key, 0, len(s.leases.queues))
	for _, q := range s.leases.queues {
		keys = append(keys, q.key)
	}
	s.leases.mu.Unlock()
	for _, key := range keys {
		s.options.Listener.Nudge(key)
	}
}
