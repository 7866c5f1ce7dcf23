package rule

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/markdown"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

func idempotencyKind() *Kind {
	return &Kind{
		Name: "idempotency", Traits: Counts | NeedsPer | KeepsAnswer | NeedsResult,
		value: keyFields.Object(keyFields.Names()...), read: readIdempotency,
		options: schema.Fields{schema.Optional("keep", schema.Either(schema.Duration, schema.Choice("forever")), "How long a key is remembered. The default is 7d.")},
		doc:     "Where a call has its idempotency key. A key runs at most once, and a repeat gets the first answer.",
		Topic:   "Idempotency keys",
		About: "A key names one change of one tool, which succeeds at most once. Repeat the call with the same key and arguments " +
			"to get the first answer again. A key is free again after the server answers with an error.",
	}
}

var keyFields = schema.Fields{
	schema.Optional("argument", schema.Text, "The argument that holds the key."),
	schema.Optional("header", schema.Like(schema.Text, "Idempotency-Key"), "The header that holds the key."),
}

type idempotency struct {
	argument rawjson.Path
	header   string
	keep     time.Duration
	// shared is set if several callers can have the same per, as those behind one address do.
	shared bool
}

func readIdempotency(s *settings) behaviour {
	f := s.value.Fields(keyFields.Names()...)
	f.OneOf(s.value, keyFields.Names()...)
	b := idempotency{argument: f.Get("argument").Member(), header: identity.HeaderName(f.Get("header")), keep: store.Forever}
	if keep := s.fields.Get("keep"); !keep.Is("forever") {
		b.keep = cmp.Or(conf.Positive(keep, conf.ParseDuration), 7*conf.Day)
	}
	b.shared = !s.Identities.TellsCallersApart(s.limit.Per)
	if b.header != "" {
		s.limit.Traits |= ReadsHeader
	} else {
		s.limit.Traits |= ReadsArguments
	}
	return b
}

// key returns the call's key, or "" if it has none.
func (b idempotency) key(c *identity.Caller) string {
	if b.header != "" {
		return c.Header(b.header)
	}
	switch v := c.Argument(b.argument); v.Type {
	case gjson.Null, gjson.String:
		return v.Str
	case gjson.Number:
		return rawjson.Decimal(v.Raw)
	default:
		return v.Raw
	}
}

func (b idempotency) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	key := b.key(c)
	if key == "" || c.Request.ID == "" {
		return
	}
	owner, missing := c.Key(l.Per)
	if missing != identity.None {
		// Behind one address there can be many callers, and one must not be given another's answer.
		p.refuse(l.ownerless(n, c.Table().Name(missing)))
		return
	}
	id := identity.Sum(string(owner[:]), c.Endpoint, c.Request.Method, c.Request.Name, key)
	call := []string{rawjson.Canonical(cmp.Or(c.Request.Arguments.Raw, "{}"))}
	if b.shared {
		// The key still runs once for all who share it, but the answer is only for the credentials that got it.
		call = append(call, c.Credentials()...)
	}
	arguments := identity.Sum(call...)
	if l.Shadow {
		b.countClaim(l, c, p, id, arguments)
		return
	}
	p.Claims = append(p.Claims, l)
	p.Admission.Claims = append(p.Admission.Claims, store.Claim{Key: store.Key{Scope: l.scope, ID: id}, Arguments: arguments, Keep: b.keep})
}

// ExplainClaim returns the refusal that the plan's claim i calls for, or nil.
func (p *Plan) ExplainClaim(i int) *refusal.Facts {
	l, claim := p.Claims[i], &p.Admission.Claims[i]
	b, _ := l.behaviour.(idempotency)
	refuse := func(status int, message string) *refusal.Facts {
		f := l.refuse(status, 0, "%s", message)
		f.Argument = b.argument.String()
		return f
	}
	switch {
	case claim.State == store.Conflict && b.shared:
		return refuse(http.StatusConflict, "Idempotency key conflict: this key was already used with different arguments, or with other credentials. "+
			"It will not be run again under this key. Repeat the first call exactly, or use a new key for a new change.")
	case claim.State == store.Conflict:
		return refuse(http.StatusConflict, "Idempotency key conflict: this key was already used with different arguments. Repeat the first call exactly, or use a new key for a new change.")
	case claim.State == store.Running:
		return refuse(http.StatusConflict, "A call with this idempotency key is still running. Wait a moment, then try again with the same key to get its answer.")
	case claim.State == store.Unknown:
		return refuse(http.StatusConflict, "The outcome of the earlier call with this idempotency key is unknown: it may or may not have been carried out. "+
			"It will not be run again under this key. Check whether the change was made, and if not, use a new key.")
	case claim.State == store.Done && claim.Answer == "":
		return refuse(http.StatusConflict, "The call with this idempotency key has already run, and its answer was too large to keep. It will not be run again under this key.")
	}
	return nil
}

// ExplainTask refuses a retry whose stored answer is a task, which its client does not take.
func (p *Plan) ExplainTask(task string) *refusal.Facts {
	l := p.Claims[slices.IndexFunc(p.Admission.Claims, func(c store.Claim) bool { return c.State == store.Done })]
	return l.refuse(http.StatusConflict, 0, "The call with this idempotency key has already been made, as the task %q. "+
		"Ask for that task's result. It will not be run again under this key.", rawjson.Clip(task))
}

func (l *Limit) ownerless(n int64, missing string) *refusal.Facts {
	return l.refuse(http.StatusForbidden, n, "A call with an idempotency key must say whose it is, and this one has no %s. Sign in and try again.", missing)
}

func (b idempotency) describe(l *Limit, n int64, to Audience) Description {
	where, keep := "argument "+markdown.Code(b.argument.String()), "for ever"
	if b.header != "" {
		where = "header " + markdown.Code(b.header)
	}
	if b.keep != store.Forever {
		keep = "for " + DurationWords(b.keep)
	}
	d := Description{Limit: "Once for each key in the " + where + ", which is remembered " + keep}
	used := func(cause string, state store.State) {
		plan := Plan{Claims: []*Limit{l}, Admission: store.Admission{Claims: []store.Claim{{State: state}}}}
		d.refuses(cause, plan.ExplainClaim(0))
	}
	used("The key was used with other arguments", store.Conflict)
	used("The key's first call is still running", store.Running)
	used("The outcome of the key's first call is unknown", store.Unknown)
	used("The key's first answer was too large to keep", store.Done)
	d.refuses("A key is sent without signing in", l.ownerless(n, to.Name(l.Per[0])))
	return d
}
