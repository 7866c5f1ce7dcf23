package valkey

import (
	"context"
	"fmt"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// maxOps bounds how long one script call keeps the server from its other clients.
const maxOps = 128

// run is the ops of a batch, by their indexes, that one script call does.
type run []int

// runs groups a batch's ops by their slot, and keeps their order.
func (b *batch) runs() (runs []run) {
	open := map[uint16]int{}
	for i, o := range b.ops {
		at, ok := open[o.slot]
		if !ok || len(runs[at]) == maxOps {
			at, runs = len(runs), append(runs, make(run, 0, min(len(b.ops)-i, maxOps)))
			open[o.slot] = at
		}
		runs[at] = append(runs[at], i)
	}
	return runs
}

// script returns one for all the runs, which so keep their order if the server has to be sent its text.
func (b *batch) script() script {
	var needed parts
	for i := range b.ops {
		needed |= b.ops[i].needs()
	}
	return scripts()[needed]
}

// exchange sends a batch in one round trip. Nothing is sent again unless the server says that it did not run.
func (l *lane) exchange(ctx context.Context, b *batch) []result {
	c, runs, s, sent := l.store.link.Load().client, b.runs(), b.script(), time.Now()
	commands := make([]client.Completed, len(runs))
	for i, r := range runs {
		keys, args := l.encode(b, r)
		commands[i] = c.B().Evalsha().Sha1(s.sha).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
	}
	results := make([]result, len(b.ops))
	for i, answer := range c.DoMulti(ctx, commands...) {
		if refusal, ok := client.IsValkeyErr(answer.Error()); ok && refusal.IsNoScript() {
			keys, args := l.encode(b, runs[i])
			answer = c.Do(ctx, c.B().Eval().Script(s.text).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build())
		}
		reply, err := l.decode(answer, sent)
		for _, index := range runs[i] {
			r := &results[index]
			if r.reply, r.err = reader(reply.text()), err; err == nil && r.reply == "" && b.ops[index].verb == admit {
				r.err = errBusy
			}
		}
	}
	return results
}

func (l *lane) encode(b *batch, r run) (keys, args []string) {
	var now, deadline int64
	if l.store.options.Simulated && !b.now.IsZero() {
		now = b.now.UnixMicro()
	} else if !b.deadline.IsZero() {
		deadline = b.deadline.UnixMicro() + l.lead.Load()
	}
	const head = 1 + 4 + 4
	keyCount, size := 0, 0
	for _, i := range r {
		keyCount, size = keyCount+len(b.ops[i].keys), size+head+len(b.ops[i].args)
	}
	keys = make([]string, 0, keyCount)
	ops := make(writer, 0, size)
	for _, i := range r {
		o := &b.ops[i]
		keys, ops = append(keys, o.keys...), append(append(ops, byte(o.verb)).size(len(o.keys)).size(len(o.args)), o.args...)
	}
	return keys, []string{string(writer(nil).number(now).number(deadline)) + l.store.replica, client.BinaryString(ops)}
}

// decode returns the ops' replies, and sets the clock by the time that comes before them.
func (l *lane) decode(answer client.ValkeyResult, sent time.Time) (reader, error) {
	text, err := answer.ToString()
	if refusal, ok := client.IsValkeyErr(err); ok && refusal.IsTryAgain() {
		return "", errNotRun
	} else if ok {
		return "", l.store.server.discreet(err)
	} else if err != nil {
		return "", fmt.Errorf("%w: %w", store.ErrUnanswered, l.store.server.discreet(err))
	}
	reply := reader(text)
	if at := reply.number(); !l.store.options.Simulated {
		l.setClock(at-sent.UnixMicro(), reply == "" || l.down.Load())
	}
	if reply == "" {
		return "", errNotRun
	}
	return reply, nil
}

// setClock takes a reading of the primary's lead. Any delay on the way makes it
// too high, and this replica's waiters seem late, so the lead rises only slowly
// unless the clock may be another one.
func (l *lane) setClock(lead int64, anew bool) {
	const creep = 1000
	if !anew {
		lead = min(lead, l.lead.Load()+creep)
	}
	l.lead.Store(lead)
}
