// Package rule holds the kinds of limit, one to a file: the settings that each
// takes, what it asks of a call, what it says when it refuses, and what the
// public page says of it. A new kind is a new file and a line in Kinds.
package rule

import (
	"slices"
	"strings"

	"mcplimit/internal/catalog"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

// Kinds returns every kind of limit.
func Kinds() []*Kind {
	return []*Kind{
		rateKind(), quotaKind(), balanceKind(), concurrencyKind(), repeatsKind(), breakerKind(),
		bodyKind(), argumentsKind(), boundsKind(), requireKind(), idempotencyKind(),
		timeoutKind(), resultKind(),
	}
}

// TraitsOf returns the traits of the kind with this name, as a refusal or a report gives it.
// Any other name, such as that of a built-in limit, has none.
func TraitsOf(name string) Traits { return traitsByName[name] }

var traitsByName = func() map[string]Traits {
	byName := map[string]Traits{}
	for _, k := range Kinds() {
		byName[k.Name] = k.Traits
	}
	return byName
}()

// Kind describes a kind of limit.
type Kind struct {
	Name string
	// Traits are those that every limit of the kind has, whatever its options.
	Traits

	// Topic is the heading under which the public page lists the kind, and About
	// what the page says of all such limits.
	Topic, About string

	doc     string       // for editors to show
	value   schema.Value // without unlimited, and with an example
	options schema.Fields
	unit    *unit // nil if the value is no number
	// otherUnits are those that a number may be written in besides.
	otherUnits []*unit
	window     func(string) (store.Window, error) // reads what follows the slash of 30/minute
	read       func(*settings) behaviour
}

// Options declares the fields that a rule or an override of this kind may set.
// The first is the kind's own.
func (k *Kind) Options() schema.Fields {
	options := slices.Concat(schema.Fields{
		schema.Optional(k.Name, schema.Either(k.value, schema.Unlimited), k.doc),
		schema.Optional("refusal", schema.Like(schema.Text, refusal.ToolError, refusal.RPCError, refusal.HTTP, refusal.InsufficientScope), "The shape of the refusal: a built-in one, or a name under refusals."),
		schema.Optional("shadow", schema.Bool, "Count, log and measure, but refuse and change nothing."),
	}, k.options)
	if k.unit == nil {
		return options
	}
	number := schema.Either(k.unit.value, schema.Unlimited)
	if k.window != nil || k.otherUnits != nil {
		number = schema.Either(k.unit.value, schema.Rate) // That takes any text which begins with a number.
	}
	return append(options,
		schema.Optional("from", schema.Text, "An identity that gives each caller's own number."),
		schema.Optional("range", schema.Pair(number), "The lowest and the highest number that a caller can have."),
		schema.Optional("tiers", schema.List(number), "The number is rounded down to one of these."))
}

// Env is what a policy's rules share.
type Env struct {
	Policy string
	// Unnamed is set if the policy's name comes from its file.
	Unnamed    bool
	Shadow     bool
	Identities *identity.Table
	Refusals   refusal.Shapes
	Prompts    Prompts
	// Reported are the paths in a result's data that the report is written to.
	Reported []rawjson.Path
	// Defaults are those that the servers have listed for bounded arguments.
	Defaults *catalog.Defaults
	// Scopes are the OAuth scopes that any rule names. They are set once all rules are read.
	Scopes []string
}

// settings is what a kind reads itself from.
type settings struct {
	*Env
	limit *Limit
	// fields are the rule's, under those of the override, if any.
	fields conf.Fields
	// value is the kind's own field, and inherited the rule's if an override replaces it.
	value, inherited conf.Node
}

// Read compiles a rule, and returns its limit followed by one for each override.
func (k *Kind) Read(env *Env, name string, base conf.Fields, overrides []conf.Fields) []*Limit {
	common := Limit{Rule: name, Kind: k, Traits: k.Traits, Per: env.Identities.LookupAll(base.Get("per")), defaults: env.Defaults}
	if k.Has(NeedsPer) && !base.Has("per") {
		base.Key(k.Name).Errorf("%s needs per, to say whose calls belong together; add it, as in per: [user]", k.Name)
	}
	common.scope = strings.Join([]string{env.Policy, name, k.Name}, "/")
	layers := append([]conf.Fields{nil}, overrides...)
	if k.window != nil {
		common.Window = k.readWindow(base, overrides)
		common.scope += "/" + common.Window.String()
	}
	ofRule := k.readUnit(append([]conf.Fields{base}, overrides...))
	if k.Has(Counts) && ofRule != k.unit {
		common.scope += "/" + ofRule.noun + "s"
	}
	limits := make([]*Limit, len(layers))
	for i, layer := range layers {
		limit := common
		s := &settings{Env: env, limit: &limit, fields: base.Overlay(layer)}
		s.value = s.fields.Get(k.Name)
		if layer.Has(k.Name) {
			s.inherited = base.Get(k.Name)
		}
		limit.Shadow = s.fields.Get("shadow").Bool() || env.Shadow
		limit.Refusal = env.Refusals.Lookup(s.fields.Get("refusal"))
		if limit.Refusal.AsksForScopes() && !k.Has(GuardsAccess) {
			s.fields.Get("refusal").Errorf("only a require rule has scopes to ask for; choose another refusal")
		}
		limit.amount = s.readAmount(layer, ofRule)
		if k.unit != nil || !s.value.Is("unlimited") {
			limit.behaviour = k.read(s)
		} else {
			// The limit is lifted. Its options are still checked, but it reads nothing of a call.
			s.value = conf.Node{}
			k.read(s)
			limit.Traits &^= ReadsArguments | ReadsHeader
		}
		limits[i] = &limit
	}
	// A caller can go from one override to another, and the counter stays the rule's.
	if slices.ContainsFunc(limits, func(l *Limit) bool { return l.Window.Movable }) {
		for _, l := range limits {
			l.Window.Movable = true
		}
	}
	return limits
}

// readWindow returns the one span that a rule and its overrides count in.
func (k *Kind) readWindow(base conf.Fields, overrides []conf.Fields) (window store.Window) {
	var from conf.Node
	for _, f := range append([]conf.Fields{base}, overrides...) {
		n := f.Get(k.Name)
		if f.Has("from") {
			from = f.Get("from")
		}
		count, span := cutRate(n.Text())
		if span == "" {
			if number, err := conf.ParseCount(count); err == nil && number > 0 {
				n.Errorf("the span is missing; write it as in %d/minute", number)
			}
			continue
		}
		switch w, ok := conf.Parse(n, func(string) (store.Window, error) { return k.window(span) }); {
		case !ok:
			from = conf.Node{}
		case window == store.Window{}:
			window = w
		case w != window:
			n.Errorf("an override cannot change the span, because the counter stays the rule's; write it per %s, or add another rule", spanWords(window))
		}
	}
	if _, span := cutRate(base.Get(k.Name).Text()); span == "" && window == (store.Window{}) {
		from.Errorf("from needs a span to count in; give the rule a value such as 100/minute")
	}
	return window
}

// Scope returns the name under which a store keeps the limit's counters.
func (l *Limit) Scope() string { return l.scope }

// Numeric reports whether the kind's value is a number.
func (k *Kind) Numeric() bool { return k.unit != nil }

// InBytes reports whether the limit's number is a size.
func (l *Limit) InBytes() bool { return l.unit() == octets }
