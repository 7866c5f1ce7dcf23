package valkey

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"mcplimit/internal/rescue"

	client "github.com/valkey-io/valkey-go"
)

const (
	// checkEvery is how often each primary is probed, so that an idle replica also finds a fault and its end.
	checkEvery = 500 * time.Millisecond
	// leastConnectTime is how long each step of connecting may take, however short Options.Timeout is.
	leastConnectTime = time.Second
	clusterSlots     = 16384
)

// connectWithin bounds each step of connecting, and each command that is sent outside a batch.
func (s *Store) connectWithin() time.Duration { return max(leastConnectTime, s.options.Timeout) }

// link is a client, and the primaries that it reaches. It does not change.
type link struct {
	client client.Client
	// primaries has one entry, except on a Cluster.
	primaries []primary
	// owners is set only on a Cluster. It has the index of the primary that serves each slot.
	owners *[clusterSlots]uint16
}

type primary struct {
	id, addr string
	batcher  *batcher
	// key is a key that this primary serves, for probes.
	key string
}

// slot returns a key's slot on a Cluster, and 0 elsewhere.
func (k *link) slot(key string) uint16 {
	if k.owners == nil {
		return 0
	}
	command := k.client.B().Get().Key(key).Build()
	return command.Slot()
}

// batcher returns the batcher that serves a slot, or nil before the first connection.
func (k *link) batcher(slot uint16) *batcher {
	switch {
	case k.client == nil:
		return nil
	case k.owners == nil:
		return k.primaries[0].batcher
	}
	return k.primaries[k.owners[slot]].batcher
}

func (k *link) healthy() bool {
	return !slices.ContainsFunc(k.primaries, func(p primary) bool { return p.batcher.down.Load() })
}

// check probes every primary. If one fails, check calls failed and connects anew.
// That finds a new primary, whether a Sentinel, a Cluster or only DNS knows of it.
func (s *Store) check(ctx context.Context, failed func(error)) error {
	old := s.link.Load()
	fault := s.probeAll(ctx, old.primaries)
	if fault != nil {
		failed(fault)
	}
	c := old.client
	if c == nil || fault != nil {
		fresh, err := s.server.connect(old, s.connectWithin())
		if err != nil {
			return cmp.Or(fault, err)
		}
		c = fresh
	}
	k, err := s.survey(ctx, c, old)
	if err != nil && old.client == nil {
		c.Close()
		return err
	}
	if err != nil { // The probes will tell whether the primaries that we know still serve.
		k = &link{c, old.primaries, old.owners}
	}
	s.link.Store(k)
	if c == old.client && k.healthy() {
		return nil
	}
	if c != old.client {
		s.retire(old.client)
		listening, stop := context.WithCancel(ctx)
		s.stopListening = stop
		s.work.Go(func() { rescue.Restart(listening, func() { s.listen(listening, c) }) })
	}
	return s.probeAll(ctx, k.primaries)
}

// retire closes a client once the batches on it have had their time.
func (s *Store) retire(c client.Client) {
	if c == nil {
		return
	}
	s.stopListening() // Closing a Cluster's client does not always end a subscription that is just beginning.
	s.work.Go(func() {
		defer rescue.Recover()
		select {
		case <-time.After(s.options.Timeout):
		case <-s.closed:
		}
		c.Close()
	})
}

// survey finds the primaries. Each keeps its batcher, and with it the order of its ops.
func (s *Store) survey(ctx context.Context, c client.Client, old *link) (*link, error) {
	k := &link{client: c}
	if c.Mode() != client.ClientModeCluster {
		only := s.primary(old, "", "")
		only.key = prefix + ":probe"
		k.primaries = []primary{only}
		return k, nil
	}
	// With a new client, some node may be at fault, and the client would ask any one of them.
	nodes := []client.Client{c}
	if c != old.client {
		nodes = slices.Collect(maps.Values(c.Nodes()))
	}
	ranges, err := s.askForSlots(ctx, nodes)
	if err != nil {
		return nil, err
	}
	k.owners = new([clusterSlots]uint16)
	for _, r := range ranges {
		first, last, id, addr := slotRange(r)
		owner := slices.IndexFunc(k.primaries, func(p primary) bool { return p.id == id })
		if owner < 0 {
			owner = len(k.primaries)
			k.primaries = append(k.primaries, s.primary(old, id, addr))
		}
		for slot := first; slot <= last; slot++ {
			k.owners[slot] = uint16(owner) //nolint:gosec // at most one for each slot
		}
	}
	for n, left := 0, len(k.primaries); left > 0; n++ {
		key := prefix + ":probe:" + strconv.Itoa(n)
		if p := &k.primaries[k.owners[k.slot(key)]]; p.key == "" {
			p.key = key
			left--
		}
	}
	return k, nil
}

// primary returns a primary with the batcher that it had before, or else with a new one.
func (s *Store) primary(old *link, id, addr string) primary {
	for _, p := range old.primaries {
		if p.id == id {
			return primary{id: id, addr: addr, batcher: p.batcher}
		}
	}
	fresh := &batcher{store: s}
	fresh.down.Store(true) // A probe must first read its clock.
	return primary{id: id, addr: addr, batcher: fresh}
}

// askForSlots returns the first answer that any of the nodes gives to CLUSTER SLOTS.
func (s *Store) askForSlots(ctx context.Context, nodes []client.Client) ([]client.ValkeyMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, s.connectWithin())
	answers := make(chan client.ValkeyResult, len(nodes))
	// The slower nodes are not cancelled, since that would break the connections that are being made to them.
	time.AfterFunc(s.connectWithin(), cancel)
	for _, node := range nodes {
		go func() {
			var answer client.ValkeyResult
			defer func() { answers <- answer }()
			defer rescue.Recover()
			answer = node.Do(ctx, node.B().ClusterSlots().Build())
		}()
	}
	var failure error
	for range nodes {
		ranges, err := (<-answers).ToArray()
		if err == nil && len(ranges) > 0 {
			return ranges, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, errors.Join(errors.New("the Cluster does not say who serves its slots"), s.server.discreet(failure))
}

// slotRange reads an element of the reply to CLUSTER SLOTS: two slots, and then their primary's host, port and id.
func slotRange(r client.ValkeyMessage) (first, last int64, id, addr string) {
	fields, _ := r.ToArray()
	first, _ = fields[0].AsInt64()
	last, _ = fields[1].AsInt64()
	node, _ := fields[2].ToArray()
	host, _ := node[0].ToString()
	port, _ := node[1].AsInt64()
	id, _ = node[2].ToString()
	if host == "" || host == "?" { // The node does not know its own address.
		return first, last, id, ""
	}
	return first, last, id, net.JoinHostPort(host, strconv.FormatInt(port, 10))
}
