package valkey

import (
	"context"
	"strconv"
	"sync"
	"time"

	"mcplimit/internal/rescue"
	"mcplimit/store"
	"mcplimit/store/meter"
)

// This file writes usage. An entry rides on a marked op, and lua/8-usage.lua stores it if that op takes effect.
// So it is as atomic as the op, and as safe from retries and failovers, and it costs no round trip.
// Its hour is decided each time that the op is sent, so what an outage has held back never reaches a closed hour.

const (
	// flushUsageEvery is how often the usage that rides on no call's op is sent.
	flushUsageEvery = 250 * time.Millisecond
	// maxRider keeps what an outage has piled up from holding the server for long.
	maxRider = 16 << 10
)

// usageRule stands in a key's name where a rule's would. No rule's name has parentheses.
const usageRule = "(usage)"

// rider is the usage of an op.
type rider struct {
	page meter.Page
	key  string
	// args begin with the entry. Then come the charges that depend on what an admission finds.
	args writer
}

// usageKey returns the key of an hour's usage, which has the hash tag of its calls' counters.
func usageKey(tag string, hour meter.Hour) string {
	return prefix + ":{" + tag + "}" + usageRule + ":" + strconv.FormatInt(int64(hour), 10)
}

// page leaves out a shard that this server has no use for, so that the queue has one page for each key.
func (s *Store) page(now time.Time, call *meter.Call, shard store.Digest) meter.Page {
	return call.PageAt(now, s.shard(shard))
}

func (s *Store) pageKey(page meter.Page) string {
	return usageKey(hashTag(keyName(s.shard(page.Shard), page.Policy, "", store.Digest{})), page.Hour)
}

// ride puts an entry on an op, which must then be marked. If there is no op, it makes one that only sets its mark.
func (s *Store) ride(o op, page meter.Page, entry meter.Entry) op {
	args := make(writer, 0, 4+len(entry)).size(len(entry))
	o.usage = &rider{page, s.pageKey(page), append(args, entry...)}
	if len(o.keys) == 0 {
		o.verb, o.keys = onlyMark, []string{o.usage.key}
	}
	return o
}

// openPage returns the page that takes the entries of another now. A test's own times are left as they are.
func (s *Store) openPage(page meter.Page) meter.Page {
	if s.options.Simulated {
		return page
	}
	return page.At(time.Now())
}

// withUsage returns the op that the script gets for one with a rider.
func (s *Store) withUsage(o *op) *op {
	const head, expirySize = 1 + 4, 8
	page, key := s.openPage(o.usage.page), o.usage.key
	if page != o.usage.page {
		key = usageKey(hashTag(key), page.Hour)
	}
	size := expirySize + len(o.usage.args)
	outer := &op{verb: carryUsage, mark: o.mark}
	outer.keys = append(append(make([]string, 0, 1+len(o.keys)), key), o.keys...)
	outer.args = append(make(writer, 0, head+size+len(o.args)), byte(o.verb)).size(size).number(page.Expiry().UnixMicro())
	outer.args = append(append(outer.args, o.usage.args...), o.args...)
	return outer
}

// isSureCharge reports whether every admitted call is charged at a Spend counter.
func isSureCharge(c *store.Counter) bool { return !c.Shadow && c.Prompt.Calls == 0 }

// sureUsage returns the entry for all that an admission adds whatever it finds. A sign of -1 takes that back.
func sureUsage(room meter.Entry, a *store.Admission, sign int64) meter.Entry {
	entry := a.CallUsage(room, sign)
	for i := range a.Counters {
		if c := &a.Counters[i]; c.Kind == store.Spend && isSureCharge(c) {
			entry = entry.Charge(c.Key.Rule(), sign*c.Cost)
		}
	}
	return entry
}

// meterAdmission adds a call's usage to the op that admits it.
func (s *Store) meterAdmission(o op, call *admitting) op {
	if call.Meter == nil || call.Dry {
		return o
	}
	var room [256]byte
	o = s.ride(o, s.page(call.now, call.Meter, call.Shard), sureUsage(room[:0], call.Admission, 1))
	for i := range call.Counters {
		if c := &call.Counters[i]; c.Kind == store.Spend && !isSureCharge(c) {
			charge := meter.Entry(room[:0]).Charge(c.Key.Rule(), c.Cost)
			o.usage.args = append(o.usage.args.size(i+1).size(len(charge)), charge...)
		}
	}
	return o
}

