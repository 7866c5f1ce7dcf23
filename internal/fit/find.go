package fit

import (
	"fmt"
	"hash/crc32"
	"strings"
	"unicode"
	"unicode/utf8"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// This file searches a kept result.

// MaxFind is the most bytes of a text to look for.
const MaxFind = 1024

// longestContext is the most bytes that are shown of a line beside a match.
const longestContext = 200

// Find returns the message with the lines and items that contain a text, in any letter case.
// It searches the whole result, unless the position is where the matches of the same text go on.
func (r *Reader) Find(text string, at Position) (string, error) {
	j := r.judge()
	s := finding{Reader: r, wanted: fold(text), enough: j.room(2 * UsualPerToken), longest: j.room(1) / 4}
	s.escaped = rawjson.Inside(rawjson.Quote(s.wanted))
	s.digest = uint16(crc32.ChecksumIEEE([]byte(s.wanted))) | 1 //nolint:gosec // It only tells two searches apart.
	if at.Search == s.digest {
		s.from = at
	}
	for i := range r.Sections {
		whole, err := r.Read(i, 0, r.Sections[i].Bytes)
		if err != nil {
			return "", err
		}
		s.scan(i, whole)
	}
	if s.total == 0 {
		return r.Wrap(mcp.TextResult("", `"Nothing in the result contains this text."`)), nil
	}
	s.cut.grain, s.cut.inside = elements, s.listed.String()
	message, ok := (&search{cuts: []*cut{&s.cut}, slack: autoSlack, render: s.render}).run(j)
	if !ok || s.cut.kept == 0 {
		return "", ErrNoRoom
	}
	return message, nil
}

// fold returns a text in one letter case. Every character keeps its length, and
// bytes that are not UTF-8 stay as they are, so indexes hold for both.
func fold(text string) string {
	folded := []byte(text)
	for at := 0; at < len(folded); at++ {
		switch c := folded[at]; {
		case c >= utf8.RuneSelf:
			r, size := utf8.DecodeRune(folded[at:])
			if lower := unicode.ToLower(unicode.ToUpper(r)); utf8.RuneLen(lower) == size {
				utf8.EncodeRune(folded[at:], lower)
			}
			at += size - 1
		case 'A' <= c && c <= 'Z':
			folded[at] = c + 'a' - 'A'
		}
	}
	return rawjson.String(folded)
}

// finding is one search.
type finding struct {
	*Reader
	wanted  string // folded
	escaped string // the same, as it is written inside JSON
	digest  uint16
	from    Position // the first match to list
	enough  int      // bytes of matches, more than an answer holds
	longest int      // the most bytes that are shown of a matching line

	total, skipped int
	// listed has the text for each match, as the inside of a JSON string. The cut's items are those texts.
	listed  strings.Builder
	cut     cut
	places  []Position // of the listed matches, and of the first that is not
	section int        // of the last listed match, from 1
	shownTo int        // the offset in that section up to which lines have been listed
}

// scan counts the matches in a section, and lists those that may be sent.
func (s *finding) scan(index int, text string) {
	offset, line := 0, 0
	for rest := range strings.Lines(fold(text)) {
		wanted := s.wanted
		if s.escaped != wanted && !strings.Contains(rest, wanted) {
			wanted = s.escaped
		}
		// A long line has a match for each stretch that is shown.
		for at := indexFrom(rest, wanted, 0); at >= 0; at = indexFrom(rest, wanted, at+s.longest/2+1) {
			s.add(Position{index + 1, offset + at, line, s.digest}, text, offset, offset+len(rest))
			if len(rest) <= s.longest {
				break
			}
		}
		offset, line = offset+len(rest), line+1
	}
}

// indexFrom returns where a line has a text from an index on, or -1.
func indexFrom(line, text string, from int) int {
	at := strings.Index(line[min(from, len(line)):], text)
	if at < 0 {
		return -1
	}
	return from + at
}

// add counts a match in the line of text from start to end, and lists it if it may be sent.
func (s *finding) add(match Position, text string, start, end int) {
	s.total++
	if match.Section < s.from.Section || match.Section == s.from.Section && match.Offset < s.from.Offset {
		s.skipped++
		return
	}
	if len(s.places) > len(s.cut.ends) {
		return
	}
	section := &s.Sections[match.Section-1]
	s.places = append(s.places, match)
	if s.listed.Len() > s.enough {
		return
	}
	var out strings.Builder
	if match.Section != s.section {
		s.section, s.shownTo = match.Section, 0
		fmt.Fprintf(&out, "%s%s:\n", section.Noun, section.in())
	}
	number := section.Before + match.Line + 1
	// Lines of text come with their neighbours, as grep shows them.
	withContext := section.Form == Text && section.Lines > 0
	if withContext && start > s.shownTo {
		before := text[strings.LastIndexByte(text[:start-1], '\n')+1 : start]
		fmt.Fprintf(&out, "%d- %s\n", number-1, excerpt(before, len(before), s.context()))
	}
	fmt.Fprintf(&out, "%d: %s\n", number, excerpt(text[start:end], match.Offset-start, s.longest))
	s.shownTo = end
	after, _, _ := strings.Cut(text[end:min(end+s.longest, len(text))], "\n")
	if withContext && after != "" && !strings.Contains(fold(after), s.wanted) {
		fmt.Fprintf(&out, "%d- %s\n", number+1, excerpt(after, 0, s.context()))
		s.shownTo += len(after) + len("\n")
	}
	s.listed.WriteString(rawjson.Inside(rawjson.Quote(out.String())))
	s.cut.ends = append(s.cut.ends, s.listed.Len())
}

func (s *finding) context() int { return min(longestContext, s.longest/2) }

// excerpt returns a line without its end, or about most bytes of it around an index.
func excerpt(line string, at, most int) string {
	line = strings.TrimRight(line, "\r\n")
	if len(line) <= most {
		return line
	}
	start := max(min(at-most/4, len(line)-most), 0)
	shown := strings.ToValidUTF8(line[start:start+most], "")
	if start > 0 {
		shown = "…" + shown
	}
	if start+most < len(line) {
		shown += "…"
	}
	return shown
}

// render returns the message with the matches that are kept of the cut now.
func (s *finding) render() string {
	count := s.cut.items()
	quoted := `"` + s.cut.inside[:s.cut.kept] + `"`
	notice := fmt.Sprintf("These are matches %d to %d of %d, each after its number.",
		s.skipped+1, s.skipped+count, s.total)
	if count == len(s.places) {
		return s.Wrap(mcp.TextResult("", quoted, rawjson.Quote(notice)))
	}
	cursor := s.Cursor(s.places[count])
	notice += fmt.Sprintf(" For more, call %s with the same find and cursor %s", s.Tool, cursor)
	return s.Wrap(mcp.TextResult(cursor, quoted, rawjson.Quote(notice)))
}
