package valkey

import (
	"context"
	_ "embed"
	"encoding/base64"
	"strconv"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// All keys of kept results have one hash tag, so the script that reserves room sees the memory that they take.
const (
	keptPrefix = prefix + ":{kept}:"
	keptLedger = keptPrefix + "ledger"
	keptSums   = keptPrefix + "sums"
)

// chunksAtOnce is how many chunks go in one round trip. Counters share the connection, and must not wait for megabytes.
const chunksAtOnce = 8

var (
	//go:embed lua/reserve-kept.lua
	reserveKeptText   string
	reserveKeptScript = client.NewLuaScript(reserveKeptText)
)

func chunkName(id store.Digest, i int) string {
	return keptPrefix + base64.RawURLEncoding.EncodeToString(id[:]) + ":" + strconv.Itoa(i)
}

// Keep implements store.Keeper. The chunks expire by themselves.
func (s *Store) Keep(ctx context.Context, now time.Time, k *store.Kept, room int64) (bool, error) {
	reserved, err := s.evaluate(ctx, reserveKeptScript, []string{keptLedger, keptSums},
		dueAt(now), dueAt(now.Add(k.For)), string(k.Owner[:]), string(k.ID[:]),
		strconv.FormatInt(k.Bytes+store.KeptOverhead, 10), strconv.FormatInt(room, 10))
	if reserved == 0 {
		return false, err
	}
	for first := 0; first < k.Chunks; first += chunksAtOnce {
		_, err := s.direct(ctx, keptLedger, func(ctx context.Context, c client.Client) client.ValkeyResult {
			var sets []client.Completed
			for i := first; i < min(first+chunksAtOnce, k.Chunks); i++ {
				sets = append(sets, c.B().Set().Key(chunkName(k.ID, i)).Value(k.Chunk(i)).Px(k.For).Build())
			}
			return firstFailure(c.DoMulti(ctx, sets...))
		})
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// firstFailure returns the first of some results that is an error, or else any of them.
func firstFailure(results []client.ValkeyResult) client.ValkeyResult {
	for _, result := range results {
		if result.Error() != nil {
			return result
		}
	}
	return results[0]
}

// Chunks implements store.Keeper.
func (s *Store) Chunks(ctx context.Context, _ time.Time, id store.Digest, first, count int) ([]string, error) {
	chunks := make([]string, 0, count)
	for len(chunks) < count {
		names := make([]string, min(count-len(chunks), chunksAtOnce))
		for i := range names {
			names[i] = chunkName(id, first+len(chunks)+i)
		}
		reply, err := s.direct(ctx, keptLedger, func(ctx context.Context, c client.Client) client.ValkeyResult {
			return c.Do(ctx, c.B().Mget().Key(names...).Build())
		})
		if err != nil {
			return nil, err
		}
		found, err := reply.AsStrSlice()
		if err != nil {
			return nil, err
		}
		for _, chunk := range found {
			if chunk == "" {
				return nil, nil
			}
			chunks = append(chunks, chunk)
		}
	}
	return chunks, nil
}
