package storetest

import (
	"testing"
	"time"

	"mcplimit/store"
)

const pause = 30 * time.Second

// Breaker returns a caller's counter for a breaker that opens at three failures.
func Breaker(name string, caller byte) store.Counter {
	return store.Counter{
		Key: key(name), Kind: store.Breaker, Limit: 3, Cost: 1, Pause: pause, Caller: store.Digest{caller},
	}
}

// circuit is a timeline of the calls under one breaker.
type circuit struct {
	Timeline
	name string
}

const ann, bob, cat = 1, 2, 3

func (c *circuit) want(admitted bool, caller byte) *store.Admission {
	c.Helper()
	return c.Want(admitted, Call(Breaker(c.name, caller)))
}

// calls makes one call for each state of health, and returns the reading after the last.
func (c *circuit) calls(caller byte, health ...store.Health) store.Reading {
	c.Helper()
	readings := make([]store.Reading, 1)
	for _, h := range health {
		c.Settle(c.want(true, caller), store.Settlement{Health: h, Readings: readings})
	}
	return readings[0]
}

func (c *circuit) wantWait(wait time.Duration, forAll bool, caller byte) {
	c.Helper()
	if got := c.want(false, caller).Counters[0]; got.Wait != wait || got.ForAll != forAll {
		c.Fatalf("the breaker reads %+v, want a wait of %v, and ForAll %v", got.Reading, wait, forAll)
	}
}

func testBreakers(t *testing.T, s store.Store) {
	const good, bad, down = store.Healthy, store.Failing, store.Unreachable
	for name, test := range map[string]func(*circuit){
		"one caller's failures shut out only that caller": func(c *circuit) {
			if c.calls(ann, bad, bad, good, bad, store.Unseen, bad).Opened || !c.calls(ann, bad).Opened {
				c.Error("it did not open at the third failure in a row")
			}
			c.wantWait(pause, false, ann)
			c.calls(bob, good)
			c.wantWait(pause, false, ann)
		},
		"two callers' failures shut out all, and one call tries": func(c *circuit) {
			straggler := c.want(true, cat)
			c.calls(ann, bad, bad)
			c.calls(bob, bad)
			c.Settle(straggler, store.Settlement{Health: good})
			c.wantWait(pause, true, cat)
			c.Now = c.Now.Add(pause)
			c.Want(false, Call(Breaker(c.name, cat), Rate("closed", 0))) // This takes no turn.
			c.calls(cat, store.Unseen, bad)
			c.wantWait(pause, true, bob)
			c.Now = c.Now.Add(pause)
			try := c.want(true, bob)
			c.want(false, cat)
			c.Settle(try, store.Settlement{Health: good})
			c.calls(cat, good, bad, bad, good)
		},
		"a server that is down shuts out all": func(c *circuit) {
			c.calls(ann, down, down, down)
			c.wantWait(pause, true, bob)
		},
		"a try that never ends holds up one pause": func(c *circuit) {
			c.calls(ann, down, down, down)
			c.Now = c.Now.Add(pause)
			c.want(true, bob)
			c.Now = c.Now.Add(pause)
			c.calls(cat, good, good)
		},
		"a caller who always fails cannot keep it open": func(c *circuit) {
			c.calls(ann, bad, bad, bad)
			c.calls(bob, bad)
			for range 2 {
				c.Now = c.Now.Add(pause)
				c.calls(ann, bad)
			}
			c.want(false, ann)
			c.calls(bob, good, good)
		},
		"Retry-After opens it at once": func(c *circuit) {
			c.Settle(c.want(true, ann), store.Settlement{Health: bad, RetryAfter: time.Second})
			c.wantWait(time.Second, false, ann)
			c.Settle(c.want(true, bob), store.Settlement{Health: bad, RetryAfter: time.Minute})
			c.wantWait(time.Minute, true, cat)
		},
		"old failures are forgotten": func(c *circuit) {
			c.calls(ann, bad, bad)
			c.Now = c.Now.Add(store.BreakerMemory)
			c.calls(ann, bad, bad, good)
		},
	} {
		t.Run(name, func(t *testing.T) { test(&circuit{Timeline{t, s, Start}, name}) })
	}
}
