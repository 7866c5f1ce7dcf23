package valkey

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
	"mcplimit/store/meter"
)

// This file reads usage. An hour's key is a sorted set. Each member is a name that makes it unique, and then a chunk.

const (
	// chunkNameSize is the length of that name.
	chunkNameSize = 16
	// keysAtOnce is how many keys one round trip of a report asks about.
	keysAtOnce = 1000
	// readWithin is how long the server has for such a round trip.
	readWithin = time.Minute
)

// usageIndex says which hash tags may have usage in each hour.
type usageIndex struct {
	tags   []string
	byHour map[meter.Hour][]int
}

// Usage implements store.Meter.
func (s *Store) Usage(
	ctx context.Context, policy string, from, until meter.Hour, visit func(meter.Hour, []meter.Chunk) error,
) error {
	if err := s.flushUsage(); err != nil {
		return err
	}
	find := s.probeHours
	if s.link.Load().owners != nil {
		find = s.scanHours
	}
	index, err := find(ctx, "@"+policy, from, until)
	if err != nil {
		return err
	}
	for _, hour := range slices.Sorted(maps.Keys(index.byHour)) {
		var keys []string
		for _, tag := range slices.Compact(slices.Sorted(slices.Values(index.byHour[hour]))) { // A scan may repeat a key.
			keys = append(keys, usageKey(index.tags[tag], hour))
		}
		chunks, err := s.readChunks(ctx, keys)
		if err != nil {
			return err
		}
		if err := visit(hour, chunks); err != nil {
			return err
		}
	}
	return nil
}

// aside runs commands on a connection of their own, so that no call waits behind their long replies.
func (s *Store) aside(ctx context.Context, commands func(client.Builder) []client.Completed) ([]client.ValkeyMessage, error) {
	k := s.link.Load()
	if k.client == nil || !k.healthy() {
		return nil, store.ErrDown
	}
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	var replies []client.ValkeyMessage
	for _, result := range k.client.DoMulti(ctx, commands(k.client.B())...) {
		reply, err := result.ToMessage()
		if err != nil {
			return nil, s.server.discreet(err)
		}
		replies = append(replies, reply)
	}
	return replies, nil
}

// onEach runs a command on each of some keys. Only a blocking command gets a connection of its own.
func (s *Store) onEach(ctx context.Context, keys []string, name string, args ...string) (all []client.ValkeyMessage, _ error) {
	for some := range slices.Chunk(keys, keysAtOnce) {
		replies, err := s.aside(ctx, func(b client.Builder) (commands []client.Completed) {
			for _, key := range some {
				commands = append(commands, b.Arbitrary(name).Keys(key).Args(args...).Blocking())
			}
			return commands
		})
		if err != nil {
			return nil, err
		}
		all = append(all, replies...)
	}
	return all, nil
}

// probeHours asks for each hour's key. Off a Cluster a policy has only one hash tag.
func (s *Store) probeHours(ctx context.Context, tag string, from, until meter.Hour) (*usageIndex, error) {
	var keys []string
	for hour := from; hour < until; hour++ {
		keys = append(keys, usageKey(tag, hour))
	}
	counts, err := s.onEach(ctx, keys, "ZCOUNT", "-inf", "+inf")
	index := &usageIndex{[]string{tag}, map[meter.Hour][]int{}}
	for i := range counts {
		if n, _ := counts[i].AsInt64(); n > 0 {
			index.byHour[from+meter.Hour(i)] = []int{0}
		}
	}
	return index, err
}

// scanHours looks through every primary's keys. On a Cluster each value of a policy's shard has a hash tag of its own.
func (s *Store) scanHours(ctx context.Context, policyTag string, from, until meter.Hour) (*usageIndex, error) {
	index, known := &usageIndex{byHour: map[meter.Hour][]int{}}, map[string]int{}
	found := func(key string) {
		tag := hashTag(key)
		number, err := strconv.ParseInt(key[strings.LastIndexByte(key, ':')+1:], 10, 64)
		hour := meter.Hour(number)
		if policy, _, _ := strings.Cut(tag, "/"); policy != policyTag || err != nil || hour < from || hour >= until {
			return
		}
		if _, ok := known[tag]; !ok {
			known[tag] = len(index.tags)
			index.tags = append(index.tags, strings.Clone(tag))
		}
		index.byHour[hour] = append(index.byHour[hour], known[tag])
	}
	for _, p := range s.link.Load().primaries {
		if err := s.scan(ctx, p, prefix+":{@*}"+usageRule+":*", found); err != nil {
			return nil, err
		}
	}
	return index, nil
}

func (s *Store) scan(ctx context.Context, p primary, pattern string, found func(key string)) error {
	for cursor := uint64(0); ; {
		replies, err := s.aside(ctx, func(b client.Builder) []client.Completed {
			args := []string{strconv.FormatUint(cursor, 10), "MATCH", pattern, "COUNT", strconv.Itoa(2 * keysAtOnce)}
			return []client.Completed{b.Arbitrary("SCAN").Args(args...).Blocking().SetSlot(p.key)}
		})
		if err != nil {
			return fmt.Errorf("looking for usage with SCAN: %w", err)
		}
		page, err := replies[0].AsScanEntry()
		for _, key := range page.Elements {
			found(key)
		}
		cursor = page.Cursor
		if err != nil || cursor == 0 {
			return err
		}
	}
}

// readChunks reads each key in one command, so that a merge cannot come between its chunks.
func (s *Store) readChunks(ctx context.Context, keys []string) (chunks []meter.Chunk, _ error) {
	replies, err := s.onEach(ctx, keys, "ZRANGE", "0", "-1")
	if err != nil {
		return nil, fmt.Errorf("reading usage with ZRANGE: %w", err)
	}
	for i := range replies {
		members, err := replies[i].AsStrSlice()
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			chunks = append(chunks, chunkOf(member))
		}
	}
	return chunks, nil
}

func chunkOf(member string) meter.Chunk { return meter.Chunk(member[min(len(member), chunkNameSize):]) }
