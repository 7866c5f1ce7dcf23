package rule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mcplimit/internal/catalog"
	"mcplimit/internal/fit"
	"mcplimit/internal/markdown"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/tokens"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/schema"
)

func resultKind() *Kind {
	return &Kind{
		Name: "result", Traits: LimitsResult | NeedsResult, read: readResult,
		unit: octets, otherUnits: []*unit{inTokens},
		value: schema.Either(schema.Size, schema.Tokens),
		options: schema.Fields{
			schema.Optional("measure", schema.Choice("message", "copy"),
				"Whether the bytes are those of the whole JSON-RPC message, or of each copy of the data."),
			schema.Optional("shrink",
				schema.List(schema.Either(schema.Choice(auto), stepFields.Object("drop", "shorten"))),
				"Steps that are taken in order until the result fits. auto needs no paths, and keeps what it cuts."),
			schema.Optional("notice", schema.Text, "The member that says what the steps did. The default is notice."),
			schema.Optional("page", pageFields.Object(),
				"The items are never cut: a page that is too large is refused with the length that fits."),
			schema.Optional("fragments", fragmentFields.Object(), "Sends a long string in parts."),
			schema.Optional("media", schema.Either(schema.Size, schema.Unlimited),
				"The most bytes of one image, audio block or blob. Media then count towards nothing else."),
		},
		doc:   "A budget on the bytes or the tokens of a result.",
		Topic: "Result size",
		About: "A result is never just cut off. " +
			"One that is too large is refused, unless it can be made to fit as described here.",
	}
}

type result struct {
	fit.Method
	// forOthers is the method for a result that is no tool's. Such a call has no argument for
	// a fragment's cursor, so its parts are read as those of auto are.
	forOthers *fit.Method
	// named are the tools that the rule names exactly.
	named []string
	// picksOthers is set if the rule names methods, and so may apply to resources and prompts.
	picksOthers bool
}

// fragmented is a result that also adds an argument to its tools.
type fragmented struct{ *result }

func readResult(s *settings) behaviour {
	b := &result{Method: fit.Method{Scale: readScale(s), Notice: rawjson.Path{"notice"}}}
	if s.fields.Has("notice") {
		b.Notice = s.fields.Get("notice").Member()
	}
	b.Added = append(slices.Clip(s.Reported), b.Notice)
	readShrinking(s.fields, &b.Method)
	b.forOthers = &b.Method
	if b.Fragments == nil {
		return b
	}
	for _, n := range s.fields.Get("tools").List() {
		if !strings.Contains(n.Text(), "*") {
			b.named = append(b.named, n.Text())
		}
	}
	others := b.Method
	others.Fragments, others.Steps = nil, append(slices.Clip(b.Steps), fit.Step{Action: fit.Auto})
	b.forOthers, b.picksOthers = &others, s.fields.Has("methods")
	return fragmented{b}
}

func readScale(s *settings) (scale fit.Scale) {
	if s.fields.Get("measure").Choice("message", "copy") == "copy" {
		scale.Measure = fit.Copy
	}
	if s.limit.unit() == inTokens {
		if s.fields.Has("measure") && !s.inherited.Present() {
			s.fields.Key("measure").Errorf("tokens are always counted in each copy on its own; remove measure")
		}
		scale.Measure = fit.Tokens
		tokens.Load()
	}
	media := s.fields.Get("media")
	if media.Is("unlimited") {
		scale.Media = Unlimited
	} else if media.Present() {
		bytes, _ := conf.Parse(media, conf.ParseSize)
		scale.Media = int(max(bytes, 1)) // No medium has only one byte.
	}
	return scale
}

func (b *result) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	budget := Budget{Limit: l, Method: &b.Method, Bytes: int(n)}
	switch {
	case n == 0:
		p.refuse(budget.TooLarge(0, true))
		return
	case c.Request.Method != mcp.ToolsCall:
		budget.Method = b.forOthers
	case b.Fragments != nil && !l.Shadow:
		b.readCursor(&budget, c, p)
	}
	p.Budgets = append(p.Budgets, budget)
}

// readCursor finds out which fragment a call wants, and where the value is to come from.
// A tool is called again only if the rule names it exactly or the server says that it only reads.
func (b *result) readCursor(budget *Budget, c *identity.Caller, p *Plan) {
	hints, _ := c.Hints()
	repeatable := slices.Contains(b.named, c.Request.Name) || hints&mcp.ReadOnly != 0
	cursor, err := fit.ParseCursor(c.Argument(b.Fragments.Argument))
	_, isKept := cursor.Kept()
	switch {
	case err != nil || cursor.Continues() && !isKept && !repeatable:
		p.refuse(budget.BadCursor(CursorInvalid))
	case !cursor.Continues() && !repeatable:
		cursor = cursor.Keeping("")
	case cursor.Continues() && cursor.Server() != "":
		p.Arguments, _ = rawjson.Set(c.Arguments().Raw, b.Fragments.Argument, cursor.Server())
	case cursor.Continues():
		p.Arguments = rawjson.Drop(c.Arguments().Raw, b.Fragments.Argument)
	}
	budget.Cursor = cursor
}

