package valkey

import (
	"context"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// Time implements store.Fleet.
func (s *Store) Time(now time.Time) time.Time {
	if first := s.link.Load().batcher(0); first != nil {
		return now.Add(time.Duration(first.lead.Load()) * time.Microsecond)
	}
	return now
}

// SetLine implements store.Fleet.
func (s *Store) SetLine(shard store.Digest, key store.Key, waiters []store.Waiter) {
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
func (s *Store) Enter(call store.Digest, hold, guarded bool, terms string) (store.Note, store.Entry, error) {
	ticket, keys := s.tickets.Add(1), []string{noteName(call)}
	o := op{verb: enter, keys: keys, args: s.ticket(make(writer, 0, 32+len(terms)), ticket).flag(hold).flag(guarded).text(terms)}
	reply, err := s.do(time.Time{}, o)
	note := store.Note{Taken: reply.flag(), Unanswered: reply.flag(), Terms: string(reply)}
	if !hold || note.Taken {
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
	note, _, err := s.Enter(call, false, false, "")
	return note, err
}

// The messages on the channel begin with one of these, and then with the sender.
const (
	nudgeMessage  = "n" // a counter's key
	cancelMessage = "c" // the replica that runs the call; the sender's ticket, the call and its caller
	answerMessage = "a" // the same, but in place of the caller the event, then the result's digest, the outcome and the answer
	doneMessage   = "d" // the ticket of either
	syncMessage   = "s" // a policy's name
)

// Cancel implements store.Fleet.
func (s *Store) Cancel(call, who store.Digest) error {
	return s.tell(cancelMessage, call, string(who[:]))
}

// Answer implements store.Fleet.
func (s *Store) Answer(call, from store.Digest, end store.Settlement) error {
	if len(end.Answer) > bulky { // every replica gets the message
		end.Answer = ""
	}
	return s.tell(answerMessage, call, string(from[:])+string(append(end.Result[:], byte(end.Outcome)))+end.Answer)
}

// tell sends a message to the replica that runs a call, if another does, and waits until that has acted.
func (s *Store) tell(kind string, call store.Digest, rest string) error {
	ticket := string(s.ticket(nil, s.tickets.Add(1)))
	done, late := make(chan struct{}), time.After(s.options.Timeout)
	s.cancels.Store(ticket, func() { close(done) })
	defer s.cancels.Delete(ticket)
	reply, err := s.do(time.Time{}, op{verb: tellHolder, keys: []string{noteName(call)}, args: writer(kind).text(ticket + string(call[:]) + rest)})
	if reply.flag() {
		select {
		case <-done:
		case <-late: // that replica may be dead, and its lease frees the slot
		}
	}
	return err
}

// Sync implements store.Fleet.
func (s *Store) Sync(policy string) error { return s.publish(syncMessage, policy) }

func (s *Store) publish(kind, body string) error {
	c := s.link.Load().client
	if c == nil {
		return store.ErrDown
	}
	ctx, cancel := context.WithTimeout(context.Background(), connectWithin)
	defer cancel()
	return s.server.discreet(c.Do(ctx, c.B().Publish().Channel(prefix).Message(kind+s.replica+body).Build()).Error())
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
	case (kind == cancelMessage || kind == answerMessage) && body.take(len(s.replica)) == s.replica && len(body) >= 3*digest:
		go func() {
			ticket, call, next := body.take(digest), body.digest(), body.digest()
			if kind == cancelMessage {
				s.options.Listener.Cancelled(call, next)
			} else {
				result, outcome := body.digest(), store.Outcome(body.unsigned(1)) //nolint:gosec // one byte
				s.options.Listener.Answered(call, next, store.Settlement{Outcome: outcome, Result: result, Answer: string(body)})
			}
			_ = s.publish(doneMessage, ticket) // the sender does not wait long
		}()
	case kind == doneMessage:
		if waiting, ok := s.cancels.LoadAndDelete(string(body)); ok {
			waiting.(func())()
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
