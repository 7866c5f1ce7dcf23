package console

import (
	"errors"
	"net/http"
	"slices"

	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/usage"
)

// action is a change to one caller. A GET shows what it will do, and the POST of that page's form does it.
type action struct {
	title, done string
	// prepare adds to the confirmation what the action will affect.
	prepare func(*Console, *http.Request, caller, *confirmation) error
	perform func(*Console, *http.Request, caller) error
}

var actions = map[string]action{
	"reset":   {"Reset", "The allowance was reset.", (*Console).prepareReset, (*Console).reset},
	"grant":   {"Grant", "The grant was made.", (*Console).prepareGrant, (*Console).grant},
	"block":   {"Block", "The block was set, on every replica.", (*Console).prepareBlock, (*Console).block},
	"unblock": {"Unblock", "The block was lifted, on every replica.", (*Console).prepareUnblock, (*Console).unblock},
}

// confirmation is the page that asks before an action.
type confirmation struct {
	frame
	Action, Label, Rule string
	Back                string
	// Error says why the action has failed. The form then keeps what was typed.
	Error                   string
	Reason, Amount, GrantID string

	Counters []usage.Counter
	Choices  []choice
	Block    *blockView
}

// choice is a value that a block may ask of a caller.
type choice struct {
	identity.Shown
	Checked bool
}

func (c *Console) confirm(w http.ResponseWriter, r *http.Request) { c.ask(w, r, nil) }

// ask shows the confirmation, again if the action has failed.
func (c *Console) ask(w http.ResponseWriter, r *http.Request, failed error) {
	chosen, who, err := c.actionOf(r)
	if err != nil {
		c.fail(w, r, err)
		return
	}
	query := r.URL.Query()
	v := confirmation{
		frame: c.frame(r, chosen.title), Action: query.Get("action"), Rule: query.Get("rule"),
		Label: identity.LabelOf(who.Shown()), Back: c.link("caller", who), Reason: r.PostFormValue("reason"),
	}
	status := http.StatusOK
	if failed != nil {
		status, v.Error = http.StatusBadRequest, failed.Error()
	}
	if err := chosen.prepare(c, r, who, &v); err != nil && failed == nil {
		c.fail(w, r, err)
		return
	}
	render(w, status, "confirm", &v)
}

func (c *Console) act(w http.ResponseWriter, r *http.Request) {
	chosen, who, err := c.actionOf(r)
	if err == nil {
		err = chosen.perform(c, r, who)
	}
	if err != nil {
		c.ask(w, r, err)
		return
	}
	seeOther(w, c.link("caller", who, "done", r.URL.Query().Get("action")))
}

func (c *Console) actionOf(r *http.Request) (action, caller, error) {
	chosen, known := actions[r.URL.Query().Get("action")]
	if !known {
		return chosen, caller{}, errors.New("this link names no action; choose one on the caller's page")
	}
	who, err := c.callerOf(r)
	return chosen, who, err
}

// canReset reports whether a reset would give anything back. It never changes a balance.
func canReset(c *usage.Counter) bool {
	return c.Used > 0 && !rule.TraitsOf(c.Kind).Has(rule.HoldsCredit)
}

func (c *Console) prepareReset(r *http.Request, who caller, v *confirmation) error {
	report, err := post[usage.Report](c, r, usage.UsagePath, who.query(r.URL.Query()["rule"]...))
	if err != nil {
		return err
	}
	v.Counters = slices.DeleteFunc(report.Counters, func(counter usage.Counter) bool {
		return !canReset(&counter) || counter.Shared && v.Rule == ""
	})
	return nil
}

func (c *Console) reset(r *http.Request, who caller) error {
	_, err := post[usage.Report](c, r, usage.ResetPath, who.query(r.URL.Query()["rule"]...))
	return err
}

// prepareBlock proposes the narrowest block that outlasts a change of address or session.
func (*Console) prepareBlock(r *http.Request, who caller, v *confirmation) error {
	table := who.policy.Identities
	for _, shown := range who.without(toolName).Shown() {
		ref := table.Find(shown.Name)
		traits := table.Traits(ref)
		lasts := !traits.Address && !traits.Session && !traits.Token && table.Inputs(ref) == identity.OnCaller
		v.Choices = append(v.Choices, choice{shown, lasts && len(who.values[shown.Name]) == 1})
	}
	noneLasts := !slices.ContainsFunc(v.Choices, func(c choice) bool { return c.Checked })
	for i := range v.Choices {
		v.Choices[i].Checked = v.Choices[i].Checked || noneLasts
		if r.Method == http.MethodPost {
			v.Choices[i].Checked = slices.Contains(r.PostForm["by"], v.Choices[i].Name)
		}
	}
	return nil
}

func (c *Console) block(r *http.Request, who caller) error {
	query := usage.BlockQuery{For: r.PostFormValue("for"), Reason: r.PostFormValue("reason")}
	query.Policy, query.Identities = who.policy.Name, map[string][]string{}
	for _, name := range r.PostForm["by"] {
		query.Identities[name] = who.values[name]
	}
	_, err := post[usage.BlockReport](c, r, usage.BlockPath, query)
	return err
}

func (c *Console) prepareUnblock(r *http.Request, who caller, v *confirmation) error {
	for _, b := range who.among(c.blocks(r)) {
		if b.ID == r.URL.Query().Get("id") {
			v.Block = &blockView{Block: b, Left: b.Until.Sub(v.Now)}
			return nil
		}
	}
	return errors.New("this block has ended, or has been lifted already")
}

func (c *Console) unblock(r *http.Request, _ caller) error {
	_, err := post[usage.BlockReport](c, r, usage.UnblockPath, usage.UnblockQuery{ID: r.URL.Query().Get("id")})
	return err
}
