package fit

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/tokens"
)

// ErrPosition is returned for a position that no cursor of the kept result can have had.
var ErrPosition = errors.New("the position is not in the kept result")

// ErrNoRoom is returned if the limits are too small for any part beside its notice.
var ErrNoRoom = errors.New("the limit leaves no room for a part")

// Position is a place in a kept result. The zero value is where the shrunk result left off.
type Position struct {
	// Section counts from 1.
	Section int
	// Offset counts the bytes of the section before the place, and Line the whole lines.
	Offset, Line int
	// Search is a digest of the text that was looked for, if the place is where its matches go on.
	Search uint16
}

// Reader answers the tool that reads on in a kept result. It fetches only what an answer needs.
type Reader struct {
	// Sections have no Text. Read returns length bytes of the one with this index, from an offset.
	Sections []Section
	Read     func(section, offset, length int) (string, error)
	// Limits are those of the call whose result was kept.
	Limits []Limit
	// Tool is the name of the tool, and Cursor returns the cursor for a position.
	Tool   string
	Cursor func(Position) string
	// Wrap returns the message that carries a tool result, which is what the limits are on.
	Wrap func(result string) string
}

func (r *Reader) judge() *judge {
	return &judge{limits: r.Limits, at: rawjson.Path{"result"}, counter: new(tokens.Counter)}
}

// unsent returns the first place that the shrunk result has not carried, from a section's index on.
// ok is false if there is none.
func (r *Reader) unsent(from int) (_ Position, ok bool) {
	for i := from; i < len(r.Sections); i++ {
		s := &r.Sections[i]
		if s.Sent < s.Bytes {
			return Position{Section: i + 1, Offset: s.Sent, Line: s.SentLines}, true
		}
	}
	return Position{}, false
}

func (r *Reader) has(at Position) bool {
	return at.Section >= 1 && at.Section <= len(r.Sections) &&
		at.Offset >= 0 && at.Offset < r.Sections[at.Section-1].Bytes
}

// Part returns the message with the part that begins at a position.
func (r *Reader) Part(at Position) (string, error) {
	if at == (Position{}) {
		at, _ = r.unsent(0)
	}
	if !r.has(at) {
		return "", ErrPosition
	}
	j := r.judge()
	// A window is more than a part can hold, unless its tokens are unusually long.
	for window := j.room(2*UsualPerToken) + utf8.UTFMax; ; window *= 4 {
		p, err := r.fetch(at, window)
		if err != nil {
			return "", err
		}
		message, ok := p.fit(j)
		if !ok {
			return "", ErrNoRoom
		}
		if !p.cut.whole() || p.bounded {
			return message, nil
		}
	}
}

// part is a window on a section, of which a beginning is sent.
type part struct {
	*Reader
	section *Section
	at      Position
	text    string
	// bounded is set if the part cannot go on past the text.
	bounded bool
	// piece is set if the text is that of one line of JSON, which is too large for one part.
	piece bool
	cut   cut
}

func (r *Reader) fetch(at Position, window int) (*part, error) {
	p := &part{Reader: r, section: &r.Sections[at.Section-1], at: at}
	before := min(at.Offset, 1) // The byte before says whether a line begins here.
	length := min(window, p.section.Bytes-at.Offset)
	text, err := r.Read(at.Section-1, at.Offset-before, before+length)
	if err != nil {
		return nil, err
	}
	p.text, p.bounded = text[before:], at.Offset+length == p.section.Bytes
	if !utf8.RuneStart(p.text[0]) {
		return nil, ErrPosition
	}
	if !p.bounded {
		p.text = withoutLastRune(p.text)
	}
	p.piece = p.section.Form != Text && before > 0 && text[0] != '\n'
	return p, nil
}

// withoutLastRune cuts off the last character of a text, which may be incomplete.
func withoutLastRune(text string) string {
	end := len(text) - 1
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// fit returns the message with as much of the text as fits: its lines, the items in it, or a piece of one item.
func (p *part) fit(j *judge) (message string, ok bool) {
	s := search{cuts: []*cut{&p.cut}, slack: autoSlack, render: p.render}
	if p.section.Form != Text && !p.piece {
		p.cut = itemsOf(p.text)
		message, ok = s.run(j)
		if ok && p.cut.kept > 0 {
			if p.cut.whole() && len(p.text)-len(p.cut.inside) > len(p.cut.inside) {
				p.bounded = true // The next item is large, so a wider window would not help.
			}
			return message, true
		}
		p.piece = true
	}
	grain := lines
	if p.piece {
		item, _, ends := strings.Cut(p.text, "\n")
		p.text, p.bounded, grain = item, ends, characters
	}
	p.cut = cutOf(0, rawjson.Span{Raw: rawjson.QuoteJSON(p.text)}, grain)
	message, ok = s.run(j)
	return message, ok && p.cut.kept > 0
}

// itemsOf returns a cut of the whole lines of JSON in a text, with commas between them.
func itemsOf(text string) cut {
	inside := []byte(text[:max(strings.LastIndexByte(text, '\n'), 0)])
	c, end := cut{grain: elements}, -1
	for line := range strings.SplitSeq(rawjson.String(inside), "\n") {
		end += len(line) + 1
		c.ends = append(c.ends, end)
	}
	for _, end := range c.ends[:len(c.ends)-1] {
		inside[end] = ','
	}
	c.inside = rawjson.String(inside)
	return c
}

// render returns the message with what is kept of the cut now.
func (p *part) render() string {
	s, kept := p.section, p.cut.inside[:p.cut.kept]
	next, first := p.at, s.Before+p.at.Line+1
	next.Search = 0
	quoted, notice := `"`+kept+`"`, ""
	switch {
	case p.piece:
		next.Offset += rawjson.TextLen(kept)
		which := "a piece"
		if p.cut.whole() && p.bounded {
			next.Offset, next.Line, which = next.Offset+len("\n"), next.Line+1, "the last piece"
		}
		notice = fmt.Sprintf("This is %s of the JSON of number %d of the %d %s%s, which is too large for one part.",
			which, first, s.Lines, s.Noun, s.in())
	case s.Form == Text:
		text := p.text[:rawjson.TextLen(kept)]
		next.Offset, next.Line = next.Offset+len(text), next.Line+strings.Count(text, "\n")
		notice = s.span(first, first+max(countLines(text), 1)-1)
		if next.Offset < s.Bytes && !strings.HasSuffix(text, "\n") {
			notice += " The last line goes on in the next part."
		}
	default:
		brackets := map[Form]string{Elements: "[]", Members: "{}"}[s.Form]
		quoted = rawjson.QuoteJSON(brackets[:1] + kept + brackets[1:])
		next.Offset, next.Line = next.Offset+len(kept)+len("\n"), next.Line+p.cut.items()
		notice = s.span(first, s.Before+next.Line)
	}
	goesOn := next.Offset < s.Bytes
	if !goesOn {
		next, goesOn = p.unsent(next.Section)
	}
	if !goesOn {
		return p.Wrap(mcp.TextResult("", quoted, rawjson.Quote(notice+" This is the end of the result.")))
	}
	cursor := p.Cursor(next)
	return p.Wrap(mcp.TextResult(cursor, quoted, rawjson.Quote(notice+" "+readOn(p.Tool, cursor))))
}

// span says which lines of the section a part has.
func (s *Section) span(first, last int) string {
	return fmt.Sprintf("These are %s %d to %d of %d%s.", s.Noun, first, last, s.Lines, s.in())
}
