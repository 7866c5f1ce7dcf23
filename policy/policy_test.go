package policy

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func rules(text string) string {
	return "endpoints: /mcp\nidentity: {plan: {claim: plan}, scopes: {claim: scopes}}\nrules:\n- " + text
}

func who(source, limit string) string {
	return "endpoints: /mcp\nidentity: {who: " + source + "}\nrules: {name: a, " + limit + "}"
}

func TestEachMistakeGetsOneMessageWithItsPlaceAndFix(t *testing.T) {
	override := func(rule, overrides string) string {
		return rules("{name: a, " + rule + ", overrides: [" + overrides + "]}")
	}
	for text, want := range map[string]string{
		"": "1:1: the file is empty",
		"endpoints: /mcp\nrule: []\ncatalog: {ttl: 1s}": `2:1: unknown field "rule"; did you mean "rules"?`,
		rules("{name: a, rate: 1/s}\n---\nname: b"):     "6:1: a second document",
		rules("{name: a, tools: [*_list]}"):             "4:21: not valid YAML: unknown anchor",
		"endpoints: [/a/{b}/c]":                         "in quotes",
		"rules:\n\t- name: a":                           "spaces, not tabs",
		"name:\u00a0a\nendpoints: /a":                   "no-break space",
		"```yaml\nname: a\n```":                         "remove the ```",
		"// mine\n{\"name\": \"a\"}":                    "start a comment with #",
		"a: &a [*a]":                                    "aliases",
		"\xff\xff":                                      "save the file as UTF-8",

		rules("{name: a, rate: 1/s, rate: 2/s}"):                   `4:24: "rate" is already set on line 4`,
		rules("{name: a, rate: 1/s, per: }"):                       "the value is empty",
		rules("{name: a, rate: 1/s, tools: []}"):                   "4:31: the value is empty",
		rules("{name: a, rate: 1/s, per: plna}"):                   `4:29: the identity "plna" is not defined; add it under identity, or did you mean "plan"?`,
		"rules: {name: a, rate: 1/s, per: user}":                   `"user" is not defined; add it under identity, as in user: {claim: sub}, or use one of: address,`,
		rules("{name: a, rate: 1/s, per: tolo}"):                   `did you mean "tool"?`,
		rules("{name: a, timeout: 55}"):                            `"55" cannot be read`,
		rules("{name: a, body: 1MB, refusal: tool_eror}"):          `did you mean "tool_error"?`,
		rules("{name: a, rate: 1/s, refusal: htp}"):                `did you mean "http"?`,
		rules("{name: a, rate: 1/s, linger: 1s}"):                  `4:24: "linger" is not an option of rate`,
		rules("{name: a, quota: 1/day, burst: 1}"):                 `"burst" is not an option of quota`,
		rules("{name: a, body: 1, per: plan}"):                     `"per" is not an option of body`,
		rules("{name: a, rate: 1/s, body: 1}"):                     `"body" cannot stand beside "rate"`,
		rules("{name: a}"):                                         "one of these is needed here: rate,",
		rules("{rate: 1/s}"):                                       `"name" is missing`,
		rules("{name: a/b, rate: 1/s}"):                            "cannot be a name",
		rules("{name: a, rate: 1/s}\n- {name: a, body: 1}"):        "5:10: the rule on line 4 has this name too",
		rules("{name: a, rate: 6/M}"):                              "minutes or months",
		rules("{name: a, rate: 30}"):                               "as in 30/minute",
		rules("{name: a, rate: 1/month}"):                          "use a quota",
		rules("{name: a, quota: 1/500ms}"):                         "a whole number of seconds",
		rules("{name: a, result: 1,5MB}"):                          "a comma ends a value",
		rules("{name: a, rate: 1/s, tools: 'b, c'}"):               "write several as [a, b]",
		rules("{name: a, rate: 1/s, tools: “b”}"):                  "typographic quotes",
		rules("{name: a, rate: 1/s, shadow: maybe}"):               "use one of: true, false",
		rules("{name: a, rate: 1/s, wait: 2h}"):                    "an hour at most",
		rules("{name: a, rate: 1/s, count: prompts}"):              "does not define a prompt",
		rules("{name: a, repeats: 5/2m}"):                          "repeats needs per",
		rules("{name: a, per: plan, idempotency: {header: a b}}"):  "not a header name",
		rules("{name: a, rate: unlimited, from: plan}"):            "from needs a span",
		rules("{name: a, timeout: 301s, range: [1s, 300s]}"):       "beyond the ends",
		rules("{name: a, rate: 50/m, tiers: [60, 100]}"):           "beyond the ends",
		rules("{name: a, timeout: 1s, range: [2s, 1s]}"):           "backwards",
		rules("{name: a, bounds: {n: {min: 2, max: 1}}}"):          "max is below min",
		rules("{name: a, bounds: {n: {max: 1, default: 2}}}"):      "the default must be at most 1",
		rules("{name: a, result: 1, paths: /a}"):                   "reads MCP messages",
		rules("{name: a, rate: 1/s, paths: 'v1/*'}"):               "begins with /",
		rules("{name: a, result: 1, shrink: {drop: 'a[].b'}}"):     "with # for every element",
		rules("{name: a, result: 1, shrink: {drop: .}}"):           "cannot be dropped",
		rules("{name: a, result: 1, shrink: {shorten: [a, a.b]}}"): "overlaps",

		rules("{name: a, result: 1, page: {items: a}, shrink: {shorten: a}}"):                                        "the cursor would skip",
		rules("{name: a, result: 1, page: {items: a}, shrink: {drop: result.a.#}}"):                                  "the cursor would skip",
		rules("{name: a, result: 1, fragments: {field: a}, shrink: {shorten: nextCursor}}"):                          "the cursor would skip",
		rules("{name: a, rate: 60/m, range: [10/hour, 100/m]}"):                                                      "its span is not the rule's",
		rules("{name: a, rate: 1/s}\nshard: plan"):                                                                   "every counting rule needs it",
		rules("{name: a, rate: 1/s, count: prompts, refund: true}\nprompts: {calls: 1, gap: 1s}"):                    "cannot be refunded",
		rules("{name: a, rate: 1/s}\nrefusals: {x: {http: {status: 42}}}"):                                           "from 200 to 599",
		rules("{name: a, rate: 1/s}\nrefusals: {x: {tool_error: {structured: {n: {limit}}}}}"):                       "put a placeholder in quotes",
		rules("{name: a, rate: 1/s}\ncatalog: {reread: {every: 1h, at_most: 1m}}"):                                   "shorter than every",
		"identity: {a: {identity: b}, b: {identity: a}}":                                                             "in terms of itself",
		"identity: {tool: {claim: a}}":                                                                               "built in",
		"identity: {a: {claim: a, pattern: '('}}":                                                                    "missing closing )",
		"rules: [{name: a, rate: 1/s, paths: /a}]":                                                                   "paths needs endpoints",
		override("rate: 1/s", "{when: {plan: a}, rate: 1/m}"):                                                        "cannot change the span",
		override("rate: 1/s", "{when: {plan: a}, per: plan}"):                                                        "cannot change per",
		override("rate: 1/s", "{tools: a, rate: 2/s}"):                                                               "add tool to per",
		override("rate: 1/s", "{rate: 2/s}"):                                                                         "needs a selector",
		override("result: 1, tools: a*", "{tools: b*, result: 2}"):                                                   "picks nothing that its rule does",
		override("result: 1", "{methods: resources/read, result: 2}"):                                                "picks nothing that its rule does",
		override("result: 1, when: {plan: a}", "{when: {plan: b}, result: 2}"):                                       "contradicts the rule's",
		override("result: 1", "{when: {address: 10.0.0.0/8}, result: 2}, {when: {address: 10.1.0.0/16}, result: 3}"): "takes all that it picks",
		override("body: 1", "{paths: /a, body: 2}"):                                                                  "picks nothing that its rule does",
		override("result: 1, except: {tools: a*}", "{tools: ab, result: 2}"):                                         "takes all that it picks",
		override("result: 1", "{tools: a*, result: 2}, {tools: b, result: 2}, {tools: [ab*, b], result: 3}"):         "takes all that it picks",
		override("result: 1", "{when: {plan: [a, b]}, result: 2}, {tools: c, when: {plan: a}, result: 3}"):           "takes all that it picks",
		override("result: 1, tools: a", "{tools: a, result: 2}, {when: {plan: a}, result: 3}"):                       "takes all that it picks",
		override("rate: 1/s, paths: /a/*", "{paths: /a/b*, rate: 2/s}, {paths: POST /a/bc, rate: 3/s}"):              "takes all that it picks",
	} {
		p, problems := Parse("p.yaml", []byte(text))
		if p != nil || len(problems) != 1 || !strings.HasPrefix(problems.Error(), "p.yaml:") || !strings.Contains(problems.Error(), want) {
			t.Errorf("%s\ngives %v\nwant %s", text, problems, want)
		}
	}
}

func TestWhatIsLegalButOddIsAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"rules: [{name: a, rate: 1/s}]": "without endpoints",
		"endpoints: /mcp":               "limits nothing",
		"{endpoints: /a, identity: {k: {query: k}}, capture: {keep: 1d}}":                         "callers can send any value",
		rules("{name: a, rate: 1/s, refusal: http}"):                                              "ends the whole session",
		rules("{name: a, body: 1MB}"):                                                             "ends the whole session",
		rules("{name: a, rate: 1/s, per: session}"):                                               "new sessions at will",
		rules("{name: a, rate: 1/s, per: token}"):                                                 "each new token starts the count per token afresh",
		rules("{name: a, rate: 1/s, refusal: http}\nshadow: true"):                                "ends the whole session",
		rules("{name: a, rate: 1/s, refusal: x}\nrefusals: {x: {rpc_error: {status: 429}}}"):      "ends the whole session",
		rules("{name: a, rate: 1/s, refusal: x}\nrefusals: {x: {http: {status: 200, body: no}}}"): "for a success",
		who("{claim: jti}", "rate: 1/s, per: who"):                                                "each new token",
		who("[{claim: sub}, {identity: session}]", "rate: 1/s, per: who"):                         "new sessions at will",
		who("{attribute: request.useragent}", "require: {who: a}"):                                "callers can give any value",
		who("{argument: n}", "rate: 1/s, from: who"):                                              "choose their own limit",

		rules("{name: a, rate: 1/s, when: {plan: free}}\n- {name: b, quota: 1/day, when: {plan: pro}}"):                        `4:3: warning: callers whose plan is one that the policy does not name or missing get no rate or quota`,
		rules("{name: a, rate: 1/s, when: {plan: free}}\n- {name: b, result: 1, overrides: {when: {plan: trial}, result: 2}}"): `plan is "trial" or one that`,
		rules("{name: a, rate: 1/s, when: {plan: free}}\n- {name: b, require: {plan: [free, pro]}}"):                           `plan is "pro" get no`,
		rules("{name: a, rate: 1/s, tools: a, when: {plan: free}}\n- {name: b, tools: b, rate: 1/s}"):                          "get no rate or quota",
		who("{claim: a, default: free}", "rate: 1/s, when: {who: pro}"):                                                        `who is "free" or one that the policy does not name get`,
		who("{claim: a, default: hush, secret: true}", "rate: 1/s, when: {who: pro}"):                                          `who is one of 1 that`,

		rules("{name: a, require: {plan: pro}}\n- {name: b, rate: 1/s, overrides: {when: {plan: Pro}, rate: 2/s}}"): "line 4 has this value in other letter case",
		rules("{name: a, result: 1, when: {plan: 'pro '}}"):                                                         "a space at one end",
		rules("{name: a, result: 1, when: {plan: pro\u200b}}"):                                                      "an invisible character",
		who("{claim: a, lower: true}", "result: 1, when: {who: Pro}"):                                               "matches nobody",
		"{endpoints: '/{slug}/mcp', rules: {name: a, result: 1, when: {slug: CRM}}}":                                "matches nobody",

		rules("{name: a, rate: 1/s, methods: tool/call}"):                                       `did you mean "tools/call"?`,
		rules("{name: a, rate: 1/s, paths: /MCP/}"):                                             "this is an MCP endpoint",
		rules("{name: a, require: {scopes: 'a:*'}}"):                                            "compares as written",
		rules("{name: a, rate: 0}\nrefusals: {x: {http: {headers: {x-envoy-a: b}}}}"):           "Envoy drops this header",
		rules("{name: a, rate: 3/s, overrides: {when: {plan: free}, rate: 1/s, shadow: true}}"): "add a rule of its own with shadow",
		rules("{name: a, result: 20MB, overrides: {tools: a, measure: copy}}"):                  "a higher --max-result",
		rules("{name: a, timeout: 0s}"):                                                         "for none, write unlimited",
		rules("{name: a, arguments: 17MiB}"):                                                    "a higher --max-body",
		rules("{name: a, result: 1, tools: search_.*}"):                                         "only * is a wildcard",
		rules("{name: a, result: 1, tools: '!ping'}"):                                           "only * is a wildcard",
		rules("{name: a, result: 1, when: {address: 10.0.0.*}}"):                                "a network such as",
		rules("{name: a, result: 1, when: {address: '2001:db8::1'}}"):                           "write 2001:db8::/64",
		"{endpoints: '/gw/:server/mcp', rules: {name: a, result: 1}}":                           "as it is written",
		rules("{name: a, rate: 1/s, cost: 2}"):                                                  "none can pass",
		rules("{name: a, rate: 0}\nrefusals: {x: {tool_error: {text: 'a {retry_afer}'}}}"):      "did you mean {retry_after}?",
	} {
		if p, problems := Parse("p.yaml", []byte(text)); p == nil || len(problems) != 1 || !strings.Contains(problems[0].String(), "warning: ") || !strings.Contains(problems[0].String(), want) {
			t.Errorf("%s\ngives %v\nwant %s", text, problems, want)
		}
	}
}

