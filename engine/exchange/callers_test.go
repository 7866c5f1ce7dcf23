package exchange

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/store/valkey"
	"mcplimit/store/valkey/valkeytest"
)

// These tests show that one caller cannot spend, read, cancel or starve what is another's.

var bob = claims{"sub": "bob"}

// as makes the next requests this caller's. Headers are "name: value".
func (w *world) as(caller claims, headers ...string) *world {
	w.caller, w.headers = caller, nil
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		w.headers = append(w.headers, mcp.Header{Name: name, Value: value})
	}
	return w
}

// share moves the world to a shared store, which keeps the world's time.
func (w *world) share(server *valkeytest.Server) *world {
	address, err := valkey.ParseURL(server.URL(), "")
	w.must(err)
	shared, err := valkey.Open(w.Context(), address, valkey.Options{
		Timeout: time.Minute, Standby: w.engine.Store, Listener: w.engine, Log: w.engine.Log, Simulated: true,
		Failed: func(err error) { w.Error(err) }, Timed: func(time.Duration) {}, Reachable: func(bool) {},
	})
	w.must(err)
	w.Cleanup(func() { w.must(shared.Close()) })
	w.engine.Store, w.engine.Fleet = shared, shared
	return w
}

// onEachStore runs a test with two replicas that share a store, and with one that stands for both.
func onEachStore(t *testing.T, policy string, test func(t *testing.T, a, b *world)) {
	t.Run("embedded", func(t *testing.T) {
		a := newWorld(t, policy)
		b := *a
		test(t, a, &b)
	})
	t.Run("shared", func(t *testing.T) {
		server := valkeytest.Start(t, valkeytest.Valkey)
		test(t, newWorld(t, policy).share(server), newWorld(t, policy).share(server))
	})
}

func callOf(id int, tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, tool, arguments)
}

func resultOf(id int, text string) string {
	return fmt.Sprintf(`{"id":%d,"result":{"structuredContent":{"text":%q}}}`, id, text)
}

// start sends a request, wants this done with it, and leaves it open.
func (w *world) start(body string, want Action) *Exchange {
	w.Helper()
	x, step := w.send("/mcp", body)
	if step.Do != want {
		w.Fatalf("%.100s: got action %d, want %d: %.300s", body, step.Do, want, step.Body)
	}
	return x
}

// gets has the server answer a request with reply, and wants the client to get these words.
func (w *world) gets(body, reply, words string) *world {
	w.Helper()
	if got, _ := w.exchange("/mcp", body, mcp.JSON, reply); !strings.Contains(got, words) {
		w.Fatalf("%.100s: got %.400s, want %.100s", body, got, words)
	}
	return w
}

// resumes has a reply come on another request's stream, and wants the client to get these words.
func (w *world) resumes(reply, words string) {
	w.Helper()
	if got, _ := w.exchange("/mcp", `{"id":"stream","method":"subscriptions/listen"}`, mcp.EventStream, "data: "+reply+"\n\n"); !strings.Contains(got, words) {
		w.Fatalf("got %.400s, want %.100s", got, words)
	}
}

const (
	inSession = "mcp-session-id: s"
	cancelOne = `{"method":"notifications/cancelled","params":{"requestId":1}}`
	bySubject = "name: p\nidentity: {user: {claim: sub}}\n"
	budgets   = `
  - {name: small, tools: small, result: 100}
  - {name: large, tools: large, result: 10000}`
)

