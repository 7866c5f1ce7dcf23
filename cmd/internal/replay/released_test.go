package replay

import (
	"testing"

	"mcplimit/policy"

	"github.com/google/go-cmp/cmp"
)

// The lines name their identities by digests of how those are defined, so this also holds the digests fixed.
func TestReleasedCapturesAreReplayedAsTheReleaseDid(t *testing.T) {
	t.Parallel()
	const fixture = "../../../service/capture/testdata/format-1"
	draft, _, problems, err := policy.ReadEnforced(fixture + "-policy.yaml")
	if draft == nil {
		t.Fatal(problems, err)
	}
	report, err := Run(t.Context(), Options{Paths: []string{fixture + ".jsonl"}, Draft: draft})
	if err != nil {
		t.Fatal(err)
	}
	got := map[Change]int{}
	for _, decision := range report.Decisions {
		got[decision.Change] = decision.Calls
	}
	want := map[Change]int{
		{"allowed", "allowed", ""}:        8,
		{"refused", "refused", "results"}: 2,
		{"refused", "refused", "calls"}:   1,
		{"refused", "refused", "time"}:    1,
		{"cancelled", "cancelled", ""}:    1,
		{"replayed", "replayed", ""}:      1,
		{Shadowed, "refused", "trial"}:    1,
		{"shrunk", Undecided, ""}:         1,
	}
	if diff := cmp.Diff(want, got); diff != "" || report.Callers != 3 {
		t.Errorf("%d callers: %s", report.Callers, diff)
	}
}
