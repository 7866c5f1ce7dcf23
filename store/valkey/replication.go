package valkey

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	client "github.com/valkey-io/valkey-go"
)

// errUnreplicated refuses a new idempotency key, which a failover could otherwise let run twice.
var errUnreplicated = errors.New("the store's replicas do not confirm new idempotency keys")

// primaryState is what a probe found out about a primary. It is zero if the server does not say.
type primaryState struct {
	// asked is when the probe was sent.
	asked time.Time
	// history is the primary's replication ID. A failover changes it, and so does a restart.
	history string
	// replicas is the most replicas that the primary has had in the last minute, and online how many it has now.
	replicas, online int
	// written is the primary's replication offset, and replicated the lowest that an online replica has confirmed.
	written, replicated int64
	appendOnly          bool
}

// hasReplicated reports whether every replica has all that was written up to an offset.
func (p *primaryState) hasReplicated(offset int64) bool {
	return p.replicas == 0 || p.online >= p.replicas && p.replicated >= offset
}

// replication is what a batcher knows of its primary's replicas.
type replication struct {
	probed atomic.Pointer[primaryState]
	// failedWaits counts the WAIT commands in a row that too few replicas answered.
	failedWaits atomic.Int32
}

var unknownPrimary primaryState

func (r *replication) lastProbe() *primaryState {
	if p := r.probed.Load(); p != nil {
		return p
	}
	return &unknownPrimary
}

// takeProbe records a probe's findings. Replicas that have caught up with the probe before it are asked again.
func (r *replication) takeProbe(p *primaryState) {
	previous := r.lastProbe()
	if p.history != previous.history || p.hasReplicated(previous.written) {
		r.failedWaits.Store(0)
	}
	r.probed.Store(p)
}

// takesClaims reports whether the replicas can be expected to confirm a claim. If not, it is
// better not to ask, because a WAIT that lasts holds up every other op on the connection.
func (r *replication) takesClaims() bool {
	p := r.lastProbe()
	return p.online >= p.replicas && r.failedWaits.Load() < 2
}

// confirmWithin is how long the replicas have to confirm a claim.
func (s *Store) confirmWithin() time.Duration {
	return min(max(s.options.Timeout/2, time.Millisecond), time.Second)
}

// needsConfirming reports whether any op of the batch asks the replicas to confirm what it writes.
func (b *batch) needsConfirming() bool {
	return slices.ContainsFunc(b.ops, func(o routed) bool { return o.confirm })
}

// clientFor returns the client that sends a batch, or nil if the batcher's primary has left the link.
//
// A Cluster's client follows a redirection with only the command that got it, and WAIT would then ask the replicas
// of the wrong node. So a batch that needs confirming goes to the batcher's own node, which runs it or turns it away.
func (br *batcher) clientFor(k *link, b *batch) client.Client {
	if k.owners == nil || !b.needsConfirming() {
		return k.client
	}
	own := slices.IndexFunc(k.primaries, func(p primary) bool { return p.batcher == br })
	switch {
	case own < 0:
		return nil
	case k.primaries[own].addr == "": // Only the Cluster's client can find a node that announces no address.
		return k.client
	}
	return k.client.Nodes()[k.primaries[own].addr]
}

// waitCommand returns the WAIT that follows a batch. WAIT knows only of the writes on its own connection.
// The client would move one from its own builder to another connection, and on a Cluster to any node.
func (br *batcher) waitCommand(c client.Client, b *batch) client.Completed {
	milliseconds := strconv.FormatInt(br.store.confirmWithin().Milliseconds(), 10)
	return c.B().Arbitrary("WAIT", strconv.Itoa(b.replicas), milliseconds).Build().SetSlot(b.ops[0].keys[0])
}

// readWait returns an error unless WAIT's answer says that enough replicas have the batch.
func (br *batcher) readWait(answer client.ValkeyResult, wanted int) error {
	confirmed, err := answer.AsInt64()
	if err != nil {
		return fmt.Errorf("%w: WAIT failed: %w", errUnreplicated, br.store.server.discreet(err))
	}
	if confirmed < int64(wanted) {
		br.failedWaits.Add(1)
		within := br.store.confirmWithin()
		return fmt.Errorf("%w: %d of %d answered within %v", errUnreplicated, confirmed, wanted, within)
	}
	br.failedWaits.Store(0)
	return nil
}
