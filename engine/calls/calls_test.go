package calls

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

const (
	oneSlot   = "rules: [{name: slots, concurrency: 1}]"
	oneSecond = "rules: [{name: slots, concurrency: 1}, {name: time, timeout: 1s}]"
)

func TestACallThatNobodyListensToKeepsItsSlotForAMinute(t *testing.T) {
	w := newWorld(t.Fatalf, oneSlot)
	c := w.start(0, "ann", "s", "1")
	c.Leave(w.now, true, true)
	w.pass(time.Minute - 1)
	w.wantRunning(c)
	w.pass(1)
	w.wantSettled(c, store.Abandoned)
	if c.lingers != 0 {
		t.Errorf("it lingers for %v more", c.lingers)
	}
}

func TestAReplayedResultDoesNotFreeTheSlotOfALaterCallWithItsID(t *testing.T) {
	for at := range 2 {
		w := newWorld(t.Fatalf, oneSlot)
		first := w.start(0, "ann", "s", "1")
		first.Leave(w.now, true, false)
		w.replicas[at].Result(w.now, &first.scope, w.resume(at, first), first.reply(`{}`), false)
		w.wantSettled(first, store.Succeeded)

		second := w.start(0, "ann", "s", "1")
		second.Leave(w.now, true, true)
		w.replicas[at].Result(w.now, &first.scope, w.resume(at, first), first.reply(`{}`), false)
		w.replicas[at].Result(w.now, &first.scope, nil, first.reply(`{}`), false)
		w.wantRunning(second)
	}
}

func TestAResultThatCouldBeEitherCallsIsStoredForNeither(t *testing.T) {
	for at := range 2 {
		w := newWorld(t.Fatalf, oneSlot)
		first, second := w.start(0, "ann", "s", "1"), w.start(at, "ann", "s", "1")
		w.answer(second, second.reply(`{"whose":"?"}`))
		w.wantSettled(second, store.Abandoned)
		w.wantRunning(first)

		// Once the first has its answer, the next result can only be the third's.
		third := w.start(at, "ann", "s", "1")
		w.answer(first, first.reply(`{}`))
		w.answer(third, third.reply(`{}`))
		w.wantSettled(first, store.Succeeded)
		w.wantSettled(third, store.Succeeded)
	}
}

func TestACallThatHasTimedOutMayStillAnswerALaterOneWithItsID(t *testing.T) {
	for at := range 2 {
		w := newWorld(t.Fatalf, oneSecond)
		w.start(0, "ann", "s", "1")
		w.pass(time.Second)
		for range 2 {
			later := w.start(at, "ann", "s", "1")
			w.answer(later, later.reply(`{"whose":"?"}`))
			w.wantSettled(later, store.Abandoned)
		}
	}
}

func TestNoCancellationIsSentForAnIDThatIsInUseAgain(t *testing.T) {
	for at := range 2 {
		w := newWorld(t.Fatalf, oneSecond)
		c := w.start(0, "ann", "s", "1")
		w.replicas[at].Pass(w.now, &c.scope, "1.0", Rules{})
		w.pass(time.Second)
		w.wantSettled(c, store.Abandoned)
		if len(w.outbox) > 0 {
			t.Errorf("the server got %s", w.outbox[0].Body)
		}
	}
}

func TestTheClockStopsForAQuestionForTenMinutesInAll(t *testing.T) {
	w := newWorld(t.Fatalf, oneSecond)
	c := w.start(0, "ann", "s", "1")
	c.Asked(w.now, "0")
	w.pass(6 * time.Minute)
	w.replicas[1].Answered(w.now, &c.scope, "0")
	w.pass(time.Second / 2)
	w.replicas[1].Asked(w.now, &c.scope, "1")
	w.pass(4*time.Minute + time.Second/2 - 1)
	w.wantRunning(c)
	w.pass(1)
	w.wantSettled(c, store.Abandoned)
}

