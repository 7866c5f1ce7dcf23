package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"mcplimit/store"
	"mcplimit/store/storetest"
)

func TestAKillLosesNoChangeToAQuotaOrABalance(t *testing.T) {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	credits, month := storetest.Costing(10, storetest.Balance("credits", 0)), storetest.Quota("month", 5)
	late := storetest.Charge(7, credits, 2)
	late.Eventual = true
	var running *store.Admission
	for _, step := range []struct {
		do             func()
		credits, month int64
	}{
		{func() { l.Adjust(nil, storetest.Grant(100, credits, 1)) }, 100, 5},
		{func() { running = l.Want(true, call(credits, month)) }, 90, 4},
		{func() { l.Settle(running, storetest.FinalCost(3, credits)) }, 97, 4},
		{func() { must(t, s.Flush()) }, 97, 4},
		{func() { l.Adjust(nil, late) }, 90, 4},
		{func() { must(t, s.Reset(l.Now, call(credits, month))) }, 90, 5},
	} {
		step.do()
		_, after := crashed(t, dir)
		after.WantLeft(step.credits, credits)
		after.WantLeft(step.month, month)
	}
	_, after := crashed(t, dir)
	if !after.Adjust(nil, late).Repeated {
		t.Error("the id was lost")
	}
}

func TestHalfAStepIsNotReplayed(t *testing.T) {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	first, second := storetest.Quota("first", 5), storetest.Quota("second", 5)
	l.Want(true, call(first, second))
	l.Want(true, call(first, second))
	log := s.journal.log
	log.ring[(log.head-1)%uint64(len(log.ring))] ^= 0xff
	_, after := crashed(t, dir)
	after.WantUsed(1, first)
	after.WantUsed(1, second)
}

// shrinkLog makes the ring small, so that a few calls fill it.
func shrinkLog(t *testing.T, s *Store) {
	const size = 4096
	log := s.journal.log
	whole := log.ring
	log.ring = whole[:size]
	must(t, os.Truncate(log.path, size))
	t.Cleanup(func() { log.ring = whole })
}

func TestTheLogGoesRound(t *testing.T) {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	shrinkLog(t, s)
	month := storetest.Quota("month", 1000)
	for round := range int64(5) {
		must(t, s.Flush())
		for range 50 {
			l.Want(true, call(month))
		}
		_, after := crashed(t, dir)
		after.WantUsed(50*(round+1), month)
	}
}

func TestAFullLogRefusesOnlyWhatMustNotBeForgotten(t *testing.T) {
	s, l := open(t, Options{Dir: t.TempDir()})
	shrinkLog(t, s)
	credits, month := storetest.Balance("credits", 10), storetest.Quota("month", 1000)
	for range 200 {
		l.Want(true, call(month))
	}
	if err := s.Admit(l.Now, call(credits)); !errors.Is(err, errUnwritten) || len(s.journal.log.filling) == 0 {
		t.Errorf("got %v, and %d calls for a flush", err, len(s.journal.log.filling))
	}
	must(t, s.Flush())
	l.Want(true, call(credits))
}

func TestALogThatTheDiskDoesNotBackFailsNoCall(t *testing.T) {
	s, l := open(t, Options{Dir: t.TempDir()})
	must(t, os.Truncate(s.journal.log.path, 0))
	l.Want(true, call(storetest.Quota("month", 1)))
	l.Want(false, call(storetest.Quota("month", 1)))
}

func TestACleanCloseLeavesNoLog(t *testing.T) {
	dir := t.TempDir()
	s, l := open(t, Options{Dir: dir})
	month := storetest.Quota("month", 5)
	l.Want(true, call(month))
	must(t, s.Close())
	if _, err := os.Stat(filepath.Join(dir, "counters.log")); err == nil {
		t.Error("the log is still there")
	}
	_, l = open(t, Options{Dir: dir})
	l.WantUsed(1, month)
}

func TestABalanceRefusesNewcomersToAFullRuleUnlessTheyHaveAGrant(t *testing.T) {
	_, l := open(t, Options{MaxKeys: 1})
	first, second := storetest.Balance("credits", 5), storetest.Balance("credits", 5)
	second.Key.ID[0] = 1
	l.Want(true, call(first))
	if c := l.Want(false, call(second)).Counters[0]; !c.Overflow {
		t.Errorf("the counter is %+v", c)
	}
	l.Adjust(nil, storetest.Grant(1, second, 0))
	l.Want(true, call(second))
	l.WantLeft(4, first)
}
