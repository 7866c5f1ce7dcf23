package console

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"mcplimit/policy/conf"
	"mcplimit/service/usage"
)

// prepareGrant gives the form an id, so that sending it twice grants once.
func (c *Console) prepareGrant(r *http.Request, who caller, v *confirmation) error {
	v.GrantID, v.Amount = cmp.Or(r.PostFormValue("id"), "console-"+rand.Text()), r.PostFormValue("amount")
	report, err := post[usage.Report](c, r, usage.UsagePath, who.query(v.Rule))
	if err != nil {
		return err
	}
	if len(report.Counters) == 0 {
		return errors.New("this rule keeps no counter for this caller")
	}
	v.Counters = report.Counters[:1]
	return nil
}

func (c *Console) grant(r *http.Request, who caller) error {
	typed := strings.TrimSpace(r.PostFormValue("amount"))
	amount, err := conf.ParseCount(typed)
	if err != nil {
		return fmt.Errorf("the amount %q cannot be read: %w", typed, err)
	}
	_, err = post[usage.AdjustReport](c, r, usage.GrantPath, usage.AdjustQuery{
		Policy: who.policy.Name, Call: who.query().Call,
		Rule: r.URL.Query().Get("rule"), Amount: amount, ID: r.PostFormValue("id"),
	})
	return err
}
