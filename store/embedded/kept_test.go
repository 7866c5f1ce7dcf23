package embedded

import (
	"testing"

	"mcplimit/store/storetest"
)

func TestKeeperKeepsItsContract(t *testing.T) {
	var keeper Keeper
	storetest.Keeper(t, &keeper)
	if len(keeper.results) != 1 || len(keeper.owned) != 1 {
		t.Errorf("%d results of %d owners are left", len(keeper.results), len(keeper.owned))
	}
}
