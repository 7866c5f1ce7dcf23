package e2e

import "testing"

func TestAStoredAnswerIsOnlyForTheCredentialsThatGotIt(t *testing.T) {
	r := start(t, setup{policy: `{endpoints: /mcp, rules: [{name: once, per: address, idempotency: {argument: key}}]}`})
	for i, header := range []string{"Authorization: Bearer ", "X-Api-Key: ", "Cookie: session="} {
		arguments := `{"key":"` + newID() + `"}`
		r.call("send", arguments, header+"ann").ok()
		r.call("send", arguments, header+"ann").ok()
		r.call("send", arguments, header+"bob").refused("other credentials")
		r.call("send", arguments).refused("other credentials")
		r.seen.wantCalls(i + 1)
	}
}
