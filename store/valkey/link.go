package valkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	client "github.com/valkey-io/valkey-go"
)

const (
	// checkEvery is how often each primary is probed, so that an idle replica also finds a fault and its end.
	checkEvery = 500 * time.Millisecond
	// connectWithin bounds each step of connecting.
	connectWithin = time.Second
	clusterSlots  = 16384
)

// link is a client, and the primaries that it reaches. It does not change.
type link struct {
	client client.Client
	// primaries has one entry, except on a Cluster. owners then has the index of each slot's.
	primaries []primary
	owners    *[clusterSlots]uint16
}

type primary struct {
	id, addr string
	lane     *lane
	// key is one that this primary serves.
	key string
}

func (k *link) slot(key string) uint16 {
	if k.owners == nil {
		return 0
	}
	command := k.client.B().Get().Key(key).Build()
	return command.Slot()
}

// lane returns the way to a slot, or nil before the first connection.
func (k *link) lane(slot uint16) *lane {
	switch {
	case k.client == nil:
		return nil
	case k.owners == nil:
		return k.primaries[0].lane
	}
	return k.primaries[k.owners[slot]].lane
}

func (k *link) healthy() bool {
	return !slices.ContainsFunc(k.primaries, func(p primary) bool { return p.lane.down.Load() })
}

// check probes every primary. If one fails it says so and connects anew, which
// finds a new primary whether a Sentinel, a Cluster or only DNS knows of it.
func (s *Store) check(ctx context.Context, failed func(error)) error {
	old := s.link.Load()
	c, fault := old.client, s.probeAll(ctx, old.primaries)
	if fault != nil {
		failed(fault)
	}
	if c == nil || fault != nil {
		var err error
		if c, err = s.server.connect(old); err != nil {
			return cmp.Or(fault, err)
		}
	}
	k, err := s.survey(ctx, c, old)
	if err != nil && old.client == nil {
		c.Close()
		return err
	} else if err != nil { // the node that was asked may be the one at fault
		k = &link{c, old.primaries, old.owners}
	}
	if s.link.Store(k); c != old.client {
		s.retire(old.client)
		listening, stop := context.WithCancel(ctx)
		s.stopListening = stop
		s.work.Go(func() { s.listen(listening, c) })
	} else if k.healthy() {
		return nil
	}
	return s.probeAll(ctx, k.primaries)
}

func (s *Store) probeAll(ctx context.Context, primaries []primary) error {
	errs := make([]error, len(primaries))
	var probes sync.WaitGroup
	for i, p := range primaries {
		probes.Go(func() { errs[i] = s.probe(ctx, p) })
	}
	probes.Wait()
	return errors.Join(errs...)
}

// retire closes a client once the batches on it have had their time.
func (s *Store) retire(c client.Client) {
	if c == nil {
		return
	}
	s.stopListening() // closing a Cluster's client does not always end a subscription that is just beginning
	s.work.Go(func() {
		select {
		case <-time.After(s.options.Timeout):
		case <-s.closed:
		}
		c.Close()
	})
}

// survey finds the primaries. Each keeps its lane, and with it the order of its ops.
func (s *Store) survey(ctx context.Context, c client.Client, old *link) (*link, error) {
	k := &link{client: c}
	add := func(id, addr string) int {
		if i := slices.IndexFunc(k.primaries, func(p primary) bool { return p.id == id }); i >= 0 {
			return i
		}
		p := primary{id: id, addr: addr, lane: &lane{store: s}}
		if i := slices.IndexFunc(old.primaries, func(p primary) bool { return p.id == id }); i >= 0 {
			p.lane = old.primaries[i].lane
		} else {
			p.lane.down.Store(true) // until a probe has read its clock
		}
		k.primaries = append(k.primaries, p)
		return len(k.primaries) - 1
	}
	if c.Mode() != client.ClientModeCluster {
		k.primaries[add("", "")].key = prefix + ":probe"
		return k, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectWithin)
	defer cancel()
	ranges, err := c.Do(ctx, c.B().ClusterSlots().Build()).ToArray()
	if err != nil || len(ranges) == 0 {
		return nil, errors.Join(errors.New("the Cluster does not say who serves its slots"), s.server.discreet(err))
	}
	k.owners = new([clusterSlots]uint16)
	for _, r := range ranges {
		first, last, id, addr := slotRange(r)
		for slot, owner := first, add(id, addr); slot <= last; slot++ {
			k.owners[slot] = uint16(owner) //nolint:gosec // at most one for each slot
		}
	}
	for n, left := 0, len(k.primaries); left > 0; n++ {
		key := prefix + ":probe:" + strconv.Itoa(n)
		if p := &k.primaries[k.owners[k.slot(key)]]; p.key == "" {
			p.key, left = key, left-1
		}
	}
	return k, nil
}

// slotRange reads an element of the reply to CLUSTER SLOTS: two slots, and then their primary's host, port and id.
func slotRange(r client.ValkeyMessage) (first, last int64, id, addr string) {
	fields, _ := r.ToArray()
	first, _ = fields[0].AsInt64()
	last, _ = fields[1].AsInt64()
	node, _ := fields[2].ToArray()
	host, _ := node[0].ToString()
	port, _ := node[1].AsInt64()
	if id, _ = node[2].ToString(); host == "" || host == "?" { // it does not know its own address
		return first, last, id, ""
	}
	return first, last, id, net.JoinHostPort(host, strconv.FormatInt(port, 10))
}

// probe runs the script at a primary, past its queue, and puts its lane into use or out of it.
func (s *Store) probe(ctx context.Context, p primary) error {
	timeout, wasDown := s.options.Timeout, p.lane.down.Load()
	if wasDown {
		timeout /= 2 // an op may wait for the batch before its own
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r := p.lane.exchange(ctx, &batch{ops: []routed{{op: op{verb: probe, keys: []string{p.key}}}}})[0]
	if r.err == nil && r.reply != "" {
		r.err = fmt.Errorf("%w: its user may not run %s on the keys and channels mcplimit:*", errSetUp, r.reply)
	}
	if r.err == nil && wasDown && !s.options.Simulated {
		// Running calls have their slots before any newcomer asks.
		_, r.err = s.renew(time.Time{}, func(l *lane, _ uint16) bool { return l == p.lane })
	}
	if r.err != nil {
		p.lane.fail(r.err)
	} else if wasDown {
		p.lane.down.Store(false)
	}
	return r.err
}

// warnOfEviction logs each primary that would drop counts when it is full.
func (s *Store) warnOfEviction(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, connectWithin)
	defer cancel()
	for addr, node := range s.link.Load().client.Nodes() {
		info, _ := node.Do(ctx, node.B().Info().Section("memory").Build()).ToString() // its user may not be allowed to ask
		_, rest, _ := strings.Cut(info, "maxmemory_policy:")
		if setting, _, _ := strings.Cut(rest, "\r"); setting != "" && setting != "noeviction" {
			s.options.Log.Warn("when the store is full it will drop counts and idempotency records; set its maxmemory-policy to noeviction", "server", addr, "maxmemory-policy", setting)
		}
	}
}
