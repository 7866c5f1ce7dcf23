package valkey

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

func TestKeeperKeepsItsContract(t *testing.T) {
	t.Parallel()
	for _, server := range []*valkeytest.Server{
		valkeytest.Start(t, valkeytest.Valkey), valkeytest.Start(t, valkeytest.Redis), valkeytest.Cluster(t, valkeytest.Valkey)[0],
	} {
		storetest.Keeper(t, open(t, server.URL(), Options{Timeout: patient}))
	}
}

func TestKeptResultsLeaveTheServersMemoryToCounters(t *testing.T) {
	t.Parallel()
	const most = 16 << 20
	server := valkeytest.Start(t, valkeytest.Valkey, "--maxmemory", strconv.Itoa(most))
	r := open(t, server.URL(), Options{Timeout: patient})
	keepAll := func(first byte) (kept int) {
		for id := first; id < first+60; id++ {
			ok, err := r.Keep(t.Context(), time.Now(), storetest.KeptOf(id, id, 200), store.DefaultMaxKept)
			if err != nil {
				t.Fatal(err)
			}
			if ok {
				kept++
			}
		}
		return kept
	}
	kept := keepAll(0)
	used, _ := strconv.Atoi(regexp.MustCompile(`used_memory:(\d+)`).FindStringSubmatch(server.Do("INFO", "memory"))[1])
	if kept < 10 || kept > 20 || used > most/2 {
		t.Errorf("%d results were kept, and %d bytes are used", kept, used)
	}
	// Where something else has taken half of the memory, nothing is kept.
	server.Do("FLUSHALL")
	for i := range 80 {
		server.Do("SET", strconv.Itoa(i), strings.Repeat("x", 100<<10))
	}
	kept = keepAll(100)
	if kept > 0 {
		t.Errorf("%d results were kept in a server that is half full", kept)
	}
}
