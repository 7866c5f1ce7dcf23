package publish

import (
	"encoding/json"
	"strings"
	"testing"

	"mcplimit/policy"
)

func parse(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, problems := policy.Parse("p.yaml", []byte(text))
	if p == nil {
		t.Fatal(problems)
	}
	return p
}

func describe(t *testing.T, p *policy.Policy, options Options) *Page {
	t.Helper()
	page, err := Describe(p, options)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

// Whatever holds "hush" is internal.
const mixed = `
name: hush
endpoints: [/hush/mcp]
routes: [hush]
identity:
  user: {claim: hush}
  plan: {claim: plan, default: free}
  tier: {header: x-hush, secret: true}
  region: {claim: region}
capture: {when: {user: hush}}
refusals: {special: {tool_error: {text: hush}}}
rules:
  - name: calls
    rate: 30/minute
    except: {when: {user: hush}}
    overrides:
      - {when: {user: hush1}, rate: 7771/minute, refusal: special}
      - {when: {user: hush2, plan: pro}, rate: 7772/minute}
      - {when: {tier: hush}, rate: 7773/minute}
      - {when: {plan: [pro, staff]}, rate: 300/minute}
      - {when: {plan: trial}, rate: 7774/minute, shadow: true}
      - {when: {region: eu}, rate: 60/minute}
  - {name: hush-customer, when: {user: hush}, rate: 7775/minute}
  - {name: hush-draft, rate: 7776/minute, shadow: true}
  - {name: hush-admins, tools: [hush_*], require: {user: hush}}
  - {name: hush-tools, tools: [hush_purge], timeout: 7777s}
  - {name: results, result: 1MB, except: {tools: hush_dump}, overrides: [{tools: [hush_export, search], result: 2MB}, {tools: hush_log, result: 7778}]}
  - {name: admin-pages, paths: /admin/*, rate: 1/s}
`

func TestNothingInternalIsOnThePage(t *testing.T) {
	for _, c := range []struct {
		options     Options
		want, never []string
	}{
		{Options{Captures: true}, []string{
			"| Plan `pro` or `staff` | 300 calls per minute |", "| Plan `trial` | No limit |", "| Plan `free`, and everybody else | 30 calls per minute |",
			"| `search` | 2,000,000 bytes |", "`/admin/*`", "limits of their own, which are not listed", "Where recording is turned on",
		}, []string{"`eu`"}},
		{Options{Show: []string{"region"}, Hide: []string{"plan=staff", "admin-*"}}, []string{"| Region `eu` | 60 calls", "| Plan `pro` | 300"}, []string{"staff", "admin", "ecording"}},
	} {
		page := describe(t, parse(t, mixed), c.options)
		data, err := json.Marshal(page)
		text := page.Markdown()
		for _, want := range c.want {
			if !strings.Contains(text, want) {
				t.Errorf("%q is missing from\n%s", want, text)
			}
		}
		for _, never := range append(c.never, "hush", "777", "7,77") {
			if err != nil || strings.Contains(text+string(data), never) {
				t.Errorf("%v, or %q is in\n%s", err, never, text)
			}
		}
	}
}

func TestRowsSayWhatTheirOverridesPick(t *testing.T) {
	for limit, want := range map[string]string{
		"tools: 'a*', result: 9, overrides: {tools: '*b', result: 8}":                            "| `*b`, if among `a*` | 8 bytes",
		"tools: 'a*', result: 9, overrides: {tools: ab, result: 8}":                              "| Otherwise, `a*` | 9 bytes",
		"result: 9, when: {plan: a}, except: {tools: b}, overrides: {tools: c, result: 0}":       "| `c`, except `b` | Plan `a` | Not allowed",
		"result: 9, except: {tools: 'b*', when: {plan: a}, except: {tools: bc}}":                 "| Every tool, except `b*` for plan `a` (except `bc`) |",
		"result: 9, shadow: true, overrides: {tools: a, shadow: false}":                          "| `a` | `a` | 9 bytes | [1](#1-the-result-is-too-large) |\n\n",
		"result: 9, overrides: [{tools: a, result: unlimited}, {when: {plan: b}, result: 1024}]": "| Every tool | Plan `b` | 1 KiB (1,024 bytes)",
	} {
		if text := describe(t, parse(t, "identity: {plan: {claim: plan}}\nrules: {name: a, "+limit+"}"), Options{}).Markdown(); !strings.Contains(text, want) {
			t.Errorf("%s\nwant %q in\n%s", limit, want, text)
		}
	}
}

func TestMarkupInNamesStaysText(t *testing.T) {
	text := describe(t, parse(t, `
identity: {"<i>_x_": {claim: a}, plan: {claim: plan}}
refusals: {own: {http: {body: "`+"```"+`\n# out"}}}
rules:
  - {name: a, tools: ["a|b", "`+"`<b>`"+`", "x\n# y", 'p\|q'], per: "<i>_x_", when: {plan: "[a](b)"}, rate: 1/s, refusal: own}
`), Options{Title: "A\n<script> *b*"}).Markdown()
	for _, want := range []string{
		`# A \<script\> \*b\*` + "\n",
		"| `a\\|b`, `` `<b>` ``, `\"x\\n# y\"`, `\"p\\\\\\x7cq\"` | Plan `[a](b)` | 1 call per second | \\<i\\>\\_x\\_ |",
		"````http\n", "\n```\n# out\n````\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %s in\n%s", want, text)
		}
	}
}

func TestTheLimitOfACallerWithoutAValueIsPublic(t *testing.T) {
	page := describe(t, parse(t, `
identity: {subscription: {claim: subs, default: free}}
rules: [{name: calls, rate: 1000/minute, overrides: [{when: {subscription: [free, hush]}, rate: 10/minute}]}]`), Options{}).Markdown()
	if !strings.Contains(page, "`free` | 10 calls per minute") || strings.Contains(page, "hush") {
		t.Error(page)
	}
}