// meterCharge adds a call's usage to the op that stands in for its admission, at a server that may have missed that.
func (s *Store) meterCharge(o op, call *admitting) op {
	if call.Meter == nil || !call.Admitted {
		return o
	}
	return s.ride(o, s.page(call.now, call.Meter, call.Shard), call.Usage(nil, 1))
}

// meterUndo takes a call's usage back with the op that undoes its admission.
func (s *Store) meterUndo(o op, call *admitting) op {
	if call.Meter == nil {
		return o
	}
	entry := sureUsage(nil, call.Admission, -1)
	if call.unconfirmed != nil { // The script has said what it charged.
		entry = call.Usage(nil, -1)
	}
	o = s.ride(o, s.page(call.now, call.Meter, call.Shard), entry)
	if o.verb == onlyMark {
		o.verb = onlyUndo
	}
	return o
}

// meterSettlement adds a call's refunds and final costs to the op that settles it.
// If the call was admitted without the server, they follow its usage instead.
func (s *Store) meterSettlement(o op, now time.Time, a *store.Admission, end *store.Settlement) op {
	if a.Meter == nil {
		return o
	}
	page, entry := s.page(now, a.Meter, a.Shard), a.Corrections(nil, end)
	switch {
	case entry == nil:
	case admittedAlone(a):
		s.usage.add(page, entry)
	default:
		return s.ride(o, page, entry)
	}
	return o
}

// meterAdjustment adds an adjustment's usage to its op.
func (s *Store) meterAdjustment(o op, now time.Time, a *store.Adjustment) op {
	if a.Meter == nil {
		return o
	}
	return s.ride(o, s.page(now, a.Meter, a.Shard), a.Usage(nil))
}

// usageQueue holds the usage that rides on no call's op: what Record is given, and what an outage has held back.
type usageQueue struct {
	// flushing lets one goroutine at a time send, so that whoever has flushed finds all that was queued before.
	flushing sync.Mutex

	mu      sync.Mutex
	pending meter.Pending
	// written has the pages that this replica has added to, until their hour is closed and merged.
	written map[meter.Page]*unmerged
}

func (q *usageQueue) add(page meter.Page, entry meter.Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.Add(page, entry)
}

// Record implements store.Meter.
func (s *Store) Record(now time.Time, call *meter.Call, shard store.Digest, t *meter.Totals) {
	var room [256]byte
	s.usage.add(s.page(now, call, shard), meter.Entry(room[:0]).Row(call.Labels).Totals(t))
}

// keepUsage sends and merges usage until ctx ends, and then sends what is left. What cannot be sent is kept.
func (s *Store) keepUsage(ctx context.Context) {
	flush := func() { _ = s.flushUsage() } // The probes report the outage.
	merge := func() { s.mergeUsage(ctx, time.Now()) }
	var merging sync.WaitGroup
	merging.Go(func() { rescue.Restart(ctx, func() { store.Every(ctx, mergeEvery, merge) }) })
	rescue.Restart(ctx, func() { store.Every(ctx, flushUsageEvery, flush) })
	flush()
	merging.Wait()
}

// flushUsage sends the queued usage to the primaries that are up.
func (s *Store) flushUsage() (err error) {
	q := &s.usage
	q.flushing.Lock()
	defer q.flushing.Unlock()
	q.mu.Lock()
	pages := q.pending.Take()
	q.mu.Unlock()

	var waits []func() error
	await := func() {
		for _, wait := range waits {
			if failure := wait(); failure != nil { // The retry queue has the op now.
				err = failure
			}
		}
		waits = waits[:0]
	}
	for page, batch := range pages {
		if !s.isUp(s.pageKey(page)) {
			q.putBack(page, batch)
			err = store.ErrDown
			continue
		}
		q.noteWritten(s.openPage(page), batch.Count)
		for entry := range batch.Pieces(maxRider) {
			waits = append(waits, s.deliver(time.Time{}, s.track(s.ride(op{}, page, entry), true)))
			if len(waits) == maxOps/4 {
				await()
			}
		}
	}
	await()
	return err
}

func (q *usageQueue) putBack(page meter.Page, batch *meter.Batch) {
	batch.Fold()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.PutBack(page, batch)
}