func TestWhatIsMeantGetsNoWarning(t *testing.T) {
	for _, text := range []string{
		rules("{name: a, rate: 1/s, when: {plan: free}}\n- {name: b, quota: 9/day}"),
		rules("{name: a, rate: 1/s, when: {plan: free}}\n- {name: b, rate: unlimited}"),
		rules("{name: a, rate: 1/s, when: {plan: free}}\n- {name: b, rate: 9/s, when: {plan: pro}}\n- {name: c, require: {plan: [free, pro]}}"),
		rules("{name: a, rate: 1/s, overrides: {when: {plan: pro}, rate: 9/s}}"),
		rules("{name: a, rate: 1/s, when: {tool: a}}"),
		rules("{name: a, rate: 1/s, methods: tools/call, paths: /a, overrides: {paths: /a, refusal: http}}"),
		rules("{name: a, rate: 1/s, overrides: {tools: a, rate: unlimited, refusal: http}}"),
		who("{argument: n}", "timeout: 5s, from: who, range: [1s, 9s]"),
		who("{claim: a, lower: true, default: None}", "result: 1, when: {who: [none, None]}"),
		who("{argument: channel}", "rate: 1/s, per: who"),
		who("{identity: token, pattern: '^[a-z]+'}", "rate: 1/s, per: who"),
		who("{claim: sub}", "per: [who, address], idempotency: {argument: k}"),
	} {
		if _, problems := Parse("p.yaml", []byte(text)); len(problems) > 0 {
			t.Errorf("%s\ngives %v", text, problems)
		}
	}
}

