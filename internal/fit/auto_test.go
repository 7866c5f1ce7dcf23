package fit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/seeded"
	"mcplimit/internal/tokens"
)

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// shrunk is a result that Auto has fitted, with what it kept.
type shrunk struct {
	Outcome
	limit    Limit
	sections []Section
	fetched  int // bytes that have been read of the sections
}

func shrinkAuto(in string, limit Limit) *shrunk {
	m := &Method{Scale: limit.Scale, Steps: []Step{{Action: Auto}}, Notice: rawjson.Path{"notice"}}
	s := &shrunk{limit: limit}
	s.Outcome = m.Fit(Request{Message: in, At: at, Most: limit.Most, More: &More{
		Tool: "read_more", Cursor: spellPosition(Position{}),
		Keep: func(sections []Section) bool {
			s.sections = sections
			return true
		},
	}})
	return s
}

func spellPosition(p Position) string {
	return fmt.Sprintf("%d-%d-%d-%d", p.Section, p.Offset, p.Line, p.Search)
}

func (s *shrunk) reader() *Reader {
	return &Reader{
		Sections: s.sections, Limits: []Limit{s.limit}, Tool: "read_more", Cursor: spellPosition,
		Wrap: func(result string) string { return mcp.ResultMessage("1", result) },
		Read: func(section, offset, length int) (string, error) {
			s.fetched += length
			return s.sections[section].Text[offset : offset+length], nil
		},
	}
}

func nextPosition(message string) (p Position, ok bool) {
	cursor := gjson.Get(message, "result._meta.mcplimit/more.cursor").Str
	_, err := fmt.Sscanf(cursor, "%d-%d-%d-%d", &p.Section, &p.Offset, &p.Line, &p.Search)
	return p, err == nil
}

// sizeOf measures a message without the code under test, and wants it to be valid and within the limit.
func sizeOf(t failer, message string, limit Limit) int {
	t.Helper()
	if !json.Valid([]byte(message)) {
		t.Fatalf("this is no JSON: %.2000s", message)
	}
	count := func(text string) int { return len(text) }
	if limit.Measure == Tokens {
		count = tokens.Count
	}
	size := 0
	for _, text := range textsOf(message) {
		size += count(text)
	}
	structured := gjson.Get(message, "result.structuredContent").Raw
	if limit.Measure == Tokens {
		structured = rawjson.Plain(rawjson.Compact(structured))
	}
	size = max(size, count(structured))
	if limit.Measure == Message {
		size = len(message)
	}
	if size > limit.Most {
		t.Fatalf("the size is %d, over %+v: %.2000s", size, limit, message)
	}
	return size
}

func textsOf(message string) (texts []string) {
	for _, path := range []string{"content.#.resource.text", "content.#.text", "contents.#.text", "messages.#.content.text"} {
		for _, text := range gjson.Get(message, "result."+path).Array() {
			texts = append(texts, text.Str)
		}
	}
	return texts
}

// piece is the first block of a part.
type piece struct {
	section int
	text    string
	partial bool // It is a piece of one item.
}

// readOnAll follows the cursors to the end.
func (s *shrunk) readOnAll(t failer) (pieces []piece) {
	t.Helper()
	sizeOf(t, s.Message, s.limit)
	for next, ok := nextPosition(s.Message); ok; {
		message, err := s.reader().Part(next)
		if err != nil {
			t.Fatalf("at %+v: %v", next, err)
		}
		sizeOf(t, message, s.limit)
		if next == (Position{}) {
			next, _ = s.reader().unsent(0)
		}
		texts := textsOf(message)
		pieces = append(pieces, piece{next.Section - 1, texts[0], strings.Contains(texts[1], "piece of the JSON")})
		next, ok = nextPosition(message)
		if ok != strings.Contains(texts[1], "cursor "+spellPosition(next)) {
			t.Fatalf("the notice and _meta disagree: %s", message)
		}
	}
	return pieces
}

func joined(pieces []piece) string {
	var all strings.Builder
	for _, p := range pieces {
		all.WriteString(p.text)
	}
	return all.String()
}

