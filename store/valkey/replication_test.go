package valkey

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"mcplimit/store"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

// follow adds a replica of a primary to its Cluster.
func follow(t *testing.T, primary *valkeytest.Server) *valkeytest.Server {
	bus, id := valkeytest.Port(t), primary.Do("CLUSTER", "MYID")
	follower := valkeytest.Start(t, valkeytest.Valkey, "--cluster-enabled", "yes", "--cluster-port", bus)
	primary.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	primary.Do("CLUSTER", "MEET", "127.0.0.1", follower.Port, bus)
	follower.Await(id, "CLUSTER", "NODES")
	follower.Do("CLUSTER", "REPLICATE", id)
	primary.Await("state=online", "INFO", "replication")
	return follower
}

func TestAKeyInASlotThatHasMovedIsConfirmedByItsNewOwnersReplica(t *testing.T) {
	t.Parallel()
	for name, followed := range map[string]bool{"from a primary with a replica": true, "from one without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := valkeytest.Cluster(t, valkeytest.Valkey)
			r := open(t, nodes[0].URL(), Options{Timeout: patient})
			r.WantState(store.Fresh, storetest.Keyed("first", 1))
			owner := slices.IndexFunc(nodes, func(node *valkeytest.Server) bool { return node.Do("DBSIZE") != "0" })
			from, to := nodes[owner], nodes[(owner+1)%3]
			if followed {
				follow(t, from)
			}
			follower := follow(t, to)
			to.Do("SCRIPT", "LOAD", scriptWith(recordsPart).text) // Loading it later would send the batch a second time.
			r.withoutUpkeep()                                     // which would notice the move
			if err := r.probeAll(t.Context(), r.link.Load().primaries); err != nil {
				t.Fatal(err)
			}

			from.Move(from.Do("CLUSTER", "KEYSLOT", "{@policy}"), to, func() {})
			thaw := follower.Freeze()
			if err := r.Admit(r.Now, storetest.Keyed("second", 1)); !errors.Is(err, errUnreplicated) {
				t.Errorf("a key that only its primary has got %v", err)
			}
			thaw()
			valkeytest.Eventually(t, "a key to be confirmed", func() bool {
				return r.probeAll(t.Context(), r.link.Load().primaries) == nil && r.Admit(r.Now, storetest.Keyed("second", 1)) == nil
			})
		})
	}
}

func TestAPrimaryThatWantsAReplicaTakesNoKeyAfterForgettingIt(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t, valkeytest.Valkey, "--min-replicas-to-write", "1")
	follower := primary.Replica()
	r := open(t, primary.URL(), brief)
	follower.Do("REPLICAOF", "NO", "ONE")
	r.await(false)
	primary.Do("CONFIG", "SET", "min-replicas-to-write", "0")
	primary.Do("DEL", prefix+":probe") // as if a minute had passed
	r.await(true)
	valkeytest.Eventually(t, "a key to pass unconfirmed", func() bool { return r.Admit(r.Now, storetest.Keyed("first", 1)) == nil })

	primary.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	if err := r.Admit(r.Now, storetest.Keyed("second", 1)); err == nil {
		t.Error("a key was taken")
	}
}

func TestAUserWhoMayNotWaitIsTurnedAway(t *testing.T) {
	t.Parallel()
	for _, program := range []string{valkeytest.Valkey, valkeytest.Redis} {
		server := valkeytest.Start(t, program)
		server.Do("ACL", "SETUSER", "hasty", "on", ">secret", "~*", "&*", "+@all", "-wait")
		_, err := connect(t, "redis://hasty:secret@"+server.Addr, Options{Timeout: patient}, &replica{})
		if err == nil || !strings.Contains(err.Error(), "may not run WAIT") {
			t.Errorf("%s: got %v", program, err)
		}
		// The manual of the first release gave this category.
		server.Do("ACL", "SETUSER", "hasty", "+@connection")
		open(t, "redis://hasty:secret@"+server.Addr, Options{Timeout: patient})
	}
}
