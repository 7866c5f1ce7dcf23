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

// direct runs a command on a key. It fails at once if the key's primary is known to be down.
func (s *Store) direct(
	ctx context.Context, key string, run func(context.Context, client.Client) client.ValkeyResult,
) (client.ValkeyMessage, error) {
	k := s.link.Load()
	if to := k.batcher(k.slot(key)); to == nil || to.down.Load() {
		return client.ValkeyMessage{}, store.ErrDown
	}
	ctx, cancel := context.WithTimeout(ctx, max(directWithin, s.options.Timeout))
	defer cancel()
	reply, err := run(ctx, k.client).ToMessage()
	return reply, s.server.discreet(err)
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
