package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

func TestTheIndexFindsWhatTryingEveryOverrideWould(t *testing.T) {
	random, identities := rand.New(rand.NewPCG(1, 2)), identity.NewTable() //nolint:gosec // seeded, to be repeatable
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	some := func() *selector {
		_, root := conf.Read("", []byte("{name: a, "+
			pick("", "", "tools: a, ", "tools: [ab, b], ", "tools: 'a*', ", "tools: '*b', ")+
			pick("", "", "", "methods: tools/call, ", "methods: 'tools/*', ", "methods: [ping, tools/list], ")+
			pick("", "", "", "paths: /a, ", "paths: '/a/*', ", "paths: POST /a/b, ", "paths: '*/b', ")+
			pick("", "when: {peer: a}", "when: {peer: [a, b]}", "when: {route: a, peer: b}", "when: {route: [a, b]}", "except: {tools: ab}")+"}"))
		return new(readSelector(root.Entries(), identities))
	}
	outcomes := map[bool]int{}
	for range 500 {
		index, earlier := coverers{}, []*selector{}
		for range 6 {
			s := some()
			for _, piece := range append(s.pieces(), *s) {
				want := slices.ContainsFunc(earlier, func(e *selector) bool { return e.covers(&piece) })
				if outcomes[want]++; index.cover(&piece) != want {
					t.Fatalf("%+v: want %v", piece.selection(), want)
				}
			}
			index.add(s)
			earlier = append(earlier, s)
		}
	}
	if outcomes[true] < 500 || outcomes[false] < 500 {
		t.Errorf("too one-sided to show much: %v", outcomes)
	}
}

func BenchmarkReadingManyOverrides(b *testing.B) {
	for name, picks := range map[string]string{
		"tools": "tools: t%d", "globs": "tools: 't%d_*'", "callers": "when: {plan: p%d}", "both": "tools: t%d, when: {plan: pro}",
	} {
		var overrides []string
		for i := range 5000 {
			overrides = append(overrides, "{"+fmt.Sprintf(picks, i)+", result: 2}")
		}
		text := []byte(rules("{name: a, result: 1, overrides: [" + strings.Join(overrides, ",\n  ") + "]}"))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if p, problems := Parse("p.yaml", text); p == nil {
					b.Fatal(problems)
				}
			}
		})
	}
}
