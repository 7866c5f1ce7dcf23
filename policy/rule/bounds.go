package rule

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"mcplimit/internal/catalog"
	"mcplimit/internal/markdown"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
)

func boundsKind() *Kind {
	return &Kind{
		Name: "bounds", Traits: ReadsArguments | FillsArguments,
		value: schema.Map(schema.Either(boundFields.Object(), schema.Unlimited)), read: readBounds,
		doc:   "What single arguments may be, by their paths.",
		Topic: "Arguments", About: "A refusal is about every argument that is at fault.",
	}
}

var boundFields = func() schema.Fields {
	fields := schema.Fields{
		schema.Optional("required", schema.Bool, "Refuses a call without the argument."),
		schema.Optional("default", schema.Any(), "Is filled in when the argument is absent."),
	}
	for _, c := range checks {
		value := schema.Count
		if c.numeric() {
			value = schema.Number
		}
		fields = append(fields, schema.Optional(c.option, schema.Either(value, schema.Unlimited), "The argument must "+fmt.Sprintf(c.demand, "N")+"."))
	}
	return fields
}()

// check is one thing that can be asked of an argument.
type check struct {
	option, keyword string // in a policy, and in JSON Schema
	upper           bool
	measure         func(gjson.Result) (size float64, wrongType string)
	demand          string
}

var checks = []check{
	{"min", "minimum", false, numberOf, "be at least %s"},
	{"max", "maximum", true, numberOf, "be at most %s"},
	{"min_length", "minLength", false, charactersOf, "have at least %s characters"},
	{"max_length", "maxLength", true, charactersOf, "have at most %s characters"},
	{"max_items", "maxItems", true, itemsOf, "have at most %s items"},
}

func numberOf(v gjson.Result) (float64, string) {
	if v.Type == gjson.Number {
		return v.Num, ""
	}
	if n, ok := number(v.Str); ok {
		return n, ""
	}
	return 0, "be a number"
}

func charactersOf(v gjson.Result) (float64, string) {
	switch v.Type {
	case gjson.JSON:
		return 0, "be a string"
	case gjson.String:
		return float64(utf8.RuneCountInString(v.Str)), ""
	default:
		return float64(len(v.Raw)), ""
	}
}

// itemsOf counts a lone value as one item, as servers that accept one do.
func itemsOf(v gjson.Result) (float64, string) { return float64(length(rawjson.Unwrap(v))), "" }

const beGiven = "be given"

type bounds []bound

type bound struct {
	catalog.Bound
	ends     []end
	fallback string // the default, as JSON
}

type end struct {
	*check
	value float64
	text  string
}

// readBounds lets an override change single options of single arguments, and
// keep the rest of the rule's.
func readBounds(s *settings) behaviour {
	options := boundFields.Names()
	var inherited conf.Fields
	if !s.inherited.Is("unlimited") {
		inherited = s.inherited.Entries()
	}
	var all bounds
	for _, e := range inherited.Overlay(s.value.Entries()) {
		if e.Value.Is("unlimited") {
			continue
		}
		own := e.Value.Fields(options...)
		f := own
		if base := inherited.Get(e.Name); base.IsMap() {
			f = base.Fields(options...).Overlay(own)
		}
		all = append(all, readBound(e.Key, f, own.Has("default")))
	}
	return all
}

func readBound(key conf.Node, f conf.Fields, ownDefault bool) bound {
	b := bound{Bound: catalog.Bound{Path: key.Path(), Required: f.Get("required").Bool()}, fallback: f.Get("default").Literal()}
	for i := range checks {
		c := &checks[i]
		if f.Get(c.option).Is("unlimited") {
			continue
		}
		value, ok := conf.Parse(f.Get(c.option), c.parse)
		if !ok {
			continue
		}
		if n := len(b.ends); c.upper && n > 0 && b.ends[n-1].option == strings.Replace(c.option, "max", "min", 1) && b.ends[n-1].value > value {
			f.Get(c.option).Errorf("%s is below %s, so nothing can pass; raise it", c.option, b.ends[n-1].option)
		}
		e := end{c, value, strconv.FormatFloat(value, 'f', -1, 64)}
		if !ownDefault && c.numeric() && e.fault(gjson.Parse(b.fallback)) != "" && gjson.Parse(b.fallback).Type == gjson.Number {
			b.fallback = e.text // an inherited default moves with the override's ends
		}
		b.ends = append(b.ends, e)
		b.Keywords.Set(c.keyword, e.text)
	}
	if b.fallback != "" {
		b.Keywords.Set("default", b.fallback)
		b.Required = false
		if fault, _ := b.fault(gjson.Parse(b.fallback)); fault != "" {
			f.Get("default").Errorf("the default must %s; change it or the bounds", fault)
		}
	}
	return b
}

