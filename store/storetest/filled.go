package storetest

import (
	"time"

	"mcplimit/store"
)

// The stores' testdata were written by Fill, so neither of these functions may change.

func filledBucket() store.Counter {
	c := Rate("bucket", 1)
	c.Burst = 5
	return c
}

// Fill leaves the state of a bucket, a breaker, an anchored quota and a balance in a store. It
// calls midway before the last changes, which are to quotas and balances.
func (l *Timeline) Fill(midway func()) {
	l.Want(true, Call(Costing(5, filledBucket())))
	failing := l.Want(true, Call(Breaker("breaker", ann)))
	l.Settle(failing, store.Settlement{Health: store.Failing, RetryAfter: time.Hour})
	l.Adjust(nil, Grant(500, Balance("credits", 0), 1))
	l.Adjust(nil, Grant(10, billed(300, 0), 1))
	midway()
	l.Want(true, Call(Costing(20, Balance("credits", 0)), Costing(310, billed(300, 0))))
}

// WantFilled wants all that Fill leaves.
func (l *Timeline) WantFilled() {
	l.Now = l.Now.Add(2 * time.Minute)
	l.WantLeft(2, filledBucket())
	l.Want(false, Call(Breaker("breaker", ann)))
	l.WantLeft(480, Balance("credits", 0))
	l.WantLeft(0, billed(300, 0))
	l.Adjust(store.ErrIDReused, Grant(1, Balance("credits", 0), 1))
	if has, err := l.Store.HasGrants(l.Now, key("credits").Scope); !has || err != nil {
		l.Errorf("HasGrants is %v, %v", has, err)
	}
	l.Now = Start.AddDate(0, 1, 0)
	l.WantUsed(110, billed(300, 20))
}