func TestKnowingAnothersSessionGivesNoHoldOnItsCalls(t *testing.T) {
	const policy = `
name: p
identity: {user: [{claim: sub}, {header: x-user}], theme: {header: x-theme}}
rules:
  - {name: slots, per: user, concurrency: 1}` + budgets
	long := strings.Repeat("x", 500)
	for name, become := range map[string]func(*world, string, ...string) *world{
		"by a claim": func(w *world, user string, more ...string) *world {
			return w.as(claims{"sub": user}, append(more, inSession)...)
		},
		"by a header": func(w *world, user string, more ...string) *world {
			return w.as(claims{}, append(more, inSession, "x-user: "+user)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, policy, func(t *testing.T, a, b *world) {
				become(a, "ann")
				bobs := become(b, "bob").start(callOf(1, "small", `{}`), Forward)
				a.gets(callOf(1, "large", `{}`), resultOf(1, long), long) // her id is not taken
				bobs.Close(b.now)
				a.gets(callOf(1, "large", `{}`), resultOf(1, long), long) // nor held to his budget
				a.resumes(resultOf(1, long), long)

				anns := a.start(callOf(1, "free", `{}`), Forward)
				b.start(cancelOne, Forward).Close(b.now)
				bobs = b.start(callOf(1, "free", `{}`), Forward)
				a.gets(callOf(2, "free", `{}`), "", "Concurrency") // he has not cancelled her call
				a.start(cancelOne, Forward).Close(a.now)
				a.gets(callOf(2, "free", `{}`), resultOf(2, "ok"), `"ok"`) // nor kept her from doing so
				if bobs.Wake(b.now).Do != Wait || anns.Wake(a.now).Do != Answer {
					t.Error("the wrong call was cancelled")
				}

				// She does not become someone else by a header that nothing counts by.
				a.start(callOf(3, "small", `{}`), Forward)
				become(b, "ann", "x-theme: dark").gets(`{"id":3,"method":"ping"}`, resultOf(3, long), "100 bytes")
			})
		})
	}
}

func TestATaskOfTheSameNameKeepsItsOwnBudget(t *testing.T) {
	onEachStore(t, bySubject+"rules:"+budgets, func(_ *testing.T, a, b *world) {
		const task = `{"id":1,"result":{"task":{"taskId":"1","status":"working"}}}`
		long, fetch := strings.Repeat("x", 500), `{"id":2,"method":"tasks/result","params":{"taskId":"1"}}`
		a.gets(callOf(1, "large", `{}`), task, "working")
		b.as(bob).gets(callOf(1, "small", `{}`), task, "working").gets(fetch, resultOf(2, long), `"rule":"small"`)
		a.gets(fetch, resultOf(2, long), long)
	})
}

func TestPingsLeaveNothingInASharedStore(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey)
	w := newWorld(t, bySubject+"rules:"+budgets).share(server).as(ann, inSession)
	w.start(`{"id":1,"method":"ping"}`, Forward).Close(w.now)
	w.start(callOf(2, "free", `{}`), Forward).Close(w.now)
	w.start(`{"id":3,"method":"ping"}`, Forward).Close(w.now) // is answered after the others have been written
	if keys := server.Do("DBSIZE"); keys != "1" {
		t.Errorf("the store has %s keys, want the call's alone", keys)
	}
}

func TestAKeyAndACursorReachOnlyTheCallersOwnAnswer(t *testing.T) {
	onEachStore(t, bySubject+`rules:
  - {name: once, tools: send, per: user, idempotency: {argument: key}}
  - {name: parts, tools: read, result: 700, fragments: {field: text, argument: cursor, next: next}}`, func(t *testing.T, a, b *world) {
		send := callOf(1, "send", `{"key":"k"}`)
		running := a.start(callOf(1, "send", `{"key":"slow"}`), Forward)
		defer running.Close(a.now)
		a.gets(send, resultOf(1, "hers"), "hers")
		b.as(bob).gets(send, resultOf(1, "his"), `"his"`).gets(callOf(1, "send", `{"key":"slow","other":1}`), resultOf(1, "his"), `"his"`)
		a.gets(send, "", "hers")

		part, _ := a.exchange("/mcp", callOf(1, "read", `{}`), mcp.JSON, resultOf(1, strings.Repeat("secret", 300)))
		next := callOf(1, "read", `{"cursor":`+gjson.Get(part, "result.structuredContent.next").Raw+`}`)
		if got, forwarded := b.exchange("/mcp", next, mcp.JSON, resultOf(1, strings.Repeat("public", 300))); !forwarded || strings.Contains(got, "secret") || !strings.Contains(got, "changed") {
			t.Errorf("her cursor gave him %s", got)
		}
	})
}