// itemsIn returns the elements or members that some parts carry.
func itemsIn(t failer, pieces []piece) (items []string) {
	t.Helper()
	begun := ""
	for _, p := range pieces {
		if p.partial {
			begun += p.text
			if json.Valid([]byte(begun)) || json.Valid([]byte("{"+begun+"}")) {
				items, begun = append(items, begun), ""
			}
			continue
		}
		if !json.Valid([]byte(p.text)) {
			t.Fatalf("a part is no JSON: %.500s", p.text)
		}
		items = append(items, rawjson.Elements(p.text)...)
		for _, member := range rawjson.Open(p.text) {
			items = append(items, rawjson.Quote(member.Name)+":"+member.Value)
		}
	}
	return items
}

// restore puts back into the delivered data what the parts carry, going by the names of their sections.
func (s *shrunk) restore(t failer, data string, pieces []piece) string {
	t.Helper()
	for i, section := range s.sections {
		own := slices.DeleteFunc(slices.Clone(pieces), func(p piece) bool { return p.section != i })
		if len(own) == 0 {
			continue
		}
		old := gjson.Parse(data)
		if section.Name != "" {
			old = gjson.Get(data, section.Name)
		}
		whole := rawjson.Quote(old.Str + joined(own))
		if section.Form != Text {
			items := rawjson.Append(rawjson.Span{Raw: old.Raw}, strings.Join(itemsIn(t, own), ","))
			whole = rawjson.Splice(old.Raw, items)
		}
		data = data[:old.Index] + whole + data[old.Index+len(old.Raw):]
	}
	return data
}

func drawLimit(t *rapid.T) Limit {
	measure := rapid.SampledFrom([]Measure{Message, Copy, Tokens}).Draw(t, "measure")
	most := rapid.IntRange(2500, 6000).Draw(t, "most")
	if measure == Tokens {
		most /= 5
	}
	return Limit{Scale{Measure: measure}, most}
}

// drawText draws numbered lines, of which some may be longer than any budget.
func drawText(t *rapid.T) string {
	var text strings.Builder
	word, end := seeded.Text(24).Draw(t, "word"), rapid.SampledFrom([]string{"\n", "\r\n", "\n\n", " "}).Draw(t, "end")
	long := rapid.IntRange(-100, 100).Draw(t, "long line")
	for i := range rapid.IntRange(0, 300).Draw(t, "lines") {
		fmt.Fprintf(&text, "line %d, %s%s", i, word, end)
		if i == long {
			text.WriteString(strings.Repeat("é😀\\n x", 900))
		}
	}
	return text.String() + word
}

func drawValue(t *rapid.T, depth int) string {
	repeat := func(n int, item func(int) string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = item(i)
		}
		return strings.Join(items, ", ")
	}
	switch rapid.IntRange(0, min(3+2*depth, 5)).Draw(t, "kind") {
	case 0:
		return seeded.JSON(1).Draw(t, "small")
	case 1:
		return seeded.Spell(drawText(t), rapid.Bool().Draw(t, "ascii"))
	case 2:
		cell := seeded.JSON(1).Draw(t, "cell")
		return "[" + repeat(rapid.IntRange(0, 300).Draw(t, "rows"), func(i int) string { return fmt.Sprintf(`{"id":%d,"v":%s}`, i, cell) }) + "]"
	case 3:
		return "{" + repeat(rapid.IntRange(0, 500).Draw(t, "keys"), func(i int) string { return fmt.Sprintf(`"key%d":[%[1]d]`, i) }) + "}"
	case 4:
		return "[" + repeat(rapid.IntRange(1, 3).Draw(t, "elements"), func(int) string { return drawValue(t, depth-1) }) + "]"
	}
	return "{" + repeat(rapid.IntRange(1, 3).Draw(t, "members"), func(i int) string { return fmt.Sprintf(`"m%d":%s`, i, drawValue(t, depth-1)) }) + "}"
}

// form is a way in which servers send a text, and how to find it in a result.
type form struct {
	send func(quoted string) string
	path string
}

