// Package replay runs captured calls against a draft policy, and says whom it
// would refuse. What a capture cannot show is left unjudged and reported, never guessed.
package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mcplimit/engine/simulate"
	"mcplimit/internal/printable"
	"mcplimit/policy"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/capture"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

// Options say what to replay.
type Options struct {
	// Paths are capture files, and directories of them.
	Paths []string
	// Draft has no shadow.
	Draft *policy.Policy
	// Of is the policy that captured the calls. It may be "" if there is one, or one with the draft's name.
	Of string
	// Progress, if not nil, is told often what share of the work is done.
	Progress func(share float64)
}

// Run replays the calls.
func Run(ctx context.Context, o Options) (*Report, error) {
	const scanning = 0.15 // of the time
	progress := func(from, to float64) func(done, all int64) {
		return func(done, all int64) {
			if o.Progress != nil {
				o.Progress(from + (to-from)*min(float64(done)/float64(max(all, 1)), 1))
			}
		}
	}
	index, err := capture.Scan(ctx, o.Paths, progress(0, scanning))
	if err != nil {
		return nil, err
	}
	name, err := o.choose(index)
	if err != nil {
		return nil, err
	}
	r := newReplayer(o.Draft)
	damage, err := index.Read(ctx, name, r.play, progress(scanning, 1))
	if err != nil {
		return nil, err
	}
	if r.world.Finish(); r.calls == 0 {
		return nil, fmt.Errorf("no line is a whole captured call, as at %s", damage.First)
	}
	return r.report(name, damage), nil
}

func (o *Options) choose(index *capture.Index) (string, error) {
	names := slices.Sorted(maps.Keys(index.Policies))
	advice := func(name string) string { return printable.Line(conf.Suggest(name, names)) }
	switch {
	case len(names) == 0:
		return "", errors.New("there is no captured call to replay; give files as the filter writes them, uncompressed and in UTF-8")
	case o.Of != "" && !index.Policies[o.Of]:
		return "", fmt.Errorf("no call was captured under the policy %q; %s", o.Of, advice(o.Of))
	case o.Of != "":
		return o.Of, nil
	case index.Policies[o.Draft.Name]:
		return o.Draft.Name, nil
	case len(names) == 1:
		return names[0], nil
	}
	return "", fmt.Errorf("the calls were captured under several policies, so give --of; %s", advice(""))
}

// replayer holds the state of one replay. None of it grows with the calls, but
// only with their callers, their idempotency keys and those that run at once.
type replayer struct {
	draft   *policy.Policy
	callers callers
	world   *simulate.World
	store   *forgetful
	// demand counts every call as if no counter had a limit.
	demand  *embedded.Store
	scratch store.Admission

	limits  map[*rule.Limit]*tally
	others  map[string]*tally // of the built-in limits
	seen    map[identity.Digest]struct{}
	changes map[Change]int

	calls, sweepAt int
	first, last    time.Time
	selective      bool // some line is from a policy that captures only some callers
}

func newReplayer(draft *policy.Policy) *replayer {
	r := &replayer{
		draft: draft, callers: newCallers(draft), store: &forgetful{Store: simulate.NewStore()}, demand: simulate.NewStore(),
		limits: map[*rule.Limit]*tally{}, others: map[string]*tally{}, seen: map[identity.Digest]struct{}{}, changes: map[Change]int{},
	}
	r.world = simulate.NewWorld(time.Unix(0, 0), r.store)
	for _, each := range draft.Rules {
		for _, l := range each.Limits() {
			r.limits[l] = &tally{}
		}
	}
	return r
}

// forgetful keeps the answers to idempotency keys only when told to, since no client reads them.
type forgetful struct {
	*embedded.Store
	keeps bool
}

func (s *forgetful) Settle(now time.Time, a *store.Admission, end store.Settlement) error {
	if !s.keeps && end.Answer != "" {
		end.Answer = "{}"
	}
	return s.Store.Settle(now, a, end)
}

// sweep forgets what has expired, the more rarely the more callers there are.
func (r *replayer) sweep(now time.Time) {
	if r.calls >= r.sweepAt {
		r.sweepAt = r.calls + max(50_000, len(r.seen))
		_, _ = r.store.Sweep(now), r.demand.Sweep(now) // only files can fail
	}
}
