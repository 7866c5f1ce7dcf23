package policy

import (
	"strings"
	"testing"
)

func TestAnInlinePolicyThatRemembersKeysNeedsAName(t *testing.T) {
	const once = `"rules":[{"name":"once","per":"address","idempotency":{"argument":"key"}}]`
	if got := readChoice(`{` + once + `}`); got.policy != nil || got.err == nil || !strings.Contains(got.err.Error(), "add name") {
		t.Errorf("without a name: %+v", got)
	}
	for _, text := range []string{`{"name":"tools",` + once + `}`, `{"rules":[{"name":"calls","rate":"1/s"}]}`} {
		if got := readChoice(text); got.policy == nil {
			t.Errorf("%s: %v", text, got.err)
		}
	}
}
