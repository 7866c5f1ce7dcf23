package timeline

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/simulate"
	"mcplimit/internal/printable"
	"mcplimit/store"
)

// Result is what came of one test.
type Result struct {
	File     string    `json:"file"`
	Name     string    `json:"name"`
	Calls    int       `json:"calls"`
	Passed   bool      `json:"passed"`
	Failures []Failure `json:"failures,omitempty"`
}

// Failure is the first call of a step that did not go as expected.
type Failure struct {
	Line int `json:"line"`
	// Call is its number among the step's Calls, of which Failed went wrong.
	Call     int       `json:"call"`
	Calls    int       `json:"calls"`
	Failed   int       `json:"failed"`
	Time     time.Time `json:"time"`
	Expected string    `json:"expected"`
	Actual   string    `json:"actual"`
}

// Run runs the tests whose names hold the words, each with counters of its own.
func (f *File) Run(ctx context.Context, words string) (results []Result, err error) {
	for i := range f.tests {
		if t := &f.tests[i]; strings.Contains(t.name, words) {
			results = append(results, t.run(ctx))
		}
	}
	return results, ctx.Err()
}

// call is one call of a step. It implements simulate.Script.
type call struct {
	*step
	n       int
	failure *Failure
}

func (t *test) run(ctx context.Context) Result {
	var calls []call
	failures := make([]Failure, len(t.steps))
	for i, s := range t.steps {
		for n := range s.times {
			calls = append(calls, call{s, n + 1, &failures[i]})
		}
	}
	slices.SortStableFunc(calls, func(a, b call) int { return a.timeOf(a.n).Compare(b.timeOf(b.n)) })
	counters := simulate.NewStore()
	world := simulate.NewWorld(t.start, counters)
	for i := 0; i < len(calls) && ctx.Err() == nil; i++ {
		c := &calls[i]
		world.Advance(c.timeOf(c.n))
		if request, err := c.prepare(world.Now(), counters); err != nil {
			c.fail("a call that can be made", err.Error())
		} else {
			world.Start(request, &simulate.Run{Script: c, Takes: c.takes, Leaves: c.leaves})
		}
	}
	world.Finish()
	failures = slices.DeleteFunc(failures, func(f Failure) bool { return f.Failed == 0 })
	return Result{File: t.file, Name: t.name, Calls: len(calls), Passed: len(failures) == 0, Failures: failures}
}

// prepare returns the call's request, and makes the grants that come before it.
func (c *call) prepare(now time.Time, counters store.Store) (*simulate.Request, error) {
	request, err := c.requestOf(c.n)
	for i := 0; i < len(c.grants) && c.n == 1 && err == nil; i++ {
		err = c.grants[i].give(now, counters, request)
	}
	return request, err
}

func (c *call) Answer(*simulate.Run) simulate.Reply {
	return simulate.Reply{Status: c.answer.Status, Headers: slices.Clone(c.answer.Headers), Body: number(c.answer.Body, c.n)}
}

func (c *call) Ended(r *simulate.Run) {
	for _, check := range c.expect {
		if actual, ok := check.test(r); !ok {
			c.fail(check.expected, actual)
			return
		}
	}
}

func (c *call) fail(expected, actual string) {
	clip := func(text string) string {
		const most = 1000
		if len(text) > most {
			return fmt.Sprintf("%s… (%d bytes)", strings.ToValidUTF8(text[:most], ""), len(text))
		}
		return text
	}
	f := c.failure
	if f.Failed++; f.Failed == 1 || c.n < f.Call {
		*f = Failure{Line: c.line, Call: c.n, Calls: c.times, Failed: f.Failed, Time: c.timeOf(c.n), Expected: clip(expected), Actual: clip(actual)}
	}
}

// Print writes the result for a person.
func (r *Result) Print(w io.Writer) {
	verdict := "FAIL"
	if r.Passed {
		verdict = "ok  "
	}
	fmt.Fprintf(w, "%s %s: %s\n", verdict, r.File, printable.Line(r.Name))
	for _, f := range r.Failures {
		which := "the call"
		if f.Calls > 1 {
			which = fmt.Sprintf("%d of %d calls failed; the first was call %d", f.Failed, f.Calls, f.Call)
		}
		fmt.Fprintf(w, "     %s:%d: %s at %s\n       expected: %s\n       actual:   %s\n",
			r.File, f.Line, which, f.Time.Format(time.RFC3339Nano), printable.Line(f.Expected), printable.Line(f.Actual))
	}
}
