package e2e

import (
	"strconv"
	"testing"
	"time"
)

func TestAChargeWithoutTheBillingDateLeavesThePeriodAlone(t *testing.T) {
	r := start(t, setup{policy: `
identity: {org: {header: x-org}, billing: {header: x-billing}}
rules: [{name: year, per: org, quota: 5/year, starts: billing}]`})
	r.operate("charge", "org=acme", "--rule", "year", "--amount", "5")
	billed := time.Now().UTC().Truncate(time.Minute).Add(49 * time.Hour)
	r.call("a", `{}`, "X-Org: acme", "X-Billing: "+strconv.FormatInt(billed.Unix(), 10)).refused(billed.Format("at 15:04") + " UTC, in 2 days")
}