func TestAnAnswerIsShownOnlyToTheCallsThatWaitForIt(t *testing.T) {
	w := newWorld(t.Fatalf, "rules: [{name: time, timeout: 1s}]")
	asked, other, r := w.start(0, "ann", "s", "1"), w.start(0, "ann", "s", "2"), w.replicas[0]
	reached := func(id mcp.ID) int {
		return len(r.find(&news{Kind: questionAnswered, Key: asked.scope.sessionKey(), Question: questionOf(id)}))
	}
	asked.Asked(w.now, "7")
	other.Asked(w.now, "8")
	if reached("7") != 1 || reached("9") != 0 {
		t.Errorf("an answer reaches %d calls, and one to no question %d", reached("7"), reached("9"))
	}
	r.Answered(w.now, &asked.scope, "7")
	other.Drop(w.now, store.Abandoned)
	if len(r.byQuestion) > 0 {
		t.Error("a question that is over is still kept")
	}
}

func TestAListenerEndsACallThatHasGoneQuiet(t *testing.T) {
	w := newWorld(t.Fatalf, "rules: [{name: time, timeout: unlimited, idle: 4s}]")
	c := w.start(0, "ann", "s", "1")
	c.Leave(w.now, true, false)
	w.pass(30 * time.Second) // Nobody can tell whether it has been quiet.
	l := w.resume(1, c)
	w.pass(3 * time.Second)
	l.Heard(w.now)
	began := w.now
	for l.Tick(w.now) == nil && !l.Due().IsZero() {
		w.pass(l.Due().Sub(w.now))
	}
	if f := l.Refusal(); f == nil || w.now.Sub(began) != 4*time.Second || !strings.Contains(f.Message, "sent nothing for 4 seconds") || c.cancelled != 1 {
		t.Errorf("after %v: %+v, and %d cancellations", w.now.Sub(began), f, c.cancelled)
	}
}

func TestATaskThatFinishedUnseenIsNotTimedOut(t *testing.T) {
	w := newWorld(t.Fatalf, oneSecond)
	c := w.start(0, "ann", "", "1")
	w.answer(c, c.handle())
	w.pass(time.Second)
	w.serve(mcp.TaskCompleted)
	w.pass(time.Hour)
	w.wantSettled(c, store.Succeeded)
	if note := w.status(1, c, mcp.TaskCompleted); note.TimedOut(w.now) != nil || c.cancelled > 0 {
		t.Errorf("its result is refused, or it was cancelled %d times", c.cancelled)
	}
}

func TestATaskEndsWithItsTTL(t *testing.T) {
	w := newWorld(t.Fatalf, oneSlot)
	c := w.start(0, "ann", "", "1")
	w.answer(c, c.handle(`"ttl":5000`))
	w.pass(5*time.Second - 1)
	w.wantRunning(c)
	w.pass(1)
	w.wantSettled(c, store.Succeeded)
}

func TestATaskThatWaitsForInputIsNotTimed(t *testing.T) {
	w := newWorld(t.Fatalf, oneSecond)
	c := w.start(0, "ann", "", "1")
	w.answer(c, c.handle())
	w.status(1, c, mcp.TaskInputRequired)
	w.pass(30 * time.Second)
	if note := w.status(1, c, mcp.TaskWorking); note.TimedOut(w.now) != nil || len(w.outbox) > 0 {
		t.Fatal("its time is up")
	}
	w.pass(time.Second + lastPollTime)
	w.wantSettled(c, store.Abandoned)
}

func TestACallerWhoAbandonsCallsGetsOnlyAShareOfTheMemory(t *testing.T) {
	w := newWorld(t.Fatalf, oneSlot)
	w.replicas[0].MaxHeld = 100 * awayBytes
	var last *testCall
	for id := range 1000 {
		last = w.start(0, "bot", "s", mcp.ID(fmt.Sprint(id)))
		last.Leave(w.now, true, true)
	}
	if held := len(w.replicas[0].all()); held > 50 || last.lingers != time.Minute {
		t.Errorf("%d calls are followed, and the last one's slot lingers for %v", held, last.lingers)
	}
	c := w.start(0, "ann", "s", "1")
	c.Leave(w.now, true, true)
	w.wantRunning(c)
}

