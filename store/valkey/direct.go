package valkey

import (
	"context"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// Blocks, events and reports of usage are no part of any call, so their commands go past the batchers.

// directWithin is how long the server has for such a command.
const directWithin = 5 * time.Second

// isUp reports whether the primary of a key is in use.
func (s *Store) isUp(key string) bool {
	k := s.link.Load()
	to := k.batcher(k.slot(key))
	return to != nil && !to.down.Load()
}

// direct runs a command on a key. It fails at once if the key's primary is known to be down.
func (s *Store) direct(
	ctx context.Context, key string, run func(context.Context, client.Client) client.ValkeyResult,
) (client.ValkeyMessage, error) {
	if !s.isUp(key) {
		return client.ValkeyMessage{}, store.ErrDown
	}
	var reply client.ValkeyMessage
	err := patiently(ctx, max(directWithin, s.options.Timeout), func(ctx context.Context) (err error) {
		reply, err = run(ctx, s.link.Load().client).ToMessage()
		return s.server.discreet(err)
	})
	return reply, err
}

// evaluate runs a script of its own, and returns the number that it returns.
func (s *Store) evaluate(ctx context.Context, script *client.Lua, keys []string, args ...string) (int64, error) {
	reply, err := s.direct(ctx, keys[0], func(ctx context.Context, c client.Client) client.ValkeyResult {
		return script.Exec(ctx, c, keys, args)
	})
	if err != nil {
		return 0, err
	}
	return reply.AsInt64()
}