func (b *result) methods() (forTools, forOthers *fit.Method) { return &b.Method, b.forOthers }

// ReadsOn reports whether the limit can cut a result in a way that the tool for reading on completes.
func (l *Limit) ReadsOn() bool {
	switch b := l.behaviour.(type) {
	case *result:
		return b.Automatic() && !l.Lifted()
	case fragmented:
		return b.picksOthers && !l.Lifted()
	}
	return false
}

// FitsSlowly reports whether the limit can have a result tokenized or kept, which takes long even for a small one.
func (l *Limit) FitsSlowly() bool {
	b, ok := l.behaviour.(budgeter)
	if !ok {
		return false
	}
	_, method := b.methods() // It is automatic also if there are fragments.
	return method.Measure == fit.Tokens || method.Automatic()
}

func (b *result) widen(e *catalog.Edits) {
	const text = `{"type":"string"}`
	for _, step := range b.Steps {
		switch step.Action {
		case fit.Drop:
			e.Dropped = append(e.Dropped, step.Paths...)
		case fit.Shorten:
			e.Shortened = append(e.Shortened, step.Paths...)
		case fit.Auto:
			e.AnyShortened, e.Notice = true, b.Notice
		}
	}
	if len(b.Steps) > 0 || b.Fragments != nil { // The last fragment that can be had has a notice.
		e.Members = append(e.Members, catalog.Member{Path: b.Notice, Schema: text})
	}
	if b.Fragments != nil {
		e.Shortened = append(e.Shortened, b.Fragments.Field)
		e.Members = append(e.Members, catalog.Member{Path: b.Fragments.Next, Schema: text})
	}
}

func (b fragmented) show(_ *identity.Caller, e *catalog.Edits) {
	description := fmt.Sprintf(
		"A long value comes in parts. To get the next, repeat the call with the %s of the last result here.",
		b.Fragments.Next)
	e.Arguments = append(e.Arguments, catalog.Member{
		Path: b.Fragments.Argument,
		Schema: `{"type":"string","maxLength":` + strconv.Itoa(fit.MaxCursor) +
			`,"description":` + rawjson.Quote(description) + `}`,
	})
}

func (b *result) describe(l *Limit, n int64, _ Audience) Description {
	d, budget := Description{Limit: l.unit().words(n)}, Budget{Limit: l, Method: &b.Method, Bytes: int(n)}
	size := budget.RoughBytes() + 1
	if n == 0 {
		size = 0 // The call is not made.
	}
	d.refuses("The result is too large", budget.TooLarge(size, true))
	switch b.Measure {
	case fit.Message:
		d.note("The whole JSON-RPC message is measured.")
	case fit.Copy:
		d.note("`structuredContent` and the text are each measured on their own.")
	case fit.Tokens:
		d.note("`structuredContent` and the text are each counted on their own, with the tokenizer `%s`.",
			tokens.Encoding)
	}
	if b.Media == Unlimited {
		d.note("Images, audio and blobs do not count.")
	} else if b.Media > 0 {
		d.note("Images, audio and blobs do not count, but one of more than %s is replaced by a sentence.",
			SizeWords(int64(b.Media)))
	}
	b.describeSteps(&d)
	if b.Page != nil {
		const fitting = 7
		d.note("A page of %s is never cut short: one that is too large is refused, and you can ask for a lower %s.",
			pathWords(b.Page.Items), markdown.Code(b.Page.Argument))
		d.refuses("The page is too large", budget.pageTooLarge(size, fitting))
		d.refuses("Not even one item of the page fits", budget.pageTooLarge(size, 0))
	}
	if f := b.Fragments; f != nil {
		d.note("If %s is long it comes in parts: pass %s back as %s, and join them.",
			pathWords(f.Field), pathWords(f.Next), pathWords(f.Argument))
		d.refuses("The cursor of a part is not valid", budget.BadCursor(CursorInvalid))
		d.refuses("The value changed between two parts", budget.BadCursor(cursorStale))
	}
	return d
}

func (b *result) describeSteps(d *Description) {
	var steps []string
	for _, step := range b.Steps {
		switch step.Action {
		case fit.Drop:
			steps = append(steps, "leaves out "+pathWords(step.Paths...))
		case fit.Shorten:
			steps = append(steps, "shortens "+pathWords(step.Paths...))
		case fit.Auto:
			steps = append(steps, "shortens the largest lists and texts")
		}
	}
	if len(steps) > 0 {
		d.note("To fit, it %s, and says so in %s.", strings.Join(steps, ", then "), pathWords(b.Notice))
	}
	if b.Automatic() {
		d.note("If the rest can be read, the notice says how.")
	}
}

func pathWords(paths ...rawjson.Path) string {
	words := make([]string, len(paths))
	for i, path := range paths {
		words[i] = "the text"
		if len(path) > 0 {
			words[i] = markdown.Code(path.String())
		}
	}
	return markdown.List(words, "and")
}
