package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
)

// plansService answers as the key service of examples/paid-plans must. A key is a customer's name, a dot and their plan.
func plansService(t *testing.T) string {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		org, plan, known := strings.Cut(r.Header.Get("X-Api-Key"), ".")
		if !known {
			http.Error(w, "unknown key", http.StatusUnauthorized)
			return
		}
		w.Header().Set("org", org)
		w.Header().Set("plan", plan)
		w.Header().Set("billing_start", time.Now().UTC().AddDate(-4, 0, -3).Format(time.DateOnly))
	}))
}

// research answers every call with a cost of 7 credits.
func research(c *call) {
	if c.method == "tools/list" {
		c.result(toolList("", "research"))
		return
	}
	c.result(`{"content":[{"type":"text","text":"Found 3"}],"_meta":{"credits":7}}`)
}

// runPage runs a page's commands that change or read a running filter, and returns what the last has printed.
func (r *rig) runPage(page string, between func()) (printed string) {
	r.Helper()
	word := regexp.MustCompile(`"[^"]*"|\S+`)
	commands := regexp.MustCompile(`(?m)^mcplimit ((?:grant|charge|block|usage|top|export) [^#\n]*)`)
	for _, command := range commands.FindAllStringSubmatch(page, -1) {
		args := word.FindAllString(command[1], -1)
		for i := range args {
			args[i] = strings.Trim(args[i], `"`)
		}
		if args[0] == "top" {
			between()
		}
		printed = r.operate(args...)
	}
	return printed
}

func TestPaidPlansExample(t *testing.T) {
	s, rc := example(t, "paid-plans", research), newReceiver(t)
	s.edits, s.flags = []string{"port_value: 4000", "port_value: " + port(plansService(t))}, []string{"--webhook", rc.url}
	r := start(t, s)
	r.call("search", `{}`, "X-Api-Key: guessed").is(401, "unknown key")
	r.row("calls a minute", func(r *rig) {
		times(20, func() { r.call("search", `{}`, "X-Api-Key: hobby.free", "plan: pro").ok() })
		r.call("search", `{}`, "X-Api-Key: hobby.free").refused("Rate limit")
		times(21, func() { r.call("search", `{}`, "X-Api-Key: big.pro").ok() })
	})
	r.row("calls a month, with a warning", func(r *rig) {
		const key = "X-Api-Key: busy.free"
		r.call("search", `{}`, key).ok()
		r.operate("charge", "org=busy", "--rule", "month", "--amount", "78")
		r.call("search", `{}`, key).ok().is(200, "20 of 100 calls are left")
		if _, data := rc.await(r, rc.accepted, "threshold.crossed"); data.Get("caller.org").Str != "busy" {
			r.Errorf("the event has %s", data)
		}
		r.operate("charge", "org=busy", "--rule", "month", "--amount", "20")
		wait := r.call("search", `{}`, key).refused("month").get("result._meta.mcplimit/refusal.retry_after").Int()
		if days := wait / 86400; days < 23 || days > 28 {
			r.Errorf("a month that began three days ago ends in %d days", days)
		}
	})
	r.row("credits, what is left, and the invoice", func(r *rig) {
		const key = "X-Api-Key: acme.pro"
		r.call("research", `{}`, key).refused("Add credit")
		export := r.runPage(readFile(t, "../examples/paid-plans/README.md"), func() { r.call("research", `{}`, key).ok() })
		r.post(rpc("1", "tools/list", `{}`), key).has("result.tools.#.name", `["research","get_usage"]`)
		r.call("get_usage", `{}`, key).ok().has(`result.structuredContent.allowances.#(rule=="credits").remaining`, "493")
		if got := sumExport(r, export); got["acme research calls"] != 1 || got["acme research charged_credits"] != 7 {
			r.Errorf("the export is\n%s", export)
		}
	})
}

func TestTheManualsPageOnSellingPlans(t *testing.T) {
	page, _, _ := strings.Cut(readFile(t, "../docs/plans.md"), "\n## ")
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)[1]
	}
	r := start(t, setup{policy: block("yaml"), jwt: true, server: research})
	r.runPage(page, func() { r.post(toolCall("1", "research", `{}`), bearer(`"org":"acme"`)).ok() })
	r.awaitExport(sumExport(t, block("csv")))
	r.call("search", `{}`, bearer(`"org":"evil"`)).refused("runaway loop")
}