func TestOneCallerCannotFillTheRecords(t *testing.T) {
	onEachStore(t, bySubject+`rules: [{name: once, per: user, idempotency: {argument: key}, keep: 1h}]`, func(_ *testing.T, a, b *world) {
		a.engine.Limits.MaxRecords, b.engine.Limits.MaxRecords = 400_000, 400_000
		keyed := func(key int) string { return callOf(1, "send", fmt.Sprintf(`{"key":%d}`, key)) }
		large := resultOf(1, strings.Repeat("x", 60_000))
		beside := a.start(keyed(0), Forward)
		a.gets(keyed(1), `{"id":1,"error":{"message":"`+strings.Repeat("x", 200_000)+`"}}`, "xxx") // frees its key, and costs nothing
		a.gets(keyed(1), large, "xxx").gets(keyed(1), "", "xxx").gets(keyed(2), large, "xxx")
		b.gets(keyed(3), large, "(max-records-share)").gets(keyed(2), "", "xxx")

		// A call that was let in before the share ran out still runs only once.
		beside.ResponseHeaders(a.now, head(mcp.JSON), false)
		beside.ResponseBody(a.now, large, true)
		a.gets(keyed(0), "", "has already run")

		b.as(bob).gets(keyed(3), large, "xxx")
		a.after(time.Hour).gets(keyed(3), large, "xxx")
	})
}

func TestOneCallerCannotFillASharedQueue(t *testing.T) {
	onEachStore(t, bySubject+`rules: [{name: slots, concurrency: 1, wait: 1m}]`, func(t *testing.T, w, _ *world) {
		w.engine.Limits.MaxWaiters = 4
		running := w.start(aCall, Forward)
		var anns []*Exchange
		for range 4 {
			anns = append(anns, w.start(aCall, Wait))
		}
		w.start(aCall, Answer)
		bobs := []*Exchange{w.as(bob).start(aCall, Wait), w.start(aCall, Wait)}
		w.start(aCall, Answer) // each has half
		for _, x := range anns[2:] {
			if step := x.Wake(w.now); !strings.Contains(step.Body, "Concurrency") {
				t.Errorf("a waiter who lost her place got %+v", step)
			}
		}
		for i, x := range append(anns[:2], bobs...) {
			if running.Close(w.now); x.Wake(w.now).Do != Forward {
				t.Fatalf("waiter %d missed its turn", i)
			}
			running = x
		}
		if n := w.engine.queues.Len(); n != 0 {
			t.Errorf("%d waiters are left", n)
		}
	})
}

// holding has the server send the beginning of a result, and reports whether that is held.
func (w *world) holding(beginning string) (_ *Exchange, held bool) {
	x := w.start(aCall, Forward)
	x.ResponseHeaders(w.now, head(mcp.JSON), false)
	return x, x.ResponseBody(w.now, beginning, false).Do == Wait
}

// left is 0 if nothing is held, and no caller is remembered.
func (p *pools) left() (n int64) {
	for _, each := range []*fairshare.Pool{&p.results, &p.requests, &p.observed} {
		bytes, callers := each.Used()
		n += bytes + int64(callers)
	}
	return n
}

func callOfSize(tool string, size int) string {
	return callOf(1, tool, `{"a":"`+strings.Repeat("x", size-len(callOf(1, tool, `{"a":""}`)))+`"}`)
}

