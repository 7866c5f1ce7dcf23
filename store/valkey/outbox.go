package valkey

import (
	"context"
	_ "embed"
	"strconv"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// outboxKey is a sorted set of the events, by the Unix millisecond at which each is due.
const outboxKey = prefix + ":{events}:outbox"

var (
	//go:embed lua/add-events.lua
	addEventsText   string
	addEventsScript = client.NewLuaScript(addEventsText)
	//go:embed lua/take-events.lua
	takeEventsText   string
	takeEventsScript = client.NewLuaScript(takeEventsText)
)

func dueAt(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

// AddEvents implements store.Outbox.
func (s *Store) AddEvents(ctx context.Context, now time.Time, events []string) (int, error) {
	args := append([]string{dueAt(now), strconv.Itoa(store.MaxEvents)}, events...)
	taken, err := s.evaluate(ctx, addEventsScript, []string{outboxKey}, args...)
	return int(taken), err
}

// TakeEvents implements store.Outbox.
func (s *Store) TakeEvents(ctx context.Context, now, until time.Time, most int) ([]string, error) {
	reply, err := s.direct(ctx, outboxKey, func(ctx context.Context, c client.Client) client.ValkeyResult {
		return takeEventsScript.Exec(ctx, c, []string{outboxKey}, []string{dueAt(now), dueAt(until), strconv.Itoa(most)})
	})
	if err != nil {
		return nil, err
	}
	return reply.AsStrSlice()
}

// PostponeEvent implements store.Outbox.
func (s *Store) PostponeEvent(ctx context.Context, event string, until time.Time) error {
	_, err := s.direct(ctx, outboxKey, func(ctx context.Context, c client.Client) client.ValkeyResult {
		due := float64(until.UnixMilli())
		return c.Do(ctx, c.B().Zadd().Key(outboxKey).Xx().ScoreMember().ScoreMember(due, event).Build())
	})
	return err
}

// RemoveEvent implements store.Outbox.
func (s *Store) RemoveEvent(ctx context.Context, event string) error {
	_, err := s.direct(ctx, outboxKey, func(ctx context.Context, c client.Client) client.ValkeyResult {
		return c.Do(ctx, c.B().Zrem().Key(outboxKey).Member(event).Build())
	})
	return err
}