// numeric reports whether the check is of a value, not of a length.
func (c *check) numeric() bool { return c.option == "min" || c.option == "max" }

func (c *check) parse(text string) (float64, error) {
	if !c.numeric() {
		n, err := conf.ParseCount(text)
		return float64(n), err
	}
	if n, ok := number(text); ok {
		return n, nil
	}
	return 0, errors.New("write a plain number, such as 500, -1 or 0.5")
}

// fault returns what the value must do and does not, or "", and the end that it is beyond.
func (b *bound) fault(v gjson.Result) (string, float64) {
	if v.Type == gjson.Null {
		if b.Required {
			return beGiven, 0
		}
		return "", 0
	}
	for _, e := range b.ends {
		if fault := e.fault(v); fault != "" {
			return fault, e.value
		}
	}
	return "", 0
}

func (e end) fault(v gjson.Result) string {
	size, wrongType := e.measure(v)
	if wrongType == "" && (e.upper && size > e.value || !e.upper && size < e.value) {
		return fmt.Sprintf(e.demand, e.text)
	}
	return wrongType
}

func (all bounds) apply(l *Limit, _ int64, c *identity.Caller, p *Plan) {
	const mostNamed = 25 // of one bound's faults, which a # can multiply
	var names, faults []string
	var limit float64 // that the first fault is beyond
	for i := range all {
		b := &all[i]
		found := 0
		c.Fail(rawjson.Read(c.Arguments(), b.Path, func(at rawjson.Place) {
			if fault, beyond := b.fault(at.Value); fault != "" {
				if len(faults) == 0 {
					limit = beyond
				}
				found++
				if found <= mostNamed {
					names = append(names, b.Path.Name(at))
					faults = append(faults, b.Path.Name(at)+" must "+fault)
				}
			}
		}))
		if found > mostNamed {
			faults = append(faults, fmt.Sprintf("so must %d more of %s", found-mostNamed, b.Path))
		}
	}
	if len(faults) == 0 {
		return
	}
	f := l.outOfBounds(names, faults, limit)
	// One reply names the faults under every rule, so that one correction is enough.
	if i := slices.IndexFunc(p.Refusals, func(e *refusal.Facts) bool { return e.Kind == f.Kind && !e.Shadow }); i >= 0 && !l.Shadow {
		first := p.Refusals[i]
		first.Message, first.Argument = strings.Join(faults, "; ")+"; "+first.Message, f.Argument+", "+first.Argument
	}
	p.refuse(f)
}

func (all bounds) show(_ *identity.Caller, e *catalog.Edits) {
	for i := range all {
		shown := all[i].Bound
		if all[i].fallback == "" {
			shown.Clamp = all[i].clamp
		}
		e.Bounds = append(e.Bounds, shown)
	}
}

func (l *Limit) outOfBounds(names, faults []string, beyond float64) *refusal.Facts {
	f := l.refuse(http.StatusBadRequest, 0, "%s. Correct the arguments and call again.", strings.Join(faults, "; "))
	f.Argument, f.Limit = strings.Join(names, ", "), beyond
	return f
}

func (all bounds) describe(l *Limit, _ int64, _ Audience) (d Description) {
	var limits []string
	for _, b := range all {
		var demands []string
		var beyond float64
		if b.Required {
			demands = append(demands, beGiven)
		}
		for _, e := range b.ends {
			demands, beyond = append(demands, fmt.Sprintf(e.demand, e.text)), e.value
		}
		path := markdown.Code(b.Path.String())
		if b.fallback != "" {
			d.note("%s is %s unless you give it.", path, markdown.Code(b.fallback))
		}
		if len(demands) == 0 {
			continue
		}
		limits = append(limits, path+" must "+markdown.List(demands, "and"))
		if name := b.Path.Name(rawjson.Place{Indexes: make([]int, len(b.Path))}); len(d.Samples) == 0 {
			d.refuses("An argument is out of bounds", l.outOfBounds([]string{name}, []string{name + " must " + demands[len(demands)-1]}, beyond))
		}
	}
	d.Limit = cmp.Or(strings.Join(limits, "; "), noLimit)
	return d
}
