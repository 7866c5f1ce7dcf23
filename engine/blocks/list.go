package blocks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/store"
)

const (
	// Max is the most blocks that there can be at once.
	Max = 10_000
	// format is the version of the stored document.
	format = 1
	// refreshEvery is how long a replica that has missed a notice goes on with its old copy.
	refreshEvery = time.Second
)

// ErrTooMany is returned for a block beyond Max.
var ErrTooMany = fmt.Errorf("there are %d blocks already; lift some, or block with --for so that they end", Max)

// ErrUnreadable is wrapped by the error for a stored list that waiting will not mend.
var ErrUnreadable = errors.New("the stored blocks cannot be read")

// document is the stored form of the list.
type document struct {
	Format int     `json:"format"`
	Blocks []Block `json:"blocks"`
}

// List is this replica's copy of the blocks. It is safe for concurrent use.
// The zero value has no blocks, and needs a Store before it can get any.
type List struct {
	Store store.BlockList
	// Added, if not nil, is called when blocks may have been added. Find already knows them.
	Added func()

	// current is nil while there is no block.
	current atomic.Pointer[set]

	// mu lets one goroutine at a time talk to the store.
	mu   sync.Mutex
	held store.Document
}

// Any reports whether there may be a block.
func (l *List) Any() bool { return l.current.Load() != nil }

// Find returns the block that stops a caller, or nil. It takes no lock.
func (l *List) Find(now time.Time, c *identity.Caller) *Block {
	s := l.current.Load()
	if s == nil {
		return nil
	}
	return s.find(now, c)
}

// All returns the blocks that are in force, oldest first.
func (l *List) All(now time.Time) []Block {
	all := []Block{}
	if s := l.current.Load(); s != nil {
		all = append(all, s.all...)
	}
	return slices.DeleteFunc(all, func(b Block) bool { return b.isOver(now) })
}

// Add stores blocks, in place of any on the same callers.
func (l *List) Add(ctx context.Context, now time.Time, added ...Block) error {
	return l.change(ctx, now, func(all []Block) []Block {
		all = slices.DeleteFunc(all, func(b Block) bool {
			return slices.ContainsFunc(added, func(other Block) bool { return other.ID == b.ID })
		})
		return append(all, added...)
	})
}

// Remove lifts the blocks that have these IDs, and returns those that there were.
func (l *List) Remove(ctx context.Context, now time.Time, ids ...string) (removed []Block, err error) {
	err = l.change(ctx, now, func(all []Block) []Block {
		removed = slices.DeleteFunc(slices.Clone(all), func(b Block) bool { return !slices.Contains(ids, b.ID) })
		return slices.DeleteFunc(all, func(b Block) bool { return slices.Contains(ids, b.ID) })
	})
	return removed, err
}

// change stores what edit makes of the blocks that are in force. It begins again if another replica has saved first.
func (l *List) change(ctx context.Context, now time.Time, edit func([]Block) []Block) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		stored, err := l.loadLocked(ctx)
		if err != nil {
			return err
		}
		all := edit(l.All(now))
		if len(all) > Max {
			return ErrTooMany
		}
		text, err := json.Marshal(document{format, all})
		if err != nil {
			return err
		}
		next := store.Document{Version: max(l.held.Version+1, now.UnixMicro()), Text: string(text)}
		err = l.Store.SaveBlocks(ctx, stored, next)
		if err == nil {
			return l.adoptLocked(next)
		}
		if !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
}

// loadLocked adopts the stored list if that is newer than this replica's, and returns the stored version.
func (l *List) loadLocked(ctx context.Context) (int64, error) {
	stored, err := l.Store.LoadBlocks(ctx, l.held.Version)
	if err == nil && stored.Version > l.held.Version {
		err = l.adoptLocked(stored)
	}
	return stored.Version, err
}

func (l *List) adoptLocked(stored store.Document) error {
	var read document
	err := json.Unmarshal([]byte(stored.Text), &read)
	if read.Format > format {
		return fmt.Errorf("%w: this release does not know format %d; run a newer mcplimit", ErrUnreadable, read.Format)
	}
	if err != nil || slices.ContainsFunc(read.Blocks, func(b Block) bool { return len(b.Caller) == 0 }) {
		return fmt.Errorf("%w: they are damaged, and have been left as they are", ErrUnreadable)
	}
	l.held = stored
	if len(read.Blocks) == 0 {
		l.current.Store(nil)
		return nil
	}
	l.current.Store(newSet(read.Blocks))
	if l.Added != nil {
		l.Added()
	}
	return nil
}

// Refresh brings the copy and the store level, whichever is behind.
func (l *List) Refresh(ctx context.Context, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	stored, err := l.loadLocked(ctx)
	if s := l.current.Load(); s != nil && !slices.ContainsFunc(s.all, func(b Block) bool { return !b.isOver(now) }) {
		l.current.Store(nil)
	}
	if err != nil || stored >= l.held.Version {
		return err
	}
	err = l.Store.SaveBlocks(ctx, stored, l.held)
	if errors.Is(err, store.ErrChanged) {
		return nil // The next round looks at what the other replica has saved.
	}
	return err
}

// Follow keeps the copy up to date until ctx ends. It tells failed of every error but an outage, which the store reports.
func (l *List) Follow(ctx context.Context, failed func(error)) {
	tick := time.Tick(refreshEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-l.Store.BlocksChanged():
		}
		err := l.Refresh(ctx, time.Now())
		if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrDown) {
			failed(fmt.Errorf("reading the blocks: %w", err))
		}
	}
}