func TestPoliciesAsPeopleSaveAndTypeThem(t *testing.T) {
	const clean = "endpoints: [/mcp]\nrules:\n  - name: a\n    rate: 30/minute\n"
	for _, text := range []string{
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00", // UTF-16
		`{"endpoints": "/mcp", "rules": {"name": "a", "rate": "30/m", "tools": "\ud83d\ude00"}}`,
		"---\n" + clean + "---\n",
		"name: Cafe\u0301 1\n" + clean,
		strings.Replace(clean, "30/minute", "30 / Min", 1),
		strings.Replace(clean, "30/minute", "'30 per 60 seconds' # a comment", 1),
		"{\n\t\"endpoints\": \"\\/mcp\",\n\t\"rules\": {\"name\": \"a\", \"rate\": \"30/m\"}\n}",
		"endpoints: /mcp\nrules: [{<<: {name: b, rate: 30/m}, name: a}]",
		rules("{name: a, rate: 30/m, when: {scopes: a}, overrides: [{when: {scopes: b}, rate: 1/60s}, {tools: x, rate: unlimited}, {tools: y, rate: 0}, {tools: z, cost: 2}]}"),
	} {
		p, problems := Parse("p.yaml", []byte(text))
		if len(problems) > 0 || p.Rules[0].limit.Rule != "a" || p.Rules[0].limit.Written() != 30 || p.Rules[0].limit.Window.Span != time.Minute || p.endpoints[0].text != "/mcp" {
			t.Errorf("%q gives %v", text, problems)
		}
	}
}

