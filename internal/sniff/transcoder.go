package sniff

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"mcplimit/internal/rawjson"
)

// transcoder turns chunks of JSON in UTF-8, UTF-16 or UTF-32 into UTF-8.
//
// It tells the encoding from the first four bytes, as Python's json module does.
// A server that goes by the declared charset instead reads the same text, or no
// JSON at all, because JSON begins with an ASCII character or a byte order mark.
type transcoder struct {
	width   int // of a code unit in bytes, or 0 until the first four have come
	order   binary.ByteOrder
	pending string // the bytes of a unit that is not complete yet
}

// convert returns as much of the text as is complete. Each half of a surrogate pair becomes U+FFFD.
func (t *transcoder) convert(chunk string) string {
	chunk, t.pending = t.pending+chunk, ""
	if t.width == 0 {
		if len(chunk) < 4 {
			t.pending = chunk
			return ""
		}
		t.width, t.order = detectEncoding(chunk)
	}
	if t.width == 1 {
		return chunk
	}
	text := make([]byte, 0, len(chunk)/t.width)
	for ; len(chunk) >= t.width; chunk = chunk[t.width:] {
		text = utf8.AppendRune(text, t.firstUnit(rawjson.Bytes(chunk)))
	}
	t.pending = strings.Clone(chunk)
	return rawjson.String(text)
}

func (t *transcoder) firstUnit(b []byte) rune {
	if t.width == 2 {
		return rune(t.order.Uint16(b))
	}
	return rune(min(t.order.Uint32(b), utf8.MaxRune))
}

// detectEncoding needs at least four bytes.
func detectEncoding(head string) (width int, order binary.ByteOrder) {
	switch {
	case head[:2] == "\x00\x00":
		return 4, binary.BigEndian
	case head[2:4] == "\x00\x00" && (head[1] == 0 || head[:2] == "\xff\xfe"):
		return 4, binary.LittleEndian
	case head[0] == 0 || head[:2] == "\xfe\xff":
		return 2, binary.BigEndian
	case head[1] == 0 || head[:2] == "\xff\xfe":
		return 2, binary.LittleEndian
	}
	return 1, nil
}
