package valkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// maxOps bounds how long one script call keeps the server from its other clients.
const maxOps = 128

// After these errors the server has done nothing, and the ops are sent again at once.
var (
	errLate      = errors.New("the request reached the store after its deadline")
	errCrossSlot = errors.New("the store takes no script with keys of several shards (CROSSSLOT)")
)

// run is the ops that one script call does, as indexes into their batch.
type run []int

// runs divides the ops that have these indexes into script calls, and keeps their order.
// With byTag, the keys of each call have one hash tag.
func (b *batch) runs(indexes []int, byTag bool) (runs []run) {
	latest := map[string]int{}
	for n, i := range indexes {
		var tag string
		if byTag {
			tag = hashTag(b.ops[i].keys[0])
		}
		at, found := latest[tag]
		if !found || len(runs[at]) == maxOps {
			at = len(runs)
			latest[tag] = at
			runs = append(runs, make(run, 0, min(len(indexes)-n, maxOps)))
		}
		runs[at] = append(runs[at], i)
	}
	return runs
}

// script returns one script for the whole batch. If the server does not know it,
// all runs fail alike, and so they keep their order when they are sent again.
func (b *batch) script() script {
	var needed parts
	for i := range b.ops {
		needed |= b.ops[i].needs()
	}
	return scriptWith(needed)
}

// exchange sends a batch, as a rule in one round trip.
// It sends an op again only if the server says that it did not run.
func (br *batcher) exchange(ctx context.Context, b *batch) []result {
	results := make([]result, len(b.ops))
	unsent := make([]int, len(b.ops))
	for i := range unsent {
		unsent[i] = i
	}
	for withText := false; len(unsent) > 0; {
		k := br.store.link.Load()
		byTag := k.owners != nil || br.store.sharded.Load()
		runs := b.runs(unsent, byTag)
		sent := time.Now()
		answers, unconfirmed := br.roundTrip(ctx, k, b, runs, withText)

		unsent = unsent[:0]
		hadText, late := withText, false
		for i, r := range runs {
			br.store.followMove(b.ops[r[0]].slot, answers[i].Error())
			reply, err := br.decode(answers[i], sent)
			switch {
			case !hadText && isNoScript(answers[i].Error()):
				withText = true
			case errors.Is(err, errCrossSlot) && !byTag:
				br.store.sharded.Store(true)
			case errors.Is(err, errLate) && b.patience != nil:
				late = true
			default:
				b.share(results, r, result{reply, err, unconfirmed})
				continue
			}
			unsent = append(unsent, r...)
		}
		if late { // The server answers, so either we were slow to send or its clock has jumped.
			b.patience.extend()
		}
	}
	return results
}

// share gives each op of a run its part of the script call's result.
func (b *batch) share(results []result, r run, whole result) {
	for _, i := range r {
		results[i] = whole
		results[i].reply = reader(whole.reply.text())
		if whole.err == nil && results[i].reply == "" && b.ops[i].verb == admit {
			results[i].err = errBusy
		}
	}
}

func isNoScript(err error) bool {
	refusal, ok := client.IsValkeyErr(err)
	return ok && refusal.IsNoScript()
}

// isMoving reports whether a node has turned a command away because its slot is moving or has moved.
func isMoving(refusal *client.ValkeyError) bool {
	_, moved := refusal.IsMoved()
	_, ask := refusal.IsAsk()
	return moved || ask || refusal.IsTryAgain()
}

// followMove gives a slot to the primary that a MOVED error names, so that its ops
// need not wait for the next survey. Only that survey finds a primary which is new.
func (s *Store) followMove(slot uint16, err error) {
	refusal, refused := client.IsValkeyErr(err)
	if !refused {
		return
	}
	addr, moved := refusal.IsMoved()
	k := s.link.Load()
	owner := slices.IndexFunc(k.primaries, func(p primary) bool { return p.addr == addr })
	if !moved || owner < 0 || k.owners == nil {
		return
	}
	owners := *k.owners
	owners[slot] = uint16(owner) //nolint:gosec // at most one for each slot
	s.link.CompareAndSwap(k, &link{k.client, k.primaries, &owners})
}

