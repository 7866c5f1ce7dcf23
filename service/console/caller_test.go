package console

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"mcplimit/policy/identity"
)

const planned = `rules:
  - {name: calls, per: user, rate: 2/hour, overrides: [{when: {plan: pro}, rate: 3/hour}]}
  - {name: keys, per: api_key, tools: keyed, rate: 1/hour}
  - {name: everybody, rate: 100/hour}`

func TestACallerIsFoundByAnyIdentity(t *testing.T) {
	r := newReplica(t, planned)
	r.call(4, "user=ann&plan=pro&address=2001:db8::1", "search", small)
	r.call(1, "user=bob", "search", small)

	ann := r.find("user", " ann ").shows("0 left of 2/hour", "assumes plan=free", "96 left of 100/hour", "search once",
		"keys is not shown: it counts per api_key")
	ann.follow("user ann plan pro").shows("0 left of 3/hour used up 3 used back in 1 h", "!assumes")
	r.find("user", "bob").shows("1 left of 2/hour", "None in the last day")
	r.find("address", "2001:db8::77").shows("address 2001:db8::/64", "user ann plan pro")
	r.find("plan", "pro").shows("search once")

	for got, want := range map[page]string{
		r.find("address", "nowhere"):             "is not an IP address",
		r.find("colour", "red"):                  "no loaded policy names callers by colour",
		r.find("user", " "):                      "user has no value",
		r.open("caller"):                         "no caller is named",
		r.open("caller?sealed.api_key=AAAA"):     "find the caller again",
		r.open("caller?policy=gone&is.user=ann"): `no loaded policy named "gone"`,
		r.open("confirm?is.user=ann"):            "names no action",
	} {
		if got.shows(want).status != http.StatusBadRequest {
			t.Errorf("%s has the status %d", got.url, got.status)
		}
	}
}

func TestARefusalShowsThePresentState(t *testing.T) {
	r := newReplica(t, planned)
	r.call(3, "user=ann", "search", small)
	r.open("").shows("Now 0 left of 2/hour, and more in 1 h.", "!Try again")

	confirmation := r.find("user", "ann").follow("Reset all").shows("calls : 2 used of 2/hour", "!everybody")
	r.open("").shows("Now 0 left")
	confirmation.submit("").shows("The allowance was reset.", "2 left of 2/hour", "98 left of 100/hour")
	r.open("").shows("Now 2 left of 2/hour.")

	r.find("user", "ann").follow("Reset…").shows("Other callers share this counter.").submit("").shows("100 left of 100/hour")
}

func TestASecretIsInNoPageAndNoLink(t *testing.T) {
	const secret = "sk-live-0123456789"
	r := newReplica(t, planned)
	r.call(2, "user=ann&api_key="+secret, "keyed", small)
	digest := identity.Record(secret, true)
	found := r.find("api_key", secret)
	for _, p := range []page{
		r.open(""), r.open("").follow(digest).shows("0 left of 1/hour"), found.shows("0 left of 1/hour", "keyed once"),
		r.find("api_key", digest).shows("0 left of 1/hour"), found.follow("Block…"),
		found.follow("Reset all").submit("").shows("1 left of 1/hour"),
	} {
		if strings.Contains(p.shows(digest).html+p.url, secret) {
			t.Errorf("the secret is in %s: %s", p.url, p.html)
		}
	}
}

func TestAGrantThatIsSentTwiceCountsOnce(t *testing.T) {
	r := newReplica(t, "name: shop\n"+`rules: [{name: credits, per: user, balance: 1}, {name: calls, per: user, rate: 9/hour}]`)
	r.call(2, "user=ann", "search", small)
	r.open("").shows("Now 0 left")
	confirmation := r.find("user", "ann").follow("Grant").shows("Grant credits to user=ann ?")
	id := regexp.MustCompile(`name="id" value="([^"]+)"`).FindStringSubmatch(confirmation.html)[1]
	confirmation.submit("amount=0&id=" + id).shows("That did not work: the amount must be")
	for range 2 {
		confirmation.submit("amount=500&id="+id).shows("The grant was made.", "500 left")
	}
	r.find("user", "ann").follow("Reset all").shows("calls : 1 used", "!credits")
}
