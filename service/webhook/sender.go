// Package webhook posts events to the operator's receiver, as Standard Webhooks says.
//
// Raising an event only queues it in memory. One goroutine moves the queue into the
// store's outbox at once, or when the store is back. Another takes the events that
// are due from the outbox, whichever replica raised them, and removes each when the
// receiver has accepted it. So neither the receiver nor the store can delay a call,
// and an event is sent at least once, through restarts too.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/rescue"
	"mcplimit/store"
)

const (
	// pollEvery is how often the outbox is looked at, and how long a store that has failed is left alone.
	pollEvery = time.Second
	// atOnce is how many events one replica posts at the same time.
	atOnce = 16
	// lease keeps other replicas from an event that is being posted.
	lease = postWithin + 5*time.Second
	// After a failure an event waits for up to a tenth of its age, within these bounds.
	leastPause, longestPause = time.Second, 5 * time.Minute
	// giveUpAfter keeps events that a receiver always refuses from filling the outbox.
	giveUpAfter = 7 * 24 * time.Hour
	// storeAtOnce bounds one write to the outbox.
	storeAtOnce = 500
)

// The results by which events are counted.
const (
	Delivered = "delivered"
	Failed    = "failed" // one attempt
	Lost      = "lost"
)

// Sender delivers events. Its methods may be called from any goroutine.
type Sender struct {
	// Logged, if it is set before the first event, is given each one at once, so that it can outlive a kill.
	Logged func(event string)

	receiver *Receiver
	log      *slog.Logger
	count    func(result string, n int)
	throttle observe.Throttle
	// lastAccepted is when the receiver last accepted an event, or nil.
	lastAccepted atomic.Pointer[time.Time]

	// raised and added each hold a signal that there is work, for the goroutine that stores and the one that posts.
	raised, added chan struct{}

	mu    sync.Mutex
	queue []string
}

// NewSender returns a sender that queues events until Run is called.
func NewSender(receiver *Receiver, log *slog.Logger, count func(result string, n int)) *Sender {
	return &Sender{
		receiver: receiver, log: log, count: count,
		raised: make(chan struct{}, 1), added: make(chan struct{}, 1),
	}
}

func signal(work chan struct{}) {
	select {
	case work <- struct{}{}:
	default:
	}
}

// await returns when there is work or it is time to look for some. It returns false once ctx has ended.
func await(ctx context.Context, work <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-work:
	case <-time.After(pollEvery):
	}
	return true
}

// Raise queues an event, and does not wait.
func (s *Sender) Raise(now time.Time, e observe.Event) {
	event, err := encode(now, e)
	if err != nil {
		s.lose(1, err.Error())
		return
	}
	if s.Logged != nil {
		s.Logged(event)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) >= store.MaxEvents {
		s.lose(1, "too many events are waiting for the store")
		return
	}
	s.queue = append(s.queue, event)
	signal(s.raised)
}

func (s *Sender) lose(n int, cause string) {
	s.count(Lost, n)
	if s.throttle.Allow(time.Now()) {
		s.log.Error("events are lost", "events", n, "cause", cause)
	}
}

// warn logs a failure after which the work is tried again. The store itself reports an outage.
func (s *Sender) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrDown) && s.throttle.Allow(time.Now()) {
		s.log.Warn(message, "error", err.Error())
	}
}

// Run stores and posts events until ctx ends. It then stores those that are still queued.
func (s *Sender) Run(ctx context.Context, outbox store.Outbox) {
	var posting sync.WaitGroup
	posting.Go(func() { rescue.Restart(ctx, func() { s.keepPosting(ctx, outbox) }) })
	// A write that is under way must finish, or its events would be stored twice or not at all.
	writes := context.WithoutCancel(ctx)
	for await(ctx, s.raised) {
		s.warn(ctx, "events could not be stored yet", s.storeQueued(writes, outbox))
	}
	if err := s.storeQueued(writes, outbox); err != nil {
		s.lose(len(s.queued()), "the store failed at shutdown: "+err.Error())
	}
	posting.Wait()
}

func (s *Sender) queued() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue
}

