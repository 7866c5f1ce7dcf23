package e2e

import (
	"context"
	"encoding/csv"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"mcplimit/store/valkey/valkeytest"
)

const (
	totalsPolicy = byUser + `name: totals
meter: {per: [user]}
rules:
  - {name: year, tools: [counted, paid], per: user, quota: 1000000000/year}
  - {name: credits, tools: paid, per: user, balance: 0, cost: {reserve: 10, result: _meta.credits}}
  - {name: once, tools: send, per: user, idempotency: {argument: key}}`
	reserved = 10

	// The steady user makes no call while a filter is killed, so their totals are known exactly. The exposed user
	// does, and a call that a kill breaks off may or may not have been charged.
	steady, exposed = "steady", "exposed"
)

// between is an amount that is known to lie within bounds.
type between struct{ least, most int64 }

func (b *between) add(least, most int64) {
	b.least += least
	b.most += most
}

// account is what one user must have been charged and granted.
type account struct {
	calls, credits between
	granted        int64
}

// books is a soak test that keeps its own accounts, to compare with the store's at the end.
type books struct {
	*testing.T
	replicas []*rig
	// alive is locked for writing while a filter is killed.
	alive sync.RWMutex

	mu       sync.Mutex
	arrived  map[string]bool // by the call's id
	runs     map[string]int  // by idempotency key
	accounts map[string]*account
	keys     int
}

func TestSoakTotals(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("make soak runs it")
	}
	newBooks := func(t *testing.T) *books {
		t.Parallel()
		accounts := map[string]*account{steady: {}, exposed: {}}
		return &books{T: t, arrived: map[string]bool{}, runs: map[string]int{}, accounts: accounts}
	}
	t.Run("embedded", func(t *testing.T) {
		b := newBooks(t)
		b.replicas = []*rig{startNow(t, setup{policy: totalsPolicy, server: b.serve, store: "embedded"})}
		b.run(b.killFilter)
	})
	t.Run("shared", func(t *testing.T) {
		b, servers := newBooks(t), newWatchedPair(t)
		first := startNow(t, setup{
			policy: totalsPolicy, server: b.serve, store: servers.sentinel.URL() + "?master_set=limits",
			flags: []string{"--store-timeout", "400ms"},
		})
		b.replicas = []*rig{first, first.sibling()}
		b.run(servers.stall, b.killFilter, servers.failOver, b.killFilter, servers.killPrimary, servers.freezePrimary)
	})
}

// run keeps up the traffic through rounds of all the faults, and then checks the totals.
func (b *books) run(faults ...func()) {
	ctx, stop := context.WithCancel(b.Context())
	var callers sync.WaitGroup
	repeat := func(pause time.Duration, do func()) {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(about(pause)) {
				do()
			}
		})
	}
	for _, user := range []string{steady, exposed} {
		times(3, func() { repeat(100*time.Millisecond, func() { b.call(user) }) })
		repeat(2*time.Second, func() { b.grant(user) })
	}
	func() {
		defer callers.Wait()
		defer stop()
		for end := time.Now().Add(*soakFor); time.Now().Before(end); {
			for _, fault := range faults {
				b.recover()
				fault()
			}
		}
	}()
	b.recover()
	b.check()
}

// recover waits until the replicas have told the store all that they know, and its replica has that too.
func (b *books) recover() {
	for _, r := range b.replicas {
		if r.store != "embedded" {
			r.awaitMetric(1, "store_up")
		}
	}
	time.Sleep(2*time.Second + about(time.Second))
}

func (b *books) replica() *rig { return b.replicas[draw(len(b.replicas))] }

func (b *books) killFilter() {
	b.alive.Lock()
	defer b.alive.Unlock()
	b.replica().restart(syscall.SIGKILL)
}

func (b *books) serve(c *call) {
	b.mu.Lock()
	b.arrived[c.id] = true
	if c.tool == "send" {
		b.runs[c.args.Get("key").Str]++
	}
	b.mu.Unlock()
	time.Sleep(about(60 * time.Millisecond))
	c.result(`{"content":[{"type":"text","text":"ok"}],"_meta":{"credits":` + c.args.Get("credits").Raw + `}}`)
}

// key returns a new idempotency key, or one of the last few hundred.
func (b *books) key(user string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if draw(2) == 0 {
		b.keys++
		return fmt.Sprint(user, b.keys)
	}
	return fmt.Sprint(user, b.keys-draw(300))
}

