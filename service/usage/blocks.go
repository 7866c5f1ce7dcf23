package usage

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/engine/observe"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/service/admin"
)

// maxReason bounds the stored list, which every replica reads whole.
const maxReason = 500

// BlockQuery asks for a block.
type BlockQuery struct {
	Target
	// For is a duration as a policy writes it. Without it the block lasts until it is lifted.
	For    string `json:"for,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// UnblockQuery names a block by its caller, or by its ID.
type UnblockQuery struct {
	Target
	ID string `json:"id,omitempty"`
}

// BlockReport lists blocks.
type BlockReport struct {
	Blocks []blocks.Block `json:"blocks"`
}

// block stores a block. There are several if policies write the caller's values in different ways.
func (s *Server) block(r *http.Request, q *BlockQuery) (*BlockReport, error) {
	now := time.Now()
	added, err := q.blocks(s, now.UTC())
	if err != nil {
		return nil, admin.Reject(err)
	}
	err = s.Blocks.Add(r.Context(), now, added...)
	if errors.Is(err, blocks.ErrTooMany) {
		return nil, admin.Conflict(err)
	}
	if err != nil {
		return nil, fmt.Errorf("the store did not confirm the block, so send it again: %w", err)
	}
	for _, b := range added {
		s.Log.Warn("block", "caller", identity.LabelOf(b.Shown()), "for", q.For, "reason", b.Reason, "from", r.RemoteAddr)
		s.Observer.Raised(now, observe.Event{Type: observe.CallerBlocked, Caller: b.Shown(), Until: b.Until, Reason: b.Reason})
	}
	return &BlockReport{added}, nil
}

func (q *BlockQuery) blocks(s *Server, now time.Time) (all []blocks.Block, err error) {
	if len(q.Reason) > maxReason {
		return nil, fmt.Errorf("the reason is longer than %d bytes; write a shorter one", maxReason)
	}
	until, err := q.end(now)
	if err != nil {
		return nil, err
	}
	callers, err := q.callers(s.Policies)
	for _, caller := range callers {
		all = append(all, blocks.Block{ID: blocks.IDOf(caller), Caller: caller, Reason: q.Reason, Since: now, Until: until})
	}
	return all, err
}

// end returns when a block that begins now ends, or the zero time.
func (q *BlockQuery) end(now time.Time) (time.Time, error) {
	if q.For == "" {
		return time.Time{}, nil
	}
	length, err := conf.ParseDuration(q.For)
	if err == nil && length == 0 {
		err = errors.New("the block would end at once; leave it out to block until unblock")
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("for: %q cannot be used: %w", q.For, err)
	}
	return now.Add(length), nil
}

// unblock lifts the block on exactly this caller, and reports it. The report is empty if there was none.
func (s *Server) unblock(r *http.Request, q *UnblockQuery) (*BlockReport, error) {
	ids, err := q.ids(s)
	if err != nil {
		return nil, admin.Reject(err)
	}
	now := time.Now()
	removed, err := s.Blocks.Remove(r.Context(), now, ids...)
	if err != nil {
		return nil, fmt.Errorf("the store did not confirm that the block is lifted, so send this again: %w", err)
	}
	for _, b := range removed {
		s.Log.Warn("unblock", "caller", identity.LabelOf(b.Shown()), "from", r.RemoteAddr)
		s.Observer.Raised(now, observe.Event{Type: observe.CallerUnblocked, Caller: b.Shown()})
	}
	return &BlockReport{removed}, nil
}

func (q *UnblockQuery) ids(s *Server) (ids []string, err error) {
	if q.ID != "" && !q.isEmpty() {
		return nil, errors.New("both a caller and an id are given; give one of them")
	}
	if q.ID != "" {
		return []string{q.ID}, nil
	}
	callers, err := q.callers(s.Policies)
	for _, caller := range callers {
		ids = append(ids, blocks.IDOf(caller))
	}
	return ids, err
}

// blocksOn returns the blocks that name any value of a described caller. One of them may stop only some of their calls.
func (s *Server) blocksOn(now time.Time, c *identity.Caller) []blocks.Block {
	named := func(v blocks.Value) bool { return c.Told(c.Table().Find(v.Name)) && v.HeldBy(c) }
	return slices.DeleteFunc(s.Blocks.All(now), func(b blocks.Block) bool { return !slices.ContainsFunc(b.Caller, named) })
}
