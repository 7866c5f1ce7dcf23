package body

import (
	"strings"

	"mcplimit/internal/rawjson"
)

const dataField = "data:"

// eventProgress follows an incomplete event, to find out when its data has become
// a whole JSON value. It reads each byte at most once. The zero value is ready.
type eventProgress struct {
	read    int    // The bytes of the event that have been read.
	field   string // The beginning of the current line, up to the length of dataField.
	nesting rawjson.Nesting
}

// isWhole reports whether the event, of which held has all that has come, lacks
// nothing but the line endings that close it. If so, it says how many it lacks.
func (p *eventProgress) isWhole(held *Buffer) (lacking int, whole bool) {
	// Most chunks end in the middle of the JSON, which can be seen without reading them.
	if !strings.ContainsRune("}]\n \t", rune(held.Last())) {
		return 0, false
	}
	for chunk := range held.From(p.read) {
		p.add(chunk)
	}
	switch {
	case !p.nesting.Closed():
		return 0, false
	case p.field == "":
		return 1, true
	}
	return 2, p.field == dataField
}

func (p *eventProgress) add(chunk string) {
	p.read += len(chunk)
	for {
		line, rest, ended := strings.Cut(chunk, "\n")
		if p.field == "" {
			line = strings.TrimPrefix(line, byteOrderMark)
		}
		n := min(len(dataField)-len(p.field), len(line))
		p.field += line[:n]
		if p.field == dataField {
			p.field = dataField // The constant does not keep the chunk in memory.
			p.nesting.Add(line[n:])
		}
		if !ended {
			return
		}
		p.field, chunk = "", rest
	}
}
