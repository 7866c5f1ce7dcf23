package storetest

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"mcplimit/store"
)

// The calls of a history each have a rate that is refunded, a slot, and perhaps one of a few keys.
const (
	historyRate, historySlots = 12, 3
	historyKeys               = 3
)

type ledger struct {
	spent, running int64
	keys           [historyKeys + 1]store.State // the last stands for no key
}

type event struct {
	key     int
	settles bool
	replay  bool
	outcome store.Outcome
}

type finding struct {
	admitted bool
	state    store.State
	spent    int64
}

// step is the sequential meaning of Admit and Settle.
func (l ledger) step(e event, got finding) (bool, ledger) {
	if e.settles {
		if e.outcome == store.Failed {
			l.spent--
		}
		if !e.replay {
			l.running--
			l.keys[e.key] = map[store.Outcome]store.State{
				store.Succeeded: store.Done, store.Failed: store.Fresh, store.Abandoned: store.Unknown,
			}[e.outcome]
		}
	} else {
		want := finding{state: l.keys[e.key]}
		mayRun := want.state == store.Fresh && l.running < historySlots
		want.admitted = l.spent < historyRate && (want.state == store.Done || mayRun)
		if want.admitted {
			l.spent++
			if want.state == store.Fresh {
				l.running, l.keys[e.key] = l.running+1, store.Running
			}
		}
		want.spent = l.spent
		if got != want {
			return false, l
		}
	}
	l.keys[historyKeys] = store.Fresh
	return true, l
}

// Linearizable checks with Porcupine that concurrent calls, spread over stores
// that share their state, could have happened one at a time.
func Linearizable(t *testing.T, stores ...store.Store) {
	model := porcupine.Model{
		Init: func() any { return ledger{} },
		Step: func(state, in, out any) (bool, any) { return state.(ledger).step(in.(event), out.(finding)) },
	}
	for seed := range uint64(30) {
		h := history{scope: "history " + strconv.FormatUint(seed, 10) + "/"}
		var callers sync.WaitGroup
		for caller := range 6 {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, uint64(caller))) //nolint:gosec // seeded on purpose
				for range 8 {
					h.call(t, stores[caller%len(stores)], random)
				}
			})
		}
		callers.Wait()
		if result := porcupine.CheckOperationsTimeout(model, h.operations, time.Minute); result != porcupine.Ok {
			t.Fatalf("history %d is %s: %+v", seed, result, h.operations)
		}
	}
}

type history struct {
	scope string
	clock atomic.Int64

	mu         sync.Mutex
	operations []porcupine.Operation
}

func (h *history) record(e event, do func() finding) {
	began := h.clock.Add(1)
	got := do()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, porcupine.Operation{Input: e, Output: got, Call: began, Return: h.clock.Add(1)})
}

func (h *history) call(t *testing.T, s store.Store, random *rand.Rand) {
	e, rate := event{key: min(random.IntN(2*historyKeys), historyKeys)}, Rate(h.scope+"rate", historyRate)
	rate.Refund = true
	a := Keyed(h.scope+strconv.Itoa(e.key), 1, rate, Slot(h.scope+"slot", historySlots))
	if e.key == historyKeys {
		a.Claims = nil
	}
	h.record(e, func() (got finding) {
		if err := s.Admit(Start, a); err != nil {
			t.Error(err)
		}
		for _, c := range a.Claims {
			got.state = c.State
		}
		got.admitted, got.spent = a.Admitted, a.Counters[0].Used
		return got
	})
	if !a.Admitted {
		return
	}
	e.settles, e.replay = true, a.Replay() != nil
	outcomes := []store.Outcome{store.Succeeded, store.Failed, store.Failed, store.Failed, store.Abandoned}
	e.outcome = outcomes[random.IntN(len(outcomes))]
	h.record(e, func() finding {
		if err := s.Settle(Start, a, store.Settlement{Outcome: e.outcome, Answer: "done"}); err != nil {
			t.Error(err)
		}
		return finding{}
	})
}
