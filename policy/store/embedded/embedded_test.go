package embedded

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"mcplimit/policy/store"
	"mcplimit/policy/store/storetest"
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
		if len(s.counters.scopes) != 2 {
			t.Errorf("memory holds %v", s.counters.scopes)
		}
		if dir != "" {
			if after, _ := crashed(t, dir); len(after.counters.scopes) != 1 {
				t.Errorf("the file holds %v", after.counters.scopes)
			}
		}
	}
}

func TestACounterStaysSmall(t *testing.T) {
	s, l := open(t, Options{})
	for range 20_000 {
		l.Now = l.Now.Add(7 * time.Millisecond)
		l.Want(true, call(rate("r", 1e9)))
	}
	if n := len(s.counters.scopes["policy/r"][store.Digest{}].entries); n > 102 {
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

func TestAClockThatWasAheadBlocksNobodyForLong(t *testing.T) {
	_, l := open(t, Options{})
	l.Now = storetest.Start.AddDate(1, 0, 0)
	l.Want(true, call(rate("r", 1)))
	l.Now = storetest.Start
	l.Now = l.Now.Add(l.Want(false, call(rate("r", 1))).Counters[0].Wait)
	if l.Want(true, call(rate("r", 1))); l.Now.Sub(storetest.Start) > 2*time.Minute {
		t.Errorf("the caller waited until %v", l.Now)
	}
}

func TestFilesThatCannotBeUsedAreLeftAlone(t *testing.T) {
	for want, spoil := range map[string]func(*bolt.Tx) error{
		`format "2"`: func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) },
		"damaged":    func(tx *bolt.Tx) error { return tx.Bucket(countersBucket).Put(encodeKey(store.Key{}), []byte{200}) },
	} {
		dir := t.TempDir()
		s, _ := open(t, Options{Dir: dir})
		must(t, errors.Join(s.file.Update(spoil), s.Close()))
		for range 2 {
			if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), filepath.Join(dir, "counters.db")) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestASecondProcessIsTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		open(t, Options{Dir: dir})
		if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "in use by another mcplimit") {
			t.Errorf("got %v", err)
		}
	})
}

// BenchmarkMillionKeys times a flush and a start with a full rule.
func BenchmarkMillionKeys(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		s, err := Open(Options{Dir: dir})
		for i := 0; err == nil && i < DefaultMaxKeys; i++ {
			c := rate("r", 1e9)
			copy(c.Key.ID[:], strconv.Itoa(i))
			err = s.Admit(storetest.Start, call(c))
		}
		if err = errors.Join(err, s.Close()); err != nil {
			b.Fatal(err)
		}
	}
}