func TestOneCallerCannotTakeAllTheMemory(t *testing.T) {
	const size, room = 100_000, 20
	padding := strings.Repeat("x", size)
	for name, hold := range map[string]func(*world) (*Exchange, bool){
		"with results": func(w *world) (*Exchange, bool) { return w.holding((`{"result":{"a":"` + padding)[:size]) },
		"with waiting requests": func(w *world) (*Exchange, bool) {
			x, step := w.send("/mcp", callOfSize("slow", size))
			return x, step.Do == Wait
		},
		"with running requests": func(w *world) (*Exchange, bool) {
			x, step := w.send("/mcp", callOfSize("other", size))
			return x, step.Do == Forward
		},
		"with requests that never end": func(w *world) (*Exchange, bool) {
			x := w.begin("/mcp")
			return x, x.RequestBody(w.now, padding, false).Do == Wait
		},
	} {
		w := newWorld(t, bySubject+`rules: [{name: results, result: 1MB}, {name: slots, tools: slow, concurrency: 1, wait: 1m}]`)
		w.engine.Limits.MaxHeld = room * size
		all := []*Exchange{w.start(callOf(1, "slow", `{}`), Forward)}
		var got []int
		for _, caller := range []claims{ann, bob, {}} {
			count := 0
			for range room {
				x, held := hold(w.as(caller))
				if all = append(all, x); held {
					count++
				}
			}
			got = append(got, count)
		}
		for _, x := range all {
			x.Close(w.now)
		}
		if left := w.engine.memory.left(); fmt.Sprint(got) != "[10 5 3]" || left != 0 {
			t.Errorf("%s, three callers in turn held %v, and %d bytes are left", name, got, left)
		}
	}
}

func TestACallersShareOfTheMemoryIsToldFromAllOfIt(t *testing.T) {
	const size = 100_000
	w := newWorld(t, bySubject+`rules: [{name: results, result: 1MB}]`)
	w.engine.Limits.MaxHeld = 2 * size
	var got []string
	for _, caller := range []claims{ann, ann, bob, {}} {
		x, _ := w.as(caller).holding((`{"result":{"a":"` + strings.Repeat("x", size))[:size])
		defer x.Close(w.now)
		got = append(got, x.outcome.Rule)
	}
	if want := []string{"", "(max-held-share)", "", "(max-held)"}; !slices.Equal(got, want) {
		t.Errorf("refused by %q, want %q", got, want)
	}
}

func TestARequestWithoutRoomIsRefusedOnlyForRulesThatAreEnforced(t *testing.T) {
	w := newWorld(t, bySubject+`rules:
  - {name: calls, rate: 2/hour}
  - {name: results, tools: checked, result: 1MB}
  - {name: slots, concurrency: 1, shadow: true}`)
	w.engine.Limits.MaxHeld = 100_000
	w.gets(callOfSize("checked", 200_000), "", "The call was not made: too many large")
	x, step := w.send("/mcp", callOfSize("watched", 200_000))
	if x.Close(w.now); step.Do != Forward || !step.Detach {
		t.Errorf("a call that only shadow watches got %d, and is watched: %v", step.Do, !step.Detach)
	}
	if x = w.start(aCall, Forward); x.outcome.Rule != "" {
		t.Errorf("%s kept what that call took", x.outcome.Rule)
	}
	w.denied(`"calls"`)
}

func TestRequestsAndShadowLeaveTheRoomForResults(t *testing.T) {
	const size = 100_000
	w := newWorld(t, bySubject+`rules:
  - {name: results, tools: search, result: 1MB}
  - {name: time, tools: timed, timeout: 1m}
  - {name: trial, tools: [tried, queued], result: 1MB, shadow: true}
  - {name: turns, tools: queued, rate: 1/second, wait: 5m}`)
	w.engine.Limits.MaxHeld = 20 * size
	waiting := 0
	for range 30 {
		if _, step := w.as(bob).send("/mcp", callOfSize("queued", size)); step.Do == Wait {
			waiting++
		}
		if x, step := w.as(ann).send("/mcp", callOfSize("tried", size)); !step.Detach {
			x.ResponseHeaders(w.now, head(mcp.JSON), false)
			x.ResponseBody(w.now, `{"result":{"a":"`+strings.Repeat("x", size), false)
		}
	}
	w.start(callOfSize("timed", size), Forward)
	for range 30 {
		w.send("/mcp", callOfSize("timed", size))
	}
	if _, held := w.holding(`{"result":{"a":"` + strings.Repeat("x", size)); !held || waiting != 10 {
		t.Errorf("held is %v, and %d requests wait", held, waiting)
	}
}

