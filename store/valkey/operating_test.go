package valkey

import (
	"testing"

	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

func TestBlocksAndEventsKeepTheirContracts(t *testing.T) {
	t.Parallel()
	url := valkeytest.Start(t, valkeytest.Valkey).URL()
	r := open(t, url, Options{Timeout: patient})
	storetest.BlockList(t, r)
	storetest.Outbox(t, r)
}
