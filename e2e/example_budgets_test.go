package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func connection(id string) string {
	return bearer(`"sid":"` + id + `","client_id":"app","sub":"` + id + `"`)
}

func (got *response) rateLimited(policy string) {
	got.t.Helper()
	limit, _, _ := strings.Cut(policy, ";")
	wait := got.header.Get("Retry-After")
	got.check(got.status == 429 && got.body == `{"error":"rate_limited"}` && wait != "", "the fixed 429").
		hasHeader("RateLimit-Policy", policy).hasHeader("RateLimit-Limit", limit).hasHeader("RateLimit-Remaining", "0").hasHeader("RateLimit-Reset", wait)
}

func TestBudgetsExampleCallLimits(t *testing.T) {
	r := start(t, example(t, "budgets-and-429", nil))
	for _, c := range []struct {
		row, path string
		n         int
	}{{"sign-in", "/auth/sign-in", 10}, {"return from Google", "/auth/google/callback", 30}, {"other authorization calls", "/auth/token", 60}} {
		r.row(c.row, func(r *rig) {
			times(c.n, func() { r.send("GET", c.path, "").is(202, "") })
			r.send("POST", c.path, "a=b").rateLimited(fmt.Sprint(c.n, ";w=60"))
		})
	}
	email := func(r *rig, to string) *response { return r.send("POST", "/auth/email", `{"email":"`+to+`"}`) }
	r.row("email links of an account", func(r *rig) {
		email(r, "a@x.io").is(202, "")
		email(r, "A@X.io").rateLimited("1;w=180")
	})
	r.row("email links of an address", func(r *rig) {
		times(4, func() { email(r, newID()).is(202, "") })
		email(r, "new@x.io").rateLimited("5;w=180")
	})
	r.row("reviews of an account and an address", func(r *rig) {
		for _, token := range []string{connection("a"), connection("b")} {
			times(30, func() { r.send("GET", "/reviews/1", "", token).is(202, "") })
			r.send("POST", "/reviews/1", "yes", token).is(429, "rate_limited")
		}
		r.send("GET", "/reviews/1", "", connection("c")).rateLimited("60;w=60")
	})
	r.row("agent calls", func(r *rig) {
		token := connection("a")
		times(60, func() { r.call("a", `{}`, token).ok(); r.list(`{}`, token) })
		r.call("a", `{}`, token).rateLimited("120;w=60")
		r.call("a", `{}`, bearer(`"sid":"a","client_id":"other"`)).ok()
	})
}

func TestBudgetsExampleSizes(t *testing.T) {
	document := strings.Repeat("A line of a résumé.\n", 8000)
	r := start(t, example(t, "budgets-and-429", func(c *call) {
		if c.args.Get("id").Exists() {
			c.result(both(`{"content":` + fmt.Sprintf("%q", document) + `}`))
			return
		}
		obey(c)
	}))
	token := connection("a")
	r.row("call body", func(r *rig) {
		r.post(callOfSize("contacts.import", 2<<20), token).ok()
		r.post(callOfSize("contacts.import", 2<<20+1), token).is(413, "2097152")
	})
	r.row("rows of a sheet", func(r *rig) {
		for _, tool := range []string{"contacts.import", "contacts.import.check", "jobs.applications.import", "jobs.applications.import.check"} {
			r.call(tool, `{"rows":[`+strings.Repeat("1,", 999)+`1]}`, token).ok()
			r.call(tool, `{"rows":[`+strings.Repeat("1,", 1000)+`1]}`, token).refused("at most 1000 items")
		}
	})
	r.row("result budgets", func(r *rig) {
		for tool, budget := range map[string]int{
			"mail.drafts.send": 1024, "bookings.create": 4096, "mail.batch.enqueue": 8192, "jobs.applications.apply": 16384,
			"contacts.import.check": 32768, "contacts.list": 49152, "jobs.apply_batches.list": 65536,
		} {
			r.call(tool, fmt.Sprintf(`{"size":%d,"idempotencyKey":"%016s"}`, budget, newID()), token).ok().fills(budget, 1)
			r.call(tool, fmt.Sprintf(`{"size":%d,"idempotencyKey":"%016s"}`, budget+1, newID()), token).refused("").has("result.content.0.text", `"Tool call failed."`)
		}
	})
	r.row("fragments", func(r *rig) {
		if joined, parts := r.readParts("documents.resumes.get", 65536, token); joined != document || parts < 2 {
			r.Errorf("%d parts join to %d bytes, not to the document", parts, len(joined))
		}
	})
	r.row("cursor length", func(r *rig) {
		for tool, n := range map[string]int{"jobs.list": 256, "contacts.list": 512} {
			r.call(tool, `{"cursor":"`+pad(n)+`"}`, token).ok()
			r.call(tool, `{"cursor":"`+pad(n+1)+`"}`, token).refused(fmt.Sprint("at most ", n, " characters"))
		}
	})
}

func TestBudgetsExampleWrites(t *testing.T) {
	r := start(t, example(t, "budgets-and-429", nil))
	token := connection("a")
	keyed := func(n int) string { return `{"idempotencyKey":"` + pad(n) + `"}` }
	r.row("key length", func(r *rig) {
		r.call("bookings.create", `{}`, token).refused("must be given")
		r.call("bookings.create", keyed(15), token).refused("at least 16")
		r.call("bookings.create", keyed(129), token).refused("at most 128")
		r.call("bookings.create", keyed(16), token).ok()
		r.call("bookings.create", keyed(128), token).ok()
	})
	r.restart(syscall.SIGKILL)
	r.row("one change for a key", func(r *rig) {
		r.call("bookings.create", keyed(16), token).ok()
		r.seen.wantCalls(2)
		r.call("bookings.cancel", keyed(16), token).ok()
		r.call("bookings.create", keyed(16), connection("b")).ok()
		r.seen.wantCalls(4)
	})
	r.row("changes at once", func(r *rig) {
		first, _ := r.holding("contacts.create", token)
		times(3, func() { r.holding("contacts.create", token) })
		r.call("contacts.get", `{}`, token).ok()
		fifth := r.begin(r.Context(), toolCall("5", "contacts.create", `{}`), token)
		r.awaitMetric(1, "waiters")
		first.release()
		fifth().ok()
	})
	r.row("deadline to start", func(r *rig) {
		token := connection("c")
		times(4, func() { r.holding("contacts.create", token) })
		before := len(r.seen.all())
		r.call("contacts.create", `{}`, token).refused("Concurrency")
		r.seen.wantCalls(before)
		if waited := r.metric("wait_seconds_sum"); waited < 30 {
			r.Errorf("it was refused after %v s", waited)
		}
	})
	r.row("disconnect", func(r *rig) {
		token := connection("d")
		times(3, func() { r.holding("contacts.create", token) })
		ctx, disconnect := context.WithCancel(r.Context())
		r.begin(ctx, toolCall("4", "contacts.create", `{"hold":true}`), token)
		fourth := r.seen.next()
		disconnect()
		fourth.awaitReset()
		r.begin(r.Context(), toolCall("5", "contacts.create", `{}`), token)
		r.awaitMetric(1, "waiters")
	})
}