func TestOneCallerCannotMakeAllTheCounters(t *testing.T) {
	const policy = "name: p\nidentity: {user: [{header: x-user}, {claim: sub}]}\nrules: [{name: each, per: [user, tool], rate: 2/hour}]"
	onEachStore(t, policy, func(t *testing.T, w, _ *world) {
		w.engine.Limits.MaxKeys = 40
		invent := func(prefix string) (admitted int) {
			for i := range 50 {
				if _, forwarded := w.exchange("/mcp", callOf(1, fmt.Sprint(prefix, i), `{}`), mcp.JSON); forwarded {
					admitted++
				}
			}
			return admitted
		}
		got := []int{invent("a"), invent("b")} // her share of 10, and 2 on one further counter
		w.after(59 * time.Minute)
		got = append(got, invent("a")) // those 10 are still exact, and are now kept alive
		w.after(2 * time.Minute)
		got = append(got, invent("c"))
		w.as(bob)
		got = append(got, invent("a"))
		w.as(ann, "x-user: somebody she acts for")
		got = append(got, invent("a"))
		w.as(ann).after(time.Hour)
		if got = append(got, invent("d")); fmt.Sprint(got) != "[12 0 10 2 12 12 12]" || w.engine.keys.Full() != 1 {
			t.Errorf("admitted %v, and %d shares are used up", got, w.engine.keys.Full())
		}
	})
}

func TestAShareOfTheCountersIsMeasuredByASample(t *testing.T) {
	w := newWorld(t, bySubject+"rules: [{name: each, per: [user, tool], rate: 1/hour}]")
	const share = 8 * 1024
	w.engine.Limits.MaxKeys = 4 * share
	made := 0
	for ; made < 2*share; made++ {
		if _, forwarded := w.exchange("/mcp", callOf(1, fmt.Sprint(made), `{}`), mcp.JSON); !forwarded {
			break
		}
	}
	if made < share*3/4 || made > share*5/4 { // eight standard deviations
		t.Errorf("she made %d counters", made)
	}
}

func TestOneCallerCannotPushOutTheKeptLists(t *testing.T) {
	w := newWorld(t, `catalog: {reread: {every: 1h}}`)
	list := func(cursor int) string {
		return fmt.Sprintf(`{"id":1,"method":"tools/list","params":{"cursor":"%d"}}`, cursor)
	}
	const pages = 20
	for page := range pages {
		w.gets(list(page), `{"id":1,"result":{"tools":[{"name":"hers"}]}}`, "hers")
	}
	large := `{"id":1,"result":{"tools":[{"name":"his"}]` + strings.Repeat(" ", 1<<20) + `}}`
	for page := range 80 {
		w.as(bob).gets(list(page), large, `"his"`)
	}
	for page := range pages {
		w.as(ann).gets(list(page), "", "hers")
	}
}

func TestAnIDThatIsUsedAgainLaterDoesNotFreeARefusedResult(t *testing.T) {
	long := strings.Repeat("x", 500)
	onEachStore(t, bySubject+"rules:"+budgets, func(_ *testing.T, a, b *world) {
		a.as(ann, inSession).gets(callOf(1, "small", `{}`), resultOf(1, long), "100 bytes")
		a.gets(callOf(2, "small", `{}`), resultOf(2, ""), "") // By now the store has all that went before.
		b.as(ann, inSession).after(2*time.Hour).start(callOf(1, "free", `{}`), Forward).Close(b.now)
		b.resumes(resultOf(1, long), "100 bytes")
	})
}
