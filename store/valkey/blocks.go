package valkey

import (
	"cmp"
	"context"
	_ "embed"
	"strconv"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// The version has a key of its own, so that asking for it costs the same however long the list is.
const (
	blocksVersionKey = prefix + ":{blocks}:version"
	blocksListKey    = prefix + ":{blocks}:list"
)

// blocksMessage begins the message on the channel which says that the blocks have changed.
const blocksMessage = "b"

var (
	//go:embed lua/save-blocks.lua
	saveBlocksText   string
	saveBlocksScript = client.NewLuaScript(saveBlocksText)
)

// LoadBlocks implements store.BlockList.
func (s *Store) LoadBlocks(ctx context.Context, known int64) (store.Document, error) {
	list, err := s.readBlocks(ctx, blocksVersionKey)
	if err != nil || list.Version == known {
		return list, err
	}
	return s.readBlocks(ctx, blocksVersionKey, blocksListKey)
}

// readBlocks reads the version, and the list too if its key is given.
func (s *Store) readBlocks(ctx context.Context, keys ...string) (list store.Document, err error) {
	reply, err := s.direct(ctx, keys[0], func(ctx context.Context, c client.Client) client.ValkeyResult {
		return c.Do(ctx, c.B().Mget().Key(keys...).Build())
	})
	if err != nil {
		return list, err
	}
	values, err := reply.AsStrSlice()
	if err != nil {
		return list, err
	}
	if len(values) > 1 {
		list.Text = values[1]
	}
	list.Version, err = strconv.ParseInt(cmp.Or(values[0], "0"), 10, 64)
	return list, err
}

// SaveBlocks implements store.BlockList.
func (s *Store) SaveBlocks(ctx context.Context, replaces int64, list store.Document) error {
	saved, err := s.evaluate(ctx, saveBlocksScript, []string{blocksVersionKey, blocksListKey},
		strconv.FormatInt(replaces, 10), strconv.FormatInt(list.Version, 10), list.Text, prefix, blocksMessage+s.replica)
	if err == nil && saved == 0 {
		return store.ErrChanged
	}
	return err
}

// BlocksChanged implements store.BlockList.
func (s *Store) BlocksChanged() <-chan struct{} { return s.blocksChanged }

// hearBlocks passes on another replica's notice, and does not wait.
func (s *Store) hearBlocks() {
	select {
	case s.blocksChanged <- struct{}{}:
	default: // A notice is waiting already.
	}
}