func TestEveryPolicyInTheDocsAndExamplesLoadsAndFitsTheSchema(t *testing.T) {
	blocks, found, validator := regexp.MustCompile("(?s)```yaml\n(.*?)```"), 0, compiledSchema(t)
	other := regexp.MustCompile(`^# (Envoy|Kubernetes|Helm|Prometheus|Test)`) // loaded by the tests of what reads them
	root := os.DirFS("..")
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md", "examples/*/policy.yaml", "cmd/internal/demo/policy.yaml"} {
		files, _ := fs.Glob(root, pattern)
		for _, file := range files {
			text, err := fs.ReadFile(root, file)
			if err != nil {
				t.Fatal(err)
			}
			policies := blocks.FindAllSubmatch(text, -1)
			if filepath.Ext(file) == ".yaml" {
				policies = [][][]byte{{nil, text}}
			}
			for _, block := range slices.DeleteFunc(policies, func(block [][]byte) bool { return other.Match(block[1]) }) {
				_, problems := Parse(file, block[1])
				if err := errors.Join(problems.Err(), validator.Validate(decoded(t, block[1]))); err != nil {
					t.Errorf("%s: %s%v", file, block[1], err)
				}
				found++
			}
		}
	}
	if found < 15 {
		t.Errorf("only %d policies were found", found)
	}
}

func TestADirectoryIsFollowedThroughSwapsAndMistakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := &Loader{Paths: []string{dir}, Set: NewSet(1), Log: slog.New(slog.DiscardHandler), Loaded: func(error) {}}
		step := func(err error, want string) {
			t.Helper()
			time.Sleep(1100 * time.Millisecond)
			var names []string
			for _, p := range *l.Set.loaded.Load() {
				names = append(names, p.Name)
			}
			if got := strings.Join(names, " "); err != nil || got != want {
				t.Fatalf("loaded %q, want %q (%v)", got, want, err)
			}
		}
		write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
		go l.Watch(t.Context(), nil)
		step(write("..one", "name: one"), "")
		step(os.Symlink("..one", filepath.Join(dir, "a.yaml")), "one")
		step(write("..two", "name: two"), "one")
		step(os.Rename(filepath.Join(dir, "..two"), filepath.Join(dir, "..one")), "two")
		step(write("..one", ""), "two")
		step(write("b.json", `{"name": "b"}`), "b two")
		step(write("c.yml", "name: b"), "b two")
		step(os.Remove(filepath.Join(dir, "b.json")), "b two")
		step(os.Remove(filepath.Join(dir, "a.yaml")), "b")
		step(os.RemoveAll(dir), "b")
	})
}

func TestInlinePoliciesAreBoundedAndNeverShareAName(t *testing.T) {
	s := NewSet(1)
	a, errA := s.Pick(`{"rules":[{"name":"a","rate":"1/s"}]}`, nil)
	b, errB := s.Pick(`{"rules":[{"name":"a","rate":"2/s"}]}`, nil)
	if errA != nil || errB != nil || a.Name == b.Name || len(s.inline) != 1 {
		t.Errorf("got %v, %v and %v, %v, with %d kept", a, errA, b, errB, len(s.inline))
	}
}
