package embedded

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcplimit/store"
	"mcplimit/store/storetest"
)

var call, rate, keyed = storetest.Call, storetest.Rate, storetest.Keyed

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, o Options) (*Store, *storetest.Timeline) {
	t.Helper()
	s, err := Open(o)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s, &storetest.Timeline{T: t, Store: s, Now: storetest.Start}
}

func TestContract(t *testing.T) {
	for _, place := range []string{"memory", "disk"} {
		t.Run(place, func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) store.Store {
				s, _ := open(t, Options{Dir: map[string]string{"disk": t.TempDir()}[place]})
				return s
			})
		})
	}
}

// crashed opens the files as a kill at this moment would leave them.
func crashed(t *testing.T, dir string) (*Store, *storetest.Timeline) {
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	return open(t, Options{Dir: copied})
}

func TestClaimsAndAnswersAreOnDiskWhenTheCallReturns(t *testing.T) {
	dir := t.TempDir()
	_, l := open(t, Options{Dir: dir})
	a := l.WantState(store.Fresh, keyed("a", 1))
	_, after := crashed(t, dir)
	after.WantState(store.Unknown, keyed("a", 1))
	l.Settle(a, store.Settlement{Answer: "yes"})
	_, after = crashed(t, dir)
	if answer := after.WantState(store.Done, keyed("a", 1)).Replay().Answer; answer != "yes" {
		t.Errorf("the answer is %q", answer)
	}
}

func TestCountsAreOnDiskWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, l := open(t, Options{Dir: dir})
		ctx, stop := context.WithCancel(t.Context())
		go s.Maintain(ctx, func(err error) { t.Error(err) })
		for i := range int64(3) {
			l.Want(true, call(rate("r", i+1)))
			time.Sleep(time.Second)
			_, after := crashed(t, dir)
			after.Want(false, call(rate("r", i+1)))
		}
		stop()
		synctest.Wait()
	})
}

func TestAFailedWriteTakesNothing(t *testing.T) {
	s, l := open(t, Options{})
	s.claims.records = failingRecords{s.claims.records}
	if err := s.Admit(l.Now, keyed("a", 1, rate("r", 1))); err == nil {
		t.Fatal("no error")
	}
	l.Want(true, call(rate("r", 1)))
	if len(s.claims.running) > 0 {
		t.Error("the key is still marked as running")
	}
}

type failingRecords struct{ records }

func (failingRecords) write([]change) error { return errors.New("disk full") }

func TestSweepingForgetsOnlyWhatHasExpired(t *testing.T) {
	for _, dir := range []string{"", t.TempDir()} {
		s, l := open(t, Options{Dir: dir, MaxRecordBytes: 1 << 20})
		day := rate("day", 1)
		day.Window = store.Window{Period: store.Day}
		slot := store.Counter{Key: store.Key{Scope: "slot"}, Kind: store.Slot, Limit: 1, Cost: 1}
		l.Want(true, call(rate("minute", 1), day, slot))
		l.Want(false, call(rate("refused", 0)))
		l.Settle(l.WantState(store.Fresh, keyed("big", 1)), store.Settlement{Answer: strings.Repeat("x", 2<<20)})
		must(t, errors.Join(s.Flush(), s.Sweep(l.Now)))
		if err := s.Admit(l.Now, keyed("new", 1)); !errors.Is(err, store.ErrFull) {
			t.Errorf("got %v from a full store", err)
		}
		l.Now = l.Now.Add(2 * time.Hour)
		must(t, errors.Join(s.Sweep(l.Now), s.Sweep(l.Now), s.Flush()))
		l.Want(false, call(day))
		l.Want(false, call(slot))
		l.WantState(store.Fresh, keyed("new", 1))
		if n := keys(s); n != 2 {
			t.Errorf("memory holds %d keys", n)
		}
	}
}

func keys(s *Store) (n int64) {
	s.counters.eachScope(func(s *scope) { n += s.size.Load() })
	return n
}

func TestACounterStaysSmall(t *testing.T) {
	s, l := open(t, Options{})
	for range 20_000 {
		l.Now = l.Now.Add(7 * time.Millisecond)
		l.Want(true, call(rate("r", 1e9)))
	}
	if n := len(place{scope: s.counters.scope("policy/r")}.findLocked().entries); n > 102 {
		t.Errorf("it has %d entries", n)
	}
}

func TestNewcomersToAFullRuleShareACounter(t *testing.T) {
	_, l := open(t, Options{MaxKeys: 2})
	caller := func(id byte) *store.Admission {
		c := rate("r", 2)
		c.Key.ID[0] = id
		return call(c)
	}
	for id := range byte(4) {
		if got := l.Want(true, caller(id)).Counters[0].Overflow; got != (id >= 2) {
			t.Errorf("caller %d: overflow is %v", id, got)
		}
	}
	l.Want(false, caller(4))
	l.Want(true, caller(0))
	l.Want(false, caller(0))
}