var textForms = []form{
	{func(q string) string { return message("", q) }, "content.1.text"},
	{func(q string) string { return message(`{"content":`+q+`}`, q) }, "structuredContent.content"},
	{func(q string) string { return message(`{"result":`+q+`}`, q) }, "content.1.text"},
	{func(q string) string { return message(`{"file":"a.md"}`, q) }, "content.1.text"},
	{func(q string) string { return `{"result":{"content":[{"resource":{"uri":"a","text":` + q + `}}]}}` }, "content.0.resource.text"},
	{func(q string) string { return `{"result":{"contents":[{"uri":"a","text":` + q + `}]}}` }, "contents.0.text"},
	{func(q string) string { return `{"result":{"messages":[{"content":{"text":` + q + `}}]}}` }, "messages.0.content.text"},
}

func checkText(t *rapid.T) {
	text, how := "Text: "+drawText(t), rapid.SampledFrom(textForms).Draw(t, "form")
	s := shrinkAuto(how.send(seeded.Spell(text, rapid.Bool().Draw(t, "ascii"))), drawLimit(t))
	got := gjson.Get(s.Message, "result."+how.path).Str + joined(s.readOnAll(t))
	if got != text {
		t.Fatalf("the parts join to %d bytes, not %d: %q", len(got), len(text), got)
	}
}

func TestTextAndItsPartsJoinToTheOriginal(t *testing.T) { seeded.Check(t, checkText) }

func checkJSON(t *rapid.T) {
	data := fmt.Sprintf(`{"a":%s, "total":492, "b":%s, "next":"abc"}`, drawValue(t, 2), drawValue(t, 1))
	quoted := seeded.Spell(data, rapid.Bool().Draw(t, "ascii"))
	in, path := message(data), "structuredContent"
	switch rapid.IntRange(0, 3).Draw(t, "form") {
	case 0:
		in = message(data, quoted)
	case 1:
		in, path = message("", quoted), "content.1.text"
	case 2:
		in, path = message(`{"result":`+quoted+`}`, quoted), "structuredContent.result"
	}
	s := shrinkAuto(in, drawLimit(t))
	if s.Message == in {
		return
	}
	pieces := s.readOnAll(t)
	sent := gjson.Get(s.Message, "result."+path).String()
	if gjson.Get(sent, "[total,next]").Raw != `[492,"abc"]` || !json.Valid([]byte(sent)) {
		t.Fatalf("the shape or a small member is lost: %s", s.Message)
	}
	for i := range s.sections {
		s.sections[i].Name = strings.TrimPrefix(s.sections[i].Name, "result.")
	}
	restored := rawjson.Drop(s.restore(t, sent, pieces), rawjson.Path{"notice"})
	if !rawjson.Equal(restored, data) {
		t.Fatalf("the parts restore %s\nfrom %s", restored, s.Message)
	}
	notice := gjson.Get(s.Message, "result.structuredContent.notice").Str
	if pieces != nil && path != "content.1.text" && !strings.Contains(notice, "read_more") {
		t.Fatalf("structuredContent does not say how to read on: %s", s.Message)
	}
}

func TestJSONAndItsPartsRestoreTheOriginal(t *testing.T) { seeded.Check(t, checkJSON) }

func FuzzAutoDrawn(f *testing.F) {
	seeded.Fuzz(f, func(t *rapid.T) {
		checkText(t)
		checkJSON(t)
	})
}

// FuzzAuto takes any text for a reply, and any numbers for a position. All that is sent must be valid and fit.
func FuzzAuto(f *testing.F) {
	rows := rowsOf(40)
	for i, in := range []string{
		message(`{"rows":`+rows+`}`, rawjson.Quote(rows)), message("", rawjson.Quote(csvOf(50)), `"b"`),
		message(`{"result":` + rawjson.Quote(rawjson.Quote(rows)) + `}`), message("", slices.Repeat([]string{`"{\"a\":1}"`}, 99)...),
	} {
		f.Add(in, uint16(700), uint8(i), uint8(1), uint16(i*90), "ROW 3")
	}
	f.Fuzz(func(t *testing.T, in string, most uint16, measure, section uint8, offset uint16, find string) {
		s := shrinkAuto(in, Limit{Scale{Measure: Measure(measure % 3)}, int(most)})
		if s.Verdict != Fits || s.Message == in {
			return
		}
		position := Position{Section: int(section), Offset: int(offset)}
		part, _ := s.reader().Part(position)
		found, _ := s.reader().Find(find+"0", position)
		for _, out := range []string{s.Message, part, found} {
			if out != "" && (rawjson.Check(out, 2000) != nil || s.limit.Exceeds(out, at)) {
				t.Fatalf("this is sent: %s", out)
			}
		}
	})
}