func TestClosingLeavesTheSlotsToLingerAndTheDeadlineToHold(t *testing.T) {
	w := newWorld(t.Fatalf, "rules: [{name: slots, concurrency: 1}, {name: time, timeout: 30s}]")
	c := w.start(0, "ann", "s", "1")
	c.Leave(w.now, true, true)
	w.pass(10 * time.Second)
	w.replicas[0].Close(w.now)
	w.wantSettled(c, store.Abandoned)
	w.pass(20 * time.Second)
	if l := w.resume(1, c); c.lingers != 50*time.Second || l.Refusal() == nil {
		t.Errorf("it lingers for %v, and its listener gets %+v", c.lingers, l.Refusal())
	}
}

func TestAReviewCancelsTheCallsOfOneCaller(t *testing.T) {
	w := newWorld(t.Fatalf, "rules: [{name: slots, per: user, concurrency: 9}]")
	attached, task, others := w.start(0, "ann", "s", "1"), w.start(0, "ann", "", "2"), w.start(0, "bob", "t", "3")
	w.answer(task, task.handle())
	if running := w.replicas[0].Running([]store.Key{task.spec.Plan.Admission.Counters[0].Key}, 9); len(running) != 2 {
		t.Errorf("ann has %+v", running)
	}
	user := w.policy.Rules[0].Limits()[0].Per[0]
	w.replicas[0].Review(w.now, func(q *policy.Request) *refusal.Facts {
		if q.Values(user)[0] != "ann" {
			return nil
		}
		return &refusal.Facts{Message: "blocked"}
	})
	if attached.Tick(w.now).Refusal == nil || others.Tick(w.now).Refusal != nil || attached.cancelled != 1 || task.cancelled != 1 {
		t.Errorf("the server got %d and %d cancellations", attached.cancelled, task.cancelled)
	}
	w.wantSettled(attached, store.Abandoned)
	w.wantSettled(task, store.Abandoned)
	w.wantRunning(others)
}

func TestAStreamThatIsResumedLongBeforeItsDisconnectIsSeenFindsItsCall(t *testing.T) {
	w := newWorld(t.Fatalf, "rules: [{name: slots, concurrency: 1}, {name: time, timeout: 5m}]")
	c := w.start(0, "ann", "s", "1")
	l := w.resume(1, c)
	listen := func(d time.Duration) {
		for range d / time.Second {
			w.pass(time.Second)
			l.Tick(w.now)
		}
	}
	listen(30 * time.Second)
	c.Leave(w.now, true, true)
	listen(2 * time.Minute)
	w.wantRunning(c)
	listen(3 * time.Minute)
	if l.Refusal() == nil {
		t.Error("the listener is not told that the time is up")
	}
}

func TestATaskWithNoHomeIsTimedByTheServersOwnDates(t *testing.T) {
	for updated, refused := range map[string]bool{"10:00:00.9": false, "10:00:01.1": true, "10:00:00": true} {
		w := newWorld(t.Fatalf, oneSecond)
		c := w.start(0, "ann", "", "1")
		w.answer(c, c.handle())
		w.restart(0)
		w.pass(time.Hour)
		m := c.reply(`{"taskId":"` + c.task() + `","status":"completed",` +
			`"createdAt":"2020-01-01T10:00:00Z","lastUpdatedAt":"2020-01-01T` + updated + `Z"}`)
		state := w.replicas[0].TaskState(w.now, &c.scope, m, m.TaskState())
		result := w.replicas[1].OfTask(w.now, &c.scope, c.task())
		if (state.TimedOut(w.now) != nil) != refused || (result.TimedOut(w.now) != nil) != refused {
			t.Errorf("updated at %s: its state gets %+v, and its result %+v", updated, state.TimedOut(w.now), result.TimedOut(w.now))
		}
	}
}