// roundTrip sends a script call for each run, and then asks the replicas to confirm them if the batch needs that.
func (br *batcher) roundTrip(
	ctx context.Context, k *link, b *batch, runs []run, withText bool,
) (answers []client.ValkeyResult, unconfirmed error) {
	c := br.clientFor(k, b)
	if c == nil {
		return slices.Repeat([]client.ValkeyResult{client.NewErrorResult(errNotRun)}, len(runs)), nil
	}
	s := b.script()
	commands := make([]client.Completed, len(runs), len(runs)+1)
	for i, r := range runs {
		keys, args := br.encode(b, r)
		if withText {
			commands[i] = c.B().Eval().Script(s.text).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
		} else {
			commands[i] = c.B().Evalsha().Sha1(s.sha).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
		}
	}
	if b.replicas == 0 {
		return c.DoMulti(ctx, commands...), nil
	}
	answers = c.DoMulti(ctx, append(commands, br.waitCommand(c, b))...)
	return answers, br.readWait(answers[len(runs)], b.replicas)
}

// encode returns the keys and the two arguments of a script call, as lua/1-keys.lua and lua/9-main.lua read them.
func (br *batcher) encode(b *batch, r run) (keys, args []string) {
	var now, deadline int64
	if br.store.options.Simulated && !b.now.IsZero() {
		now = b.now.UnixMicro()
	} else if b.patience != nil {
		deadline = time.Now().Add(b.patience.remaining()).UnixMicro() + br.lead.Load()
	}
	head := make(writer, 0, 32).number(now).number(deadline).float(float64(br.oldestMark.Load()))
	head = append(head, br.store.replica...)

	const opHead = 1 + 8 + 4 + 4
	keyCount, size := 0, 0
	for _, i := range r {
		keyCount += len(b.ops[i].keys)
		size += opHead + len(b.ops[i].args)
	}
	keys = make([]string, 0, keyCount)
	ops := make(writer, 0, size)
	for _, i := range r {
		o := &b.ops[i].op
		if o.usage != nil {
			o = br.store.withUsage(o)
		}
		keys = append(keys, o.keys...)
		ops = append(ops, byte(o.verb)).float(float64(o.mark)).size(len(o.keys)).size(len(o.args))
		ops = append(ops, o.args...)
	}
	return keys, []string{client.BinaryString(head), client.BinaryString(ops)}
}

// decode returns the ops' replies, and sets the clock by the server's time, which comes before them.
func (br *batcher) decode(answer client.ValkeyResult, sent time.Time) (reader, error) {
	text, err := answer.ToString()
	refusal, refused := client.IsValkeyErr(err)
	switch {
	case errors.Is(err, errNotRun), refused && isMoving(refusal):
		return "", errNotRun
	case refused && strings.Contains(refusal.Error(), "CROSSSLOT"):
		return "", errCrossSlot
	case refused:
		return "", br.store.server.discreet(err)
	case err != nil:
		return "", fmt.Errorf("%w: %w", store.ErrUnanswered, br.store.server.discreet(err))
	}
	reply := reader(text)
	serverTime := reply.number()
	late := reply == ""
	if !br.store.options.Simulated {
		br.setClock(serverTime-sent.UnixMicro(), late || br.down.Load())
	}
	if late {
		return "", errLate
	}
	return reply, nil
}

// setClock takes a reading of the primary's lead. Any delay on the way makes the reading too high, which would
// put this replica's waiters behind others. So the lead rises only slowly, unless the clock may be a different one.
func (br *batcher) setClock(lead int64, anew bool) {
	const maxRise = 1000
	if !anew {
		lead = min(lead, br.lead.Load()+maxRise)
	}
	br.lead.Store(lead)
}
