package timeline

import (
	"fmt"
	"slices"
	"time"

	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/policy/conf"
	"mcplimit/store"
)

// grant is credit that a step's caller is given just before its first call.
type grant struct {
	rule   string
	amount int64
}

func (r *reader) readGrants(n conf.Node) (grants []grant) {
	for _, e := range n.Entries() {
		grants = append(grants, grant{r.readRule(e.Key), conf.Positive(e.Value, conf.ParseCount)})
	}
	return grants
}

// give adds the grant to the counter of a request's caller.
func (g grant) give(now time.Time, to store.Store, request *simulate.Request) error {
	q, err := request.Place()
	if err != nil {
		return err
	}
	counters, shard := q.Counters()
	i := slices.IndexFunc(counters, func(c policy.Counter) bool { return c.Limit.Rule == g.rule })
	if i < 0 {
		return fmt.Errorf("the rule %q keeps no counter for this caller", g.rule)
	}
	counters[i].Cost = g.amount
	return to.Adjust(now, &store.Adjustment{Counters: []store.Counter{counters[i].Counter}, Shard: shard, Grant: true})
}
