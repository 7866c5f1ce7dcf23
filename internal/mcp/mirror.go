package mcp

import (
	"encoding/base64"
	"strings"
)

// Remirror returns the changes that keep a request's Mcp-Param-* headers true
// when a string argument changes from one value to another. A header that
// mirrors the argument gets the new value, or an empty one if the argument is gone.
//
// Only the tool's schema says which header mirrors an argument, so the header is
// found by its value. That is sound for values such as cursors, which no other argument has.
func (h Headers) Remirror(from, to string) (changes Headers) {
	for _, header := range h {
		if strings.HasPrefix(header.Name, "mcp-param-") && decodeHeader(header.Value) == from {
			changes = append(changes, Header{Name: header.Name, Value: encodeHeader(to)})
		}
	}
	return changes
}

// encodeHeader undoes decodeHeader.
func encodeHeader(value string) string {
	unsafe := strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' })
	if unsafe || strings.TrimSpace(value) != value || strings.HasPrefix(value, "=?base64?") {
		return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?="
	}
	return value
}
