package e2e

import (
	"testing"

	"mcplimit/store/valkey/valkeytest"
)

func TestTheLogSaysThatAStoreWouldForgetItsKeys(t *testing.T) {
	const policy = byUser + "rules: [{name: once, per: user, idempotency: {argument: key}}]"
	r := start(t, setup{policy: policy, store: valkeytest.Start(t, valkeytest.Valkey).URL()})
	r.awaitLog("neither an append-only file nor a replica")
}