func rowsOf(n int) string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id":%d,"name":"Row %[1]d","total":%d.%02d}`, i+1, i*7919%9973, i%100)
	}
	return rawjson.Array(rows)
}

func csvOf(n int) string {
	var table strings.Builder
	for i := range n {
		fmt.Fprintf(&table, "%d,Row %[1]d,user%d@example.com,%d.%02d\n", i+1, i*7919%9973, i*31%997, i%100)
	}
	return table.String()
}

var (
	inTokens  = Limit{Scale{Measure: Tokens}, 2000}
	allLimits = []Limit{inTokens, {Most: 8000}, {Scale{Measure: Copy}, 8000}}
)

func TestAutoUsesItsBudgetAndSaysWhatItKept(t *testing.T) {
	table := `{"columns":["id","name","total"],"rows":` + rowsOf(492) + `,"count":492}`
	var blocks []string
	for _, row := range rawjson.Elements(rowsOf(492)) {
		blocks = append(blocks, rawjson.Quote(gjson.Get(row, "@pretty").Raw))
	}
	for name, c := range map[string]struct{ in, kept, notice string }{
		"a table":            {message(table, rawjson.Quote(table)), "structuredContent.rows.#", "%d of 492 rows."},
		"a list from Python": {message(`{"result":`+rowsOf(492)+`}`, blocks...), "structuredContent.result.#", "%d of 492 rows of result."},
		"only its blocks":    {message("", blocks...), `content.#(text%"{*")#|#`, "%d of 492 blocks."},
		"a bare array":       {message("", rawjson.Quote(rowsOf(492))), "content.1.text.@fromstr.#", "%d of 492 rows."},
	} {
		for _, limit := range allLimits {
			s := shrinkAuto(c.in, limit)
			kept, texts := int(gjson.Get(s.Message, "result."+c.kept).Int()), textsOf(s.Message)
			size := sizeOf(t, s.Message, limit)
			if size < limit.Most*9/10 || !strings.Contains(texts[len(texts)-1], fmt.Sprintf(c.notice, kept)) {
				t.Errorf("%s uses %d of %+v, and says %q", name, size, limit, texts[len(texts)-1])
			}
			if !slices.Equal(itemsIn(t, s.readOnAll(t)), rawjson.Elements(rowsOf(492))[kept:]) {
				t.Errorf("%s: the parts are not the rows after the first %d", name, kept)
			}
		}
	}
}

func TestTextIsCutAtTheEndOfALine(t *testing.T) {
	for _, limit := range allLimits {
		s := shrinkAuto(message("", rawjson.Quote(csvOf(2000))), limit)
		pieces := append(s.readOnAll(t), piece{text: textsOf(s.Message)[0]})
		cutInside := slices.ContainsFunc(pieces, func(p piece) bool { return !strings.HasSuffix(p.text, "\n") })
		if cutInside || sizeOf(t, s.Message, limit) < limit.Most*9/10 {
			t.Errorf("under %+v: %s", limit, s.Message)
		}
	}
}

func TestTextsAreReadInTheirOrder(t *testing.T) {
	first, second := csvOf(900), "Another\n"+csvOf(700)
	s := shrinkAuto(message("", rawjson.Quote(first), rawjson.Quote(second), `"Next page: 2"`), inTokens)
	texts := textsOf(s.Message)
	if texts[0]+joined(s.readOnAll(t)) != first+second || texts[1] != "Next page: 2" {
		t.Errorf("got %s", s.Message)
	}
}

