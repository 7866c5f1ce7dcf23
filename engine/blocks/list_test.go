package blocks

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

var noon = time.Date(2028, 1, 10, 12, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func emptyStore(t testing.TB) store.BlockList {
	s, err := embedded.Open(embedded.Options{})
	must(t, err)
	return s
}

// on returns a block on pairs such as "user=ann".
func on(pairs ...string) (b Block) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		b.Caller = append(b.Caller, Value{name, value})
	}
	b.ID = IDOf(b.Caller)
	return b
}

type noProxy struct{}

func (noProxy) Attribute(string) []string          { return nil }
func (noProxy) Metadata(string, []string) []string { return nil }
func (noProxy) Claim(string) []string              { return nil }

// caller returns a caller with headers such as "user=ann", under a policy that has an identity for each.
func caller(t testing.TB, pairs ...string) *identity.Caller {
	text, headers := "endpoints: /mcp\nidentity:\n", mcp.Headers{{Name: ":path", Value: "/mcp"}}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		text += "  " + name + ": {header: " + name + ", split: ' '}\n"
		headers = append(headers, mcp.Header{Name: name, Value: value})
	}
	p, problems := policy.Parse("p.yaml", []byte(text))
	must(t, problems.Err())
	return p.Begin(headers, noProxy{}).Caller
}

func TestABlockStopsWhoeverHasAllItsValues(t *testing.T) {
	l := List{Store: emptyStore(t)}
	long := strings.Repeat("x", 300)
	must(t, l.Add(t.Context(), noon, on("org=acme", "user=ann"), on("group=bots"),
		on("key="+identity.Record("k1", true)), on("user="+identity.Record(long, false))))
	for pairs, stopped := range map[string]bool{
		"org=acme,user=ann": true, "org=acme,user=bob": false, "org=other,user=ann": false, "user=ann": false,
		"group=staff bots": true, "group=Bots": false, "team=bots": false,
		"key=k1": true, "key=k2": false, "key=" + identity.Record("k1", true): false,
		"user=" + long: true, "user=" + long + "x": false,
	} {
		if got := l.Find(noon, caller(t, strings.Split(pairs, ",")...)) != nil; got != stopped {
			t.Errorf("%s: stopped is %v", pairs, got)
		}
	}
}

func TestABlockEndsOnTimeAndThenCostsNothing(t *testing.T) {
	l, ann := List{Store: emptyStore(t)}, caller(t, "org=acme", "user=ann")
	short, long := on("org=acme"), on("user=ann")
	short.Until, long.Until = noon.Add(time.Minute), noon.Add(time.Hour)
	must(t, l.Add(t.Context(), noon, short, long))
	if got := l.Find(noon, ann); got.ID != long.ID || l.Find(long.Until.Add(-1), ann) == nil || l.Find(long.Until, ann) != nil {
		t.Errorf("the caller is told of %v, or the block does not end at %v", got, long.Until)
	}
	must(t, l.Refresh(t.Context(), long.Until))
	if l.Any() {
		t.Error("calls are still compared with blocks that have ended")
	}
}

func TestReplicasThatBlockAtOnceLoseNoBlock(t *testing.T) {
	shared := emptyStore(t)
	var replicas sync.WaitGroup
	for r := range 4 {
		replicas.Go(func() {
			l := List{Store: shared}
			for i := range 25 {
				if err := l.Add(t.Context(), noon, on("user="+strconv.Itoa(100*r+i))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	replicas.Wait()
	restarted := List{Store: shared}
	must(t, restarted.Refresh(t.Context(), noon))
	if n := len(restarted.All(noon)); n != 100 {
		t.Errorf("%d blocks are left", n)
	}
}

func TestAReplicaWritesBackWhatTheStoreHasLost(t *testing.T) {
	l := List{Store: emptyStore(t)}
	must(t, l.Add(t.Context(), noon, on("user=ann")))
	l.Store = emptyStore(t)
	must(t, l.Refresh(t.Context(), noon))
	newcomer := List{Store: l.Store}
	must(t, newcomer.Refresh(t.Context(), noon))
	if l.Find(noon, caller(t, "user=ann")) == nil || newcomer.Find(noon, caller(t, "user=ann")) == nil {
		t.Error("the block is gone")
	}
}

func TestAListThatCannotBeReadIsLeftAsItIs(t *testing.T) {
	for _, text := range []string{`{"format":2,"blocks":7}`, `{"format":1,"blocks":[{}]}`, `{`} {
		l := List{Store: emptyStore(t)}
		must(t, l.Store.SaveBlocks(t.Context(), 0, store.Document{Version: 1, Text: text}))
		err := l.Add(t.Context(), noon, on("user=ann"))
		if stored, _ := l.Store.LoadBlocks(t.Context(), 0); !errors.Is(err, ErrUnreadable) || stored.Text != text {
			t.Errorf("%s has become %s (%v)", text, stored.Text, err)
		}
	}
}

func full(t testing.TB) *List {
	l, all := &List{Store: emptyStore(t)}, make([]Block, Max)
	for i := range all {
		all[i] = on("user=" + strconv.Itoa(i))
	}
	must(t, l.Add(t.Context(), noon, all...))
	return l
}

func TestTheNumberOfBlocksIsBounded(t *testing.T) {
	l := full(t)
	must(t, l.Add(t.Context(), noon, on("user=1")))
	if err := l.Add(t.Context(), noon, on("user=ann")); !errors.Is(err, ErrTooMany) {
		t.Error(err)
	}
}

func BenchmarkFind(b *testing.B) {
	for name, l := range map[string]*List{"no block": {}, "10,000 blocks": full(b)} {
		b.Run(name, func(b *testing.B) {
			ann := caller(b, "user=ann")
			for b.Loop() {
				l.Find(noon, ann)
			}
		})
	}
}
