package mcp

import "strings"

// Splitter finds the ends of server-sent events in a stream that arrives in
// arbitrary chunks. Lines may end in LF, CRLF or CR. The zero value is ready.
type Splitter struct {
	inLine  bool // the current line has bytes
	inEvent bool // the current event has a line that is no comment
	afterCR bool // an LF now would only finish a CRLF
	loneCR  bool // the last line ended in one, unless that LF comes
	sawCR   bool // some line has
	sawLF   bool
	sawCRLF bool
	last    byte // of the lines so far, that is no white space

	// Ambiguous is set once clients that take a lone CR for white space could read
	// another message than we do: JSON could go on after one, or other lines end in LF.
	Ambiguous bool
}

// note takes a line, or a part of one, with its ending.
func (s *Splitter) note(text, ending string) {
	s.sawCR, s.sawLF = s.sawCR || s.loneCR, s.sawLF || strings.HasSuffix(ending, "\n")
	s.Ambiguous = s.Ambiguous || s.sawCR && s.sawLF || s.loneCR && s.couldGoOn(text)
	s.loneCR, s.sawCRLF = ending == "\r", s.sawCRLF || ending == "\r\n"
	if text = strings.TrimRight(text, " \t"); text != "" {
		s.last = text[len(text)-1]
	}
}

// couldGoOn reports whether a line could be the continuation of JSON in the lines before it.
func (s *Splitter) couldGoOn(line string) bool {
	const fieldInitials = "deir" // data, event, id and retry; no JSON token begins so
	return line != "" && !strings.Contains(fieldInitials, line[:1]) && (line[0] != ':' || s.last == '"')
}

// Cut returns how many bytes of chunk belong to the current event, and whether
// the event ends there. A comment between events counts as an event of its
// own, so that keep-alives are never held back.
func (s *Splitter) Cut(chunk string) (n int, complete bool) {
	if s.afterCR && chunk != "" {
		if s.afterCR = false; chunk[0] == '\n' {
			s.loneCR = false
			s.note("", "\r\n")
			return 1, !s.inEvent
		}
	}
	for n < len(chunk) {
		length, ending := lineAt(chunk[n:])
		if s.note(chunk[n:n+length], chunk[n+length:n+length+ending]); length > 0 {
			s.inEvent = s.inEvent || !s.inLine && chunk[n] != ':'
			s.inLine = true
		}
		if n += length + ending; ending == 0 {
			break
		}
		s.afterCR = s.loneCR && n == len(chunk)
		blank := !s.inLine
		if s.inLine = false; blank || !s.inEvent {
			s.inEvent = false
			return n, true
		}
	}
	return n, false
}

// Ending returns how the stream's lines end, or "" if one has ended in a lone CR, on which clients disagree.
func (s *Splitter) Ending() string {
	switch {
	case s.sawCR || s.loneCR:
		return ""
	case s.sawCRLF:
		return "\r\n"
	}
	return "\n"
}

// EndEvent says that the current event has been ended by other means than a blank line.
func (s *Splitter) EndEvent() {
	s.inLine, s.inEvent, s.afterCR = false, false, false
}

// lineAt returns the length of the first line of s and of its ending, which is
// 0 if the line goes on.
func lineAt(s string) (length, ending int) {
	// Searching window by window keeps a stream that lacks one of the two bytes linear.
	for window := 256; length < len(s); length, window = length+window, min(2*window, 16<<10) {
		part := s[length:min(length+window, len(s))]
		lf := strings.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := strings.IndexByte(part, '\r'); cr >= 0 {
			if strings.HasPrefix(s[length+cr:], "\r\n") {
				return length + cr, 2
			}
			return length + cr, 1
		}
		if lf >= 0 {
			return length + lf, 1
		}
	}
	return len(s), 0
}

// Event is what matters of a server-sent event. Its name does not: some clients
// take a result under any name.
type Event struct {
	ID   string
	Data string
}

// ParseEvent reads an event, or as much of one as there is.
func ParseEvent(raw string) Event {
	var e Event
	data := make([]string, 0, 1)
	for raw = strings.TrimPrefix(raw, "\uFEFF"); raw != ""; {
		length, ending := lineAt(raw)
		field, value, _ := strings.Cut(raw[:length], ":")
		switch value = strings.TrimPrefix(value, " "); {
		case field == "data":
			data = append(data, trimOddSpace(value))
		case field == "id" && ending > 0:
			e.ID = value
		}
		raw = raw[length+ending:]
	}
	e.Data = strings.Join(data, "\n")
	return e
}

// trimOddSpace removes the white space around a line of data if there is any that
// JSON does not allow. The Go client does, and so reads a message where others see none.
func trimOddSpace(line string) string {
	trimmed := strings.TrimSpace(line)
	if len(trimmed) == len(line) || len(trimmed) == len(strings.Trim(line, " \t")) {
		return line
	}
	return trimmed
}

// String frames the event. Data must be JSON, in which a line break is only
// white space: it is written as a space, so that the size stays as measured.
func (e Event) String() string {
	id := ""
	if e.ID != "" {
		id = "id: " + e.ID + "\n"
	}
	data := strings.ReplaceAll(strings.ReplaceAll(e.Data, "\n", " "), "\r", " ")
	return "event: message\n" + id + "data: " + data + "\n\n"
}