func TestWhatIsNoJSONIsText(t *testing.T) {
	for name, text := range map[string]string{
		"broken JSON":  rowsOf(900)[:30000],
		"deep nesting": strings.Repeat("[", 20000) + strings.Repeat("]", 20000),
		"one line":     strings.Repeat("word ", 20000),
		"one letter":   strings.Repeat("a", 100000),
		"spaces":       "a" + strings.Repeat(" ", 600000),
		"deep objects": strings.Repeat(`{"a":`, 900) + rowsOf(900) + strings.Repeat("}", 900),
	} {
		s := shrinkAuto(message("", rawjson.Quote(text)), inTokens)
		if textsOf(s.Message)[0]+joined(s.readOnAll(t)) != text {
			t.Errorf("%s: the parts do not join", name)
		}
	}
	for _, in := range []string{message("", rawjson.Quote(csvOf(900)))[:20000], message("", "\"\xff"+rawjson.Quote(csvOf(900))[1:])} {
		if shrinkAuto(in, inTokens).Verdict != TooLarge {
			t.Errorf("a message that is no JSON is not refused: %.100q", in)
		}
	}
}

func TestWithoutRoomTheNoticeSaysSo(t *testing.T) {
	m := &Method{Steps: []Step{{Action: Auto}}, Notice: rawjson.Path{"notice"}}
	full := &More{Tool: "read_more", Cursor: "abc", Keep: func([]Section) bool { return false }}
	for _, more := range []*More{nil, full} {
		out := m.Fit(Request{Message: message("", rawjson.Quote(csvOf(900))), At: at, Most: 2000, More: more}).Message
		if !strings.Contains(out, "is not available") || strings.Contains(out, "more") || len(out) < 1800 {
			t.Errorf("got %s", out)
		}
	}
}

func TestAutoFitsEveryBudgetOfTheCall(t *testing.T) {
	m := &Method{Scale: inTokens.Scale, Steps: []Step{drop("D.", "extra"), {Action: Auto}}, Notice: rawjson.Path{"notice"}}
	in := message(`{"extra":1,"notice":{},"rows":` + rowsOf(900) + `}`)
	out := m.Fit(Request{Message: in, At: at, Most: 2000, Also: []Limit{{Most: 1500}}}).Message
	sizeOf(t, out, Limit{Most: 1500})
	if !strings.HasPrefix(gjson.Get(out, "result.structuredContent."+SpareNotice).Str, "D. Shortened") {
		t.Errorf("got %s", out)
	}
}

func TestAPartReadsLittleOfALargeResult(t *testing.T) {
	s := shrinkAuto(message("", rawjson.Quote(csvOf(50000))), inTokens)
	_, err := s.reader().Part(Position{Section: 1, Offset: len(csvOf(20000)), Line: 20000})
	if err != nil || s.fetched > 10*inTokens.Most {
		t.Errorf("%d bytes were read (%v)", s.fetched, err)
	}
}

func TestFindSearchesTheWholeResult(t *testing.T) {
	long := strings.Repeat("hay ", 9000) + "Ünique Needle" + strings.Repeat(" hay", 9000)
	data := `{"title":"say \"hi\"","rows":` + rowsOf(900) + `,"log":` + rawjson.Quote(csvOf(900)+long) + `}`
	s := shrinkAuto(message(data), inTokens)
	for find, want := range map[string]string{
		"ROW 1\",":      "rows:\n1: " + rawjson.Inside(rowsOf(1)) + "\n",
		"800,row 800,":  "799- 799,Row 799,user6453@example.com,810.98\n800: 800,Row 800,",
		"üNIQUE needle": "hay Ünique Needle hay",
		`say "hi"`:      `"title":"say \"hi\""`,
		"row .*":        "Nothing in the result",
	} {
		found, err := s.reader().Find(find, Position{})
		if sizeOf(t, found, inTokens); err != nil || !strings.Contains(textsOf(found)[0], want) {
			t.Errorf("%s: got %s (%v)", find, found, err)
		}
	}
	matches := 0
	for next, more := (Position{}), true; more; {
		found, _ := s.reader().Find("example.com", next)
		sizeOf(t, found, inTokens)
		matches += strings.Count(textsOf(found)[0], ": ")
		next, more = nextPosition(found)
	}
	if matches != 900 {
		t.Errorf("the answers have %d matches", matches)
	}
}