func (b *books) call(user string) {
	if user == steady {
		b.alive.RLock()
		defer b.alive.RUnlock()
	}
	id, tool, cost := newID(), []string{"counted", "paid", "send"}[draw(3)], int64(draw(2*reserved))
	arguments := fmt.Sprintf(`{"credits":%d}`, cost)
	if tool == "send" {
		arguments = fmt.Sprintf(`{"credits":0,"key":%q}`, b.key(user))
	}
	got := b.replica().post(toolCall(id, tool, arguments), "X-User: "+user)
	delivered, refused := got.text() == "ok", got.get("result.isError").Bool()

	b.mu.Lock()
	defer b.mu.Unlock()
	var calls, credits between
	switch {
	case tool == "send" || refused && !b.arrived[id]:
		return
	case delivered:
		calls, credits = between{1, 1}, between{cost, cost}
	case b.arrived[id]:
		calls, credits = between{1, 1}, between{min(cost, reserved), max(cost, reserved)}
	default:
		calls, credits = between{0, 1}, between{0, max(cost, reserved)}
	}
	b.accounts[user].calls.add(calls.least, calls.most)
	if tool == "paid" {
		b.accounts[user].credits.add(credits.least, credits.most)
	}
}

// grant runs the same command until it has succeeded twice. Now and then it is a charge.
func (b *books) grant(user string) {
	verb, amount, id := []string{"grant", "grant", "grant", "charge"}[draw(4)], int64(100+draw(300)), newID()
	for successes := 0; successes < 2 && b.Context().Err() == nil; time.Sleep(about(300 * time.Millisecond)) {
		b.alive.RLock()
		err := exec.CommandContext(b.Context(), binary, verb, "user="+user, "--rule", "credits",
			"--amount", fmt.Sprint(amount), "--id", id, "--admin", b.replica().filter.Ready[1]).Run()
		b.alive.RUnlock()
		if err == nil {
			successes++
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if verb == "grant" {
		b.accounts[user].granted += amount
	} else {
		b.accounts[user].credits.add(amount, amount)
	}
}

func (b *books) check() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, runs := range b.runs {
		if runs > 1 {
			b.Errorf("key %s ran %d times", key, runs)
		}
	}
	r := b.replicas[0]
	for user, want := range b.accounts {
		counters := r.counters("usage", "user="+user, "--tool", "paid")
		calls := counters.Get(`#(rule=="year").used`).Int()
		credits := counters.Get(`#(rule=="credits").used`).Int()
		left := counters.Get(`#(rule=="credits").remaining`).Int()
		b.Logf("%s has used %d calls and %d credits, and has %d left; the books say %+v", user, calls, credits, left, *want)
		if calls < want.calls.least || calls > want.calls.most || calls == 0 {
			b.Errorf("%s: the calls do not add up", user)
		}
		if credits < want.credits.least || credits > want.credits.most || left != max(want.granted-credits, 0) {
			b.Errorf("%s: the balance is not its grants less its charges", user)
		}
		for column, charged := range map[string]int64{"charged_year": calls, "charged_credits": credits} {
			if exported := b.exported(user, column); exported != charged {
				b.Errorf("%s: the export's %s is %d, and the counter has %d", user, column, exported, charged)
			}
		}
	}
	b.Logf("%d calls reached the server, with %d keys", len(b.arrived), len(b.runs))
}

// exported adds up one column of a user's rows.
func (b *books) exported(user, column string) (sum int64) {
	r := b.replicas[0]
	rows, err := csv.NewReader(strings.NewReader(r.command("export", "--admin", r.filter.Ready[1]))).ReadAll()
	must(b, err)
	for _, row := range rows[1:] {
		amount, err := strconv.ParseInt(row[slices.Index(rows[0], column)], 10, 64)
		must(b, err)
		if row[slices.Index(rows[0], "user")] == user {
			sum += amount
		}
	}
	return sum
}

// watchedPair is a primary and its replica, under a Sentinel. Each fault returns once they are that again.
type watchedPair struct {
	primary, follower, sentinel *valkeytest.Server
}

func newWatchedPair(t *testing.T) *watchedPair {
	primary := valkeytest.Start(t, valkeytest.Valkey, "--repl-diskless-sync-delay", "0")
	return &watchedPair{primary, primary.Replica(), primary.Sentinel()}
}

// stall is an outage that is too short for a failover.
func (p *watchedPair) stall() {
	defer p.primary.Freeze()()
	time.Sleep(700 * time.Millisecond)
}

func (p *watchedPair) failOver() {
	p.sentinel.Do("SENTINEL", "FAILOVER", "limits")
	p.awaitSwitch(func() {})
}

func (p *watchedPair) killPrimary() {
	p.primary.Kill()
	p.awaitSwitch(p.primary.Revive)
}

// freezePrimary has the old primary wake up after the failover, and go on as a primary for a while.
func (p *watchedPair) freezePrimary() { p.awaitSwitch(p.primary.Freeze()) }

// awaitSwitch waits for the replica to be promoted, mends the old primary, and waits until that follows.
func (p *watchedPair) awaitSwitch(mend func()) {
	p.sentinel.Await(p.follower.Port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "limits")
	mend()
	p.primary, p.follower = p.follower, p.primary
	p.follower.Await("master_link_status:up", "INFO", "replication")
	p.sentinel.Await("master-link-status ok", "SENTINEL", "REPLICAS", "limits")
}