// storeQueued moves the queue into the outbox.
func (s *Sender) storeQueued(ctx context.Context, outbox store.Outbox) error {
	for events := s.queued(); len(events) > 0; events = s.queued() {
		events = events[:min(len(events), storeAtOnce)]
		taken, err := outbox.AddEvents(ctx, time.Now(), events)
		if err != nil {
			return err
		}
		if taken < len(events) {
			s.lose(len(events)-taken, fmt.Sprint(store.MaxEvents, " events are waiting for the receiver"))
		}
		s.mu.Lock()
		s.queue = s.queue[len(events):]
		s.mu.Unlock()
		signal(s.added)
	}
	return nil
}

// keepPosting posts the events that are due, up to atOnce at a time, until ctx ends.
// It asks the outbox for more when half of the places are free, so a slow post holds up no other.
func (s *Sender) keepPosting(ctx context.Context, outbox store.Outbox) {
	var posts sync.WaitGroup
	defer posts.Wait()
	ended, free := make(chan struct{}, atOnce), atOnce
	for ctx.Err() == nil {
		now := time.Now()
		events, err := outbox.TakeEvents(ctx, now, now.Add(lease), free)
		s.warn(ctx, "the stored events could not be read", err)
		for _, event := range events {
			posts.Go(func() {
				defer func() { ended <- struct{}{} }()
				defer rescue.Recover()
				s.pace(ctx, s.deliver(ctx, outbox, event))
			})
		}
		free -= len(events)
		if free > 0 {
			await(ctx, s.added)
		}
		for free < atOnce/2 || len(ended) > 0 {
			<-ended
			free++
		}
	}
}

// pace keeps a failed attempt's place for pollEvery, unless the receiver has just accepted another event.
// So a receiver that is down gets at most atOnce attempts in that time.
func (s *Sender) pace(ctx context.Context, accepted bool) {
	if accepted {
		s.lastAccepted.Store(new(time.Now()))
		return
	}
	if last := s.lastAccepted.Load(); last == nil || time.Since(*last) >= pollEvery {
		await(ctx, nil)
	}
}

// deliver makes one attempt at an event, and notes the result in the outbox.
// If that fails, the event is due again when its lease ends.
func (s *Sender) deliver(ctx context.Context, outbox store.Outbox, event string) (accepted bool) {
	var e stored
	if err := json.Unmarshal([]byte(event), &e); err != nil || e.Format != format {
		s.warn(ctx, "a stored event is left for a newer mcplimit", fmt.Errorf("it has format %d", e.Format))
		return false
	}
	failure := s.receiver.post(ctx, &e)
	age, writes := time.Since(e.Raised), context.WithoutCancel(ctx)
	var err error
	switch {
	case failure == nil:
		s.count(Delivered, 1)
		err = outbox.RemoveEvent(writes, event)
	case ctx.Err() != nil: // This replica is stopping, and another need not wait for the lease.
		err = outbox.PostponeEvent(writes, event, time.Now())
	case age > giveUpAfter:
		s.lose(1, "the receiver has not accepted "+e.ID+" for a week: "+failure.Error())
		err = outbox.RemoveEvent(writes, event)
	default:
		s.count(Failed, 1)
		s.warn(ctx, "an event was not delivered, and will be sent again", failure)
		err = outbox.PostponeEvent(writes, event, time.Now().Add(pauseAfter(failure, age)))
	}
	s.warn(ctx, "the result of a webhook could not be stored", err)
	return failure == nil
}

// pauseAfter returns how long an event of this age waits after a failure.
// A part of that is random, so that events which have failed together do not come back together.
func pauseAfter(failure error, age time.Duration) time.Duration {
	jitter := func(d time.Duration) time.Duration { return rand.N(d / 4) } //nolint:gosec // It is no secret.
	pause := min(max(age/10, leastPause), longestPause)
	pause -= jitter(pause)
	if answer, ok := errors.AsType[*statusError](failure); ok && answer.retryAfter > pause {
		return answer.retryAfter + jitter(answer.retryAfter)
	}
	return pause
}
