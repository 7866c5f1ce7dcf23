package rule

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/markdown"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

var costFields = schema.Fields{
	schema.Optional("argument", schema.Text, "The argument whose number, or length, is the cost."),
	schema.Optional("reserve", schema.Count, "What is held until the true cost is known. The default is 1."),
	schema.Optional("result", schema.Like(schema.Text, "_meta.credits"), "Where the result gives the true cost."),
	schema.Optional("response_header", schema.Text, "The header that gives the true cost."),
}

// cost says what a call is charged.
type cost struct {
	// At admission it is the number at argument or, if that is nil, fixed.
	fixed    int64
	argument rawjson.Path
	// One of these, if set, gives the cost that then takes the place of that.
	result rawjson.Path
	header string
}

func readCost(s *settings, room int64) cost {
	n, c := s.fields.Get("cost"), cost{}
	if n.IsMap() {
		f := n.Fields(costFields.Names()...)
		c.argument, c.result = f.Get("argument").Path(), f.Get("result").Path()
		c.header = identity.HeaderName(f.Get("response_header"))
		checkCost(f)
		n = f.Get("reserve")
	}
	c.fixed = 1
	if c.fromResult() {
		s.limit.Traits |= CostsByResult | NeedsResult
		if reserve, ok := conf.Parse(n, conf.ParseCount); ok {
			c.fixed = reserve
		}
	} else {
		c.fixed = cmp.Or(conf.Positive(n, conf.ParseCount), 1)
	}
	if most := cmp.Or(room, s.limit.Most()); most > 0 && c.fixed > most {
		n.Warnf("one call costs more than the whole limit, so none can pass; lower the cost")
	}
	if c.fixed > store.MaxAmount {
		n.Errorf("a cost can be at most %d; write a lower one", int64(store.MaxAmount))
	}
	s.limit.Traits |= c.reads()
	return c
}

func checkCost(f conf.Fields) {
	switch {
	case f.Has("result") && f.Has("response_header"):
		f.Key("response_header").Errorf("the true cost is in the result or in a header; keep one of the two")
	case f.Has("reserve") && f.Has("argument"):
		f.Key("reserve").Errorf("the argument already says what is reserved; keep one of the two")
	case f.Has("reserve") && !f.Has("result") && !f.Has("response_header"):
		f.Key("reserve").Errorf("nothing gives the true cost; " +
			"add result or response_header, or write a number as the cost")
	}
}

func (c *cost) reads() (traits Traits) {
	if c.argument != nil {
		traits |= ReadsArguments
	}
	if c.result != nil {
		traits |= ReadsResult
	}
	if c.header != "" {
		traits |= ReadsHeader
	}
	return traits
}

func (c *cost) fromResult() bool { return c.result != nil || c.header != "" }

func (c *cost) varies() bool { return c.argument != nil || c.fromResult() }

// atAdmission returns the fixed cost, or adds up the numbers and array lengths at the argument's path.
func (c *cost) atAdmission(caller *identity.Caller) int64 {
	if c.argument == nil {
		return c.fixed
	}
	var total float64
	caller.Fail(rawjson.Read(caller.Arguments(), c.argument, func(at rawjson.Place) {
		if v := rawjson.Unwrap(at.Value); v.Type == gjson.JSON {
			total += float64(length(v))
		} else if n, _ := number(v.String()); n > 0 { // An overflowing number is +Inf.
			total += math.Ceil(n)
		}
	}))
	return int64(min(max(total, 1), 1<<61))
}

// length counts the elements of an array or the members of an object.
func length(v gjson.Result) (n int64) {
	for range v.Values() {
		n++
	}
	return n
}

// inResult returns the true cost that the server has given. ok is false if it has given none that is valid.
func (c *cost) inResult(r *Result) (_ int64, ok bool) {
	if c.header != "" {
		values := slices.Compact(r.Headers.Values(c.header))
		return sumOfCosts(values[:min(len(values), 1)], len(values) == 1)
	}
	if c.result == nil || r.Message == nil || !r.Message.Result.IsObject() {
		return 0, false
	}
	values, unambiguous := textsAt(r.Message.Result, c.result)
	// As in a report, a path outside _meta can also be in the result's data.
	if len(values) == 0 && len(c.result) > 0 && c.result[0] != "_meta" {
		values, unambiguous = textsAt(dataOf(r.Message.Result), c.result)
	}
	// The beginning of a result may end within the number.
	cut := r.Unread && len(values) > 0 && strings.HasSuffix(r.Message.Raw, values[len(values)-1])
	return sumOfCosts(values, unambiguous && !cut)
}

// dataOf returns a tool result's structuredContent or, without that, the JSON in its largest text.
func dataOf(result gjson.Result) gjson.Result {
	if structured := rawjson.Member(result, "structuredContent"); structured.Exists() {
		return structured
	}
	var largest gjson.Result
	for block := range rawjson.Member(result, "content").Values() {
		if text := rawjson.Member(block, "text"); len(text.Raw) > len(largest.Raw) {
			largest = text
		}
	}
	return rawjson.Unwrap(largest)
}

func textsAt(root gjson.Result, path rawjson.Path) (texts []string, unambiguous bool) {
	err := rawjson.Read(root, path, func(at rawjson.Place) {
		if at.Value.Type == gjson.String {
			texts = append(texts, at.Value.Str)
		} else if at.Value.Type != gjson.Null {
			texts = append(texts, at.Value.Raw)
		}
	})
	return texts, err == nil
}

// sumOfCosts adds up numbers, and rounds up. A number that is negative or absurdly large
// is a fault of the server's, which must neither create credit nor wipe it out.
func sumOfCosts(texts []string, valid bool) (_ int64, ok bool) {
	var total float64
	for _, text := range texts {
		n, isNumber := number(text)
		valid = valid && isNumber && n >= 0
		total += n
	}
	if !valid || len(texts) == 0 || total > store.MaxAmount {
		return 0, false
	}
	return int64(math.Ceil(total)), true
}

func (c *cost) describe(d *Description) {
	switch {
	case c.argument != nil && c.fromResult():
		const format = "A call reserves the number in %s, or its length. It is then charged what it really cost."
		d.note(format, markdown.Code(c.argument.String()))
	case c.argument != nil:
		const format = "The cost of a call is the number in %s, or its length, and at least 1."
		d.note(format, markdown.Code(c.argument.String()))
	case c.fromResult():
		d.note("A call reserves %s. It is then charged what it really cost.", Grouped(c.fixed))
	case c.fixed > 1:
		d.note("The cost of a call is %s.", Grouped(c.fixed))
	}
}
