package main

import (
	"fmt"
	"strings"

	"mcplimit/internal/rawjson"
)

// page returns a tool result that has a page of hits in both copies.
func page(hits, summary int) string {
	items := make([]string, hits)
	for i := range items {
		items[i] = fmt.Sprintf(`{"id":%d,"title":"Report %[1]d","summary":%s}`, i, rawjson.Quote(prose(summary)))
	}
	return both(`{"hits":` + rawjson.Array(items) + `}`)
}

func prose(size int) string {
	const sentence = "The café's quarterly figures were better than anybody in the office had expected them to be.\n"
	return strings.ToValidUTF8(strings.Repeat(sentence, size/len(sentence)+1)[:size], "")
}

func toolList(n int) string {
	properties := make([]string, 12)
	for i := range properties {
		properties[i] = fmt.Sprintf(`"field%d":{"type":"string","description":%s}`, i, rawjson.Quote(prose(130)))
	}
	schema := `{"type":"object","additionalProperties":false,"properties":{"limit":{"type":"integer"},` + strings.Join(properties, ",") + `}}`
	tools := make([]string, n)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool%d_%s","description":%s,"inputSchema":%s,"outputSchema":%[4]s}`, i, []string{"admin", "list"}[i%2], rawjson.Quote(prose(1450)), schema)
	}
	return `{"tools":` + rawjson.Array(tools) + `}`
}

// document returns a tool result that has one long string in both copies.
func document(size int) string {
	return both(`{"title":"Report 0","content":` + rawjson.Quote(prose(size)) + `}`)
}

func both(data string) string {
	return `{"content":[{"type":"text","text":` + rawjson.Quote(data) + `}],"structuredContent":` + data + `}`
}

// rows returns a member for a call's arguments that has about this many bytes.
func rows(size int) string {
	row := `{"id":12345,"tags":["a","b"],"note":` + rawjson.Quote(prose(200)) + `}`
	return `"rows":[` + strings.Repeat(row+",", size/(len(row)+1)-2) + row + `],`
}