func TestDeletingItsSessionDoesNotLiftATasksTimeLimit(t *testing.T) {
	w := newWorld(t.Fatalf, oneSecond)
	c := w.start(0, "ann", "s", "1")
	w.answer(c, c.handle())
	w.replicas[1].DeleteSession(w.now, &c.scope)
	w.wantSettled(c, store.Abandoned)
	w.pass(time.Second)
	c.scope.Session = "next"
	if note := w.status(1, c, mcp.TaskCompleted); note.TimedOut(w.now) == nil {
		t.Error("another session gets its result")
	}
}

func TestATaskGetsALastPollAtEachDeadlineThatItReaches(t *testing.T) {
	w := newWorld(t.Fatalf, oneSecond)
	c := w.start(0, "ann", "", "1")
	w.answer(c, c.handle())
	w.pass(time.Second)
	w.serve(mcp.TaskInputRequired)
	w.pass(30 * time.Second)
	w.status(1, c, mcp.TaskWorking)
	w.serve(mcp.TaskCompleted)
	w.wantSettled(c, store.Succeeded)
}

func TestOnlyItsStatusSaysWhetherATaskThatWasBeingCancelledHasFailed(t *testing.T) {
	for at := range 2 {
		for status, want := range map[string]store.Outcome{mcp.TaskCancelled: store.Abandoned, mcp.TaskFailed: store.Failed} {
			w := newWorld(t.Fatalf, oneSlot)
			cancelled, other := w.start(0, "ann", "", "1"), w.start(0, "ann", "", "2")
			w.answer(cancelled, cancelled.handle())
			w.answer(other, other.handle())
			w.replicas[at].CancelTask(w.now, &cancelled.scope, cancelled.task())
			for _, c := range w.calls {
				w.replicas[1-at].TaskResult(w.now, &c.scope, c.task(), &rule.Result{Message: c.reply(`{"isError":true}`)})
			}
			w.wantSettled(other, store.Failed)
			w.serve(status)
			w.wantSettled(cancelled, want)
		}
	}
}

func TestATaskThatSucceedsDespiteItsCancellationEndsWithItsResult(t *testing.T) {
	w := newWorld(t.Fatalf, oneSlot)
	c := w.start(0, "ann", "", "1")
	w.answer(c, c.handle())
	w.replicas[0].CancelTask(w.now, &c.scope, c.task())
	w.replicas[0].TaskResult(w.now, &c.scope, c.task(), &rule.Result{Message: c.reply(`{}`)})
	w.wantSettled(c, store.Succeeded)
}

func TestATaskIsPolledAndCancelledWithItsCallersLatestToken(t *testing.T) {
	w := newWorld(t.Fatalf, oneSecond)
	c, others := w.start(0, "ann", "s", "1"), w.start(1, "bob", "", "2")
	w.answer(c, c.handle())
	w.replicas[0].Polled(&c.scope, c.task(), bearer("second"))
	w.replicas[0].Polled(&c.scope, c.task(), nil)
	w.replicas[0].Polled(&others.scope, c.task(), bearer("bob's"))
	w.replicas[0].Polled(&c.scope, c.task(), bearer(strings.Repeat("x", 1<<20)))
	w.pass(time.Second + lastPollTime)
	if len(w.outbox) != 2 || c.cancelled != 1 {
		t.Fatalf("the server got %d messages, and %d cancellations", len(w.outbox), c.cancelled)
	}
	for _, m := range w.outbox {
		if got := m.Headers.Get("authorization"); got != "Bearer second" || m.Headers.Session() != "s" {
			t.Errorf("%s has the token %.20q, in the session %q", m.Method, got, m.Headers.Session())
		}
	}
}
