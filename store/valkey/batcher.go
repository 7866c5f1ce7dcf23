package valkey

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/internal/rescue"
	"mcplimit/store"
)

// maxBatch bounds the work of one round trip, so that a burst of our own calls does not look like a slow server.
const maxBatch = 8 * maxOps

// batcher carries this replica's ops to one primary, in order. The ops that arrive while a batch is
// on its way form the next batch. So a lone op waits for no timer, and under load one script call serves many.
type batcher struct {
	store *Store
	// down makes ops fail at once, until a probe succeeds.
	down atomic.Bool
	// lead is how many microseconds the primary's clock is ahead of ours, at most.
	lead atomic.Int64
	// oldestMark is the lowest mark that may still be asked about. The script deletes those below it.
	oldestMark atomic.Uint64
	replication

	mu      sync.Mutex
	waiting []*batch
	sending bool
}

// batch is the ops that travel in one round trip.
type batch struct {
	ops []routed
	// now is the time of a test, which sends one op at a time.
	now time.Time
	// patience is set when the batch is sent. A batch without it has no deadline at the server.
	patience *patience
	// replicas is how many replicas must confirm the batch.
	replicas int

	finished atomic.Bool
	done     chan struct{}
	results  []result // one for each op, unless err is set
	err      error
}

// routed is an op with its slot, which is 0 except on a Cluster.
type routed struct {
	op
	slot uint16
}

// result is what became of one op.
type result struct {
	reply reader
	err   error
	// unconfirmed says why the primary's replicas may not have what the op wrote, if they were asked.
	unconfirmed error
}

// finish lets the batch's callers go on. Only the first call has an effect, and it returns true.
func (b *batch) finish(results []result, err error) bool {
	if b.finished.Swap(true) {
		return false
	}
	for i, r := range results {
		if b.ops[i].onReply != nil && r.err == nil && !b.ops[i].read(r) {
			results[i].err = errUnread
		}
	}
	b.results, b.err = results, err
	close(b.done)
	return true
}

var errUnread = fmt.Errorf("%w in a way that could be read", store.ErrUnanswered)

// read calls onReply, and reports whether that returned. A panic there fails this op, and not its batch.
func (o *op) read(r result) (returned bool) {
	defer rescue.Recover()
	o.onReply(r)
	return true
}

// pending is an op that has been queued. If it was turned away instead, it has only err.
type pending struct {
	batch *batch
	index int
	err   error
}

// wait returns when the server has replied, or has let a round trip time out.
func (p pending) wait() (reader, error) {
	if p.err != nil {
		return "", p.err
	}
	<-p.batch.done
	if p.batch.err != nil {
		return "", p.batch.err
	}
	r := p.batch.results[p.index]
	return r.reply, r.err
}

// add queues an op, and does not wait.
func (br *batcher) add(now time.Time, o routed) pending {
	br.mu.Lock()
	defer br.mu.Unlock()
	if n := len(br.waiting); n == 0 || len(br.waiting[n-1].ops) == maxBatch {
		br.waiting = append(br.waiting, &batch{now: now, done: make(chan struct{})})
	}
	b := br.waiting[len(br.waiting)-1]
	b.ops = append(b.ops, o)
	if !br.sending {
		br.sending = true
		go br.run()
	}
	return pending{batch: b, index: len(b.ops) - 1}
}

// run sends batches until none is left. One goroutine at a time does this.
// After a panic the batch on its way times out, which starts another.
func (br *batcher) run() {
	defer rescue.Recover()
	for {
		runtime.Gosched() // Calls that are ready to run can join the batch.
		b := br.next()
		if b == nil || !br.send(b) {
			return
		}
	}
}

// next takes the oldest batch. If there is none, the caller is no longer the sender.
func (br *batcher) next() *batch {
	br.mu.Lock()
	defer br.mu.Unlock()
	if len(br.waiting) == 0 {
		br.sending = false
		return nil
	}
	b := br.waiting[0]
	br.waiting = slices.Delete(br.waiting, 0, 1)
	return b
}

// send makes a batch's round trip. It returns false if that timed out. The client may have held
// this goroutine for much longer, so another has become the sender by then.
func (br *batcher) send(b *batch) bool {
	began := time.Now()
	timeout := br.store.options.Timeout
	if b.needsConfirming() {
		b.replicas = br.lastProbe().replicas
	}
	if b.replicas > 0 {
		timeout += br.store.confirmWithin()
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b.patience = startPatience(timeout, func() {
		cancel()
		br.expire(b)
	})
	results := br.exchange(ctx, b)
	b.patience.stop()
	br.store.options.Timed(time.Since(began))
	if ctx.Err() != nil {
		return false
	}
	for _, r := range results {
		if r.err != nil && !errors.Is(r.err, errNotRun) && !errors.Is(r.err, errBusy) {
			br.fail(r.err)
			break
		}
	}
	return b.finish(results, nil)
}

// expire gives up a batch. The fault may be in our own network, so no call waits
// for any other primary until that has been probed.
func (br *batcher) expire(b *batch) {
	err := fmt.Errorf("%w within %v", store.ErrUnanswered, br.store.options.Timeout)
	for _, p := range br.store.link.Load().primaries {
		if p.batcher != br && !p.batcher.down.Load() {
			p.batcher.fail(err)
			// The regular check would first reconnect, which the primary at fault can hold up.
			go func() {
				defer rescue.Recover()
				_ = br.store.probe(context.Background(), p)
			}()
		}
	}
	br.fail(err)
	if b.finish(nil, err) {
		go br.run()
	}
}

// fail takes the batcher out of use, and turns away the ops that have not been sent.
func (br *batcher) fail(cause error) {
	wasDown := br.down.Swap(true)
	if !wasDown {
		br.store.lost(cause)
	}
	br.mu.Lock()
	defer br.mu.Unlock()
	for _, b := range br.waiting {
		b.finish(nil, store.ErrDown)
	}
	br.waiting = nil
}
