package valkey

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
	"mcplimit/store/meter"
)

// This file keeps an hour's usage small. A new chunk's score is its time, and a merged one's is its time moved
// below zero. New chunks are merged often. The merged ones, which may hold every combination, are merged seldom.
// Any replica may do so at any time: the script replaces chunks only if they are still those that were read.

const (
	mergeEvery = time.Second
	// A replica merges the new chunks after this many calls, and the merged ones after it has made this many.
	mergeAfterCalls, mergeAfterMerges = 2000, 32
)

//go:embed lua/merge-usage.lua
var mergeUsageText string

// unmerged counts what this replica has added to a page.
type unmerged struct{ calls, merges int }

func (q *usageQueue) noteWritten(page meter.Page, calls int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.written == nil {
		q.written = map[meter.Page]*unmerged{}
	}
	if q.written[page] == nil {
		q.written[page] = &unmerged{}
	}
	q.written[page].calls += calls
}

// takeDue returns the pages whose new chunks are to be merged, each with whether its merged ones are too.
func (q *usageQueue) takeDue(now time.Time) map[meter.Page]bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	due := map[meter.Page]bool{}
	for page, u := range q.written {
		switch {
		case page.Hour.Closed(now):
			due[page] = true
			delete(q.written, page)
		case u.calls >= mergeAfterCalls:
			u.calls = 0
			u.merges++
			due[page] = u.merges%mergeAfterMerges == 0
		}
	}
	return due
}

// mergeUsage merges the pages that are due. One that fails stays correct, and only takes more room.
func (s *Store) mergeUsage(ctx context.Context, now time.Time) {
	for page, whole := range s.usage.takeDue(now) {
		key := s.pageKey(page)
		err := s.mergeChunks(ctx, key, "(0", "+inf")
		if err == nil && whole {
			err = s.mergeChunks(ctx, key, "-inf", "(0")
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrDown) {
			s.options.Failed(fmt.Errorf("merging usage: %w", err))
		}
	}
}

// mergeChunks replaces the chunks between two scores with one.
func (s *Store) mergeChunks(ctx context.Context, key, lowest, highest string) error {
	replies, err := s.onEach(ctx, []string{key}, "ZRANGE", lowest, highest, "BYSCORE", "WITHSCORES")
	if err != nil {
		return err
	}
	members, err := replies[0].AsZScores()
	if err != nil || len(members) < 2 {
		return err
	}
	chunks := make([]meter.Chunk, len(members))
	for i, m := range members {
		chunks[i] = chunkOf(m.Member)
	}
	merged, err := meter.Merge(chunks...)
	if err != nil {
		return err
	}
	score := func(m client.ZScore) string { return strconv.FormatFloat(m.Score, 'f', -1, 64) }
	args := []string{
		score(members[0]), score(members[len(members)-1]), strconv.Itoa(len(members)),
		string(s.ticket(nil, s.tickets.Add(1))) + string(merged),
	}
	_, err = s.aside(ctx, func(b client.Builder) []client.Completed {
		return []client.Completed{b.Arbitrary("EVAL").Args(mergeUsageText, "1").Keys(key).Args(args...).Blocking()}
	})
	return err
}
