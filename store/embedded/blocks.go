package embedded

import (
	"context"

	"mcplimit/store"
)

// LoadBlocks implements store.BlockList. The list is the only value of its bucket, under its version.
func (s *Store) LoadBlocks(_ context.Context, known int64) (list store.Document, err error) {
	err = s.billing.shelf.scan(blocksBucket, "", func(key, value []byte) bool {
		list.Version = decodeNumber(key)
		if list.Version != known {
			list.Text = string(value)
		}
		return false
	})
	return list, err
}

// SaveBlocks implements store.BlockList.
func (s *Store) SaveBlocks(ctx context.Context, replaces int64, list store.Document) error {
	s.billing.blocksMu.Lock()
	defer s.billing.blocksMu.Unlock()
	stored, err := s.LoadBlocks(ctx, replaces)
	if err != nil {
		return err
	}
	if stored.Version != replaces {
		return store.ErrChanged
	}
	return s.billing.shelf.write(
		edit{blocksBucket, encodeNumber(replaces), ""},
		edit{blocksBucket, encodeNumber(list.Version), list.Text},
	)
}

// BlocksChanged implements store.BlockList. There is no other replica, so the channel never delivers.
func (*Store) BlocksChanged() <-chan struct{} { return nil }