func TestMediaHaveALimitOfTheirOwn(t *testing.T) {
	base64 := `"` + strings.Repeat("A", 4000) + `"`
	picture := `{"type":"image","mimeType":"image/png","data":` + base64 + `}`
	blob := `{"uri":"a","mimeType":"application/pdf","blob":` + base64 + `}`
	for in, want := range map[string]string{
		`{"result":{"content":[` + picture + `]}}`:              "an image (image/png, 3000 bytes)",
		`{"result":{"messages":[{"content":` + picture + `}]}}`: "an image (image/png, 3000 bytes)",
		`{"result":{"content":[{"resource":` + blob + `}]}}`:    "a binary file (application/pdf, 3000 bytes)",
		`{"result":{"contents":[` + blob + `]}}`:                "a binary file (application/pdf, 3000 bytes)",
	} {
		for _, measure := range []Measure{Message, Copy, Tokens} {
			if fitTo(&Method{Scale: Scale{measure, 3000}}, in, 400, Cursor{}).Message != in {
				t.Errorf("a medium within its limit did not pass: %.60s", in)
			}
			out := fitTo(&Method{Scale: Scale{measure, 2999}}, in, 9000, Cursor{}).Message
			if len(out) > 400 || !strings.Contains(textsOf(out)[0], want) {
				t.Errorf("got %s", out)
			}
		}
		if !strings.Contains(shrinkAuto(in, Limit{Most: 400}).Message, want) {
			t.Errorf("auto did not make room: %.60s", in)
		}
	}
}

func TestLargestNamesWhatToDrop(t *testing.T) {
	data := `{"total":2,"hits":[{"id":1,"summary":"` + strings.Repeat("a", 500) + `"}],"a.b":[1,2,3,4,5,6,7,8]}`
	const want = `hits.#.summary (511 bytes), a\.b (21 bytes), total (8 bytes)`
	for in, want := range map[string]string{
		message(data, rawjson.Quote(data)):                want,
		message("", rawjson.Quote(data)):                  want,
		message("", rawjson.Quote(data))[:400]:            "hits.#.summary (",
		message(`{"result":` + rawjson.Quote(data) + `}`): "result.hits.#.summary (",
		message("", rawjson.Quote("[a] "+csvOf(9))):       ". (",
	} {
		got := Largest(in, at).String()
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABeginningIsNeverMeasuredTooLarge(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		in := message(seeded.JSON(2).Draw(t, "data"), seeded.Spell(seeded.Text(200).Draw(t, "text"), true))
		scale := drawLimit(t).Scale
		whole := scale.Size(in, at)
		for i := 0; i < len(in); i += 7 {
			if scale.Least(in[:i], at, 1000) > whole {
				t.Fatalf("%s measures more than the whole, which has %d", in[:i], whole)
			}
		}
	})
}

func TestARowThatIsALittleTooLargeIsShortenedInside(t *testing.T) {
	row := `{"id":1,"text":` + rawjson.Quote(csvOf(150)) + `}`
	data := `{"hits":[` + row + `,` + row + `]}`
	s := shrinkAuto(message(data), inTokens)
	sent := gjson.Get(s.Message, "result.structuredContent").Raw
	restored := rawjson.Drop(s.restore(t, sent, s.readOnAll(t)), rawjson.Path{"notice"})
	if sizeOf(t, s.Message, inTokens) < inTokens.Most*9/10 || restored != data {
		t.Errorf("got %s", s.Message)
	}
}

func TestTheBase64OfAnImageIsNotOfferedInParts(t *testing.T) {
	picture := `{"type":"image","data":"` + strings.Repeat("iVBORw0KGgo1", 4000) + `"}`
	in := `{"result":{"content":[` + picture + `],"structuredContent":{"content":[` + picture + `]}}}`
	for media, want := range map[int]string{0: picture, 1 << 20: picture, 1000: "Left out an image"} {
		s := shrinkAuto(in, Limit{Scale{Tokens, media}, 2000})
		content := gjson.Get(s.Message, "result.content").Array()
		if s.sections != nil || len(content) != 1 || !strings.Contains(content[0].Raw, want) {
			t.Errorf("under a media limit of %d: %.500s", media, s.Message)
		}
		sizeOf(t, s.Message, inTokens)
	}
}

func TestATreeOfSmallObjectsLosesMembers(t *testing.T) {
	tree := `[1,2]`
	for range 4 {
		var members rawjson.Object
		for i := range 9 {
			members.Set(fmt.Sprint("branch", i), tree)
		}
		tree = members.String()
	}
	for _, data := range []string{tree, `{"tree":` + tree + `,"total":1}`} {
		s := shrinkAuto(message(data), inTokens)
		pieces := s.readOnAll(t)
		sent := gjson.Get(s.Message, "result.structuredContent").Raw
		if rawjson.Drop(s.restore(t, sent, pieces), rawjson.Path{"notice"}) != data || len(sent) < 3000 {
			t.Errorf("got %s", s.Message)
		}
	}
}

func TestResourceLinksCountAsTokensAndAreKept(t *testing.T) {
	link := func(i int, description string) string {
		return fmt.Sprintf(`{"type":"resource_link","uri":"file:///%d","name":"é","description":%q}`, i, description)
	}
	message := func(blocks ...string) string { return mcp.ResultMessage("1", `{"content":`+rawjson.Array(blocks)+`}`) }
	var links []string
	for i := range 400 {
		links = append(links, link(i, "a file"))
	}
	for _, limit := range []Limit{{Scale{Measure: Tokens}, 500}, {Most: 2000}} {
		s := shrinkAuto(message(links...), limit)
		sent := rawjson.Elements(gjson.Get(s.Message, `result.content.#(type=="resource_link")#`).Raw)
		if got := slices.Concat(sent, itemsIn(t, s.readOnAll(t))); len(sent) < 10 || len(sent) > 30 || !slices.Equal(got, links) {
			t.Errorf("under %+v, %d links were sent, and with the parts they are %d", limit, len(sent), len(got))
		}

		// A few links stay as they are beside a long text. One that has to be cut is no link any more.
		long, spaced := strings.Repeat("a line\n", 2000), strings.ReplaceAll(link(1, strings.Repeat("word ", 30)), `,"`, `, "`)
		s = shrinkAuto(message(`{"type":"text","text":`+rawjson.Quote(long)+`}`, spaced), limit)
		if got := gjson.Get(s.Message, "result.content.1").Raw; got != spaced {
			t.Errorf("under %+v, the link has become %s", limit, got)
		}
		s = shrinkAuto(message(link(1, long)), limit)
		if got := gjson.Get(s.Message, "result.content.0.type").Str; got != "text" || len(s.readOnAll(t)) == 0 {
			t.Errorf("under %+v, a long link has become %s", limit, s.Message)
		}
	}
}

func TestAFewSmallBlocksLoseWholeBlocks(t *testing.T) {
	for _, format := range []string{"%d " + strings.Repeat("word ", 20), `{"id":%d,"a":"` + strings.Repeat("word ", 20) + `","b":1}`} {
		var texts, quoted []string
		for i := range fewMembers {
			texts = append(texts, fmt.Sprintf(format, i))
			quoted = append(quoted, rawjson.Quote(texts[i]))
		}
		s := shrinkAuto(mcp.ResultMessage("1", mcp.TextResult("", quoted...)), Limit{Scale{Measure: Tokens}, 500})
		sent := textsOf(s.Message)
		if len(sent) < 10 || !slices.Equal(sent[:len(sent)-1], texts[:len(sent)-1]) {
			t.Fatalf("got %q", sent)
		}
		if rest := joined(s.readOnAll(t)); strings.Count(rest, "word") != 20*(len(texts)-len(sent)+1) {
			t.Errorf("after %d blocks, the parts are %s", len(sent)-1, rest)
		}
	}
}
