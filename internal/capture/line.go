package capture

import (
	"strconv"
	"strings"
	"time"

	"mcplimit/internal/rawjson"
)

// Call is what is captured of one call.
type Call struct {
	Policy string
	// Max caps the arguments and the result together, in bytes as written.
	Max  int
	Keep time.Duration

	Time         time.Time
	Duration     time.Duration
	Method, Tool string
	Identities   rawjson.Object
	Decision     string
	Rule         string // the one that refused or would have, if any
	// Arguments is what the caller sent, and Result the message that they got.
	Arguments, Result string
	// ResultSize is the size of the message that the server sent.
	ResultSize int
}

// clip cuts the contents down to what line can use, so that a queued call keeps
// little memory, and returns their true sizes.
func (c *Call) clip() (arguments, result int) {
	arguments, result = len(c.Arguments), len(c.Result)
	c.Arguments = strings.Clone(c.Arguments[:min(arguments, c.Max+1)])
	c.Result = strings.Clone(c.Result[:min(result, c.Max+1)])
	c.Method, c.Tool = strings.Clone(rawjson.Clip(c.Method)), strings.Clone(rawjson.Clip(c.Tool))
	return arguments, result
}

func (q *queued) line() string {
	var o rawjson.Object
	text := func(name, value string) {
		if value != "" {
			o.Set(name, rawjson.Quote(value))
		}
	}
	text("time", q.Time.UTC().Format("2006-01-02T15:04:05.000Z"))
	o.Set("duration_ms", strconv.FormatFloat(float64(q.Duration.Microseconds())/1000, 'f', -1, 64))
	text("policy", q.Policy)
	text("method", q.Method)
	text("tool", q.Tool)
	o.Set("identities", q.Identities.String())
	text("decision", q.Decision)
	text("rule", q.Rule)
	o.Set("arguments_size", strconv.Itoa(q.argumentsSize))
	o.Set("result_size", strconv.Itoa(q.ResultSize))
	o.Set("sent_size", strconv.Itoa(q.sentSize))
	// Each has half of the cap, and whatever the other leaves.
	used := addContent(&o, "arguments", q.Arguments, max(q.Max/2, q.Max-len(q.Result)-len(`""`)))
	addContent(&o, "result", q.Result, q.Max-used)
	return o.String() + "\n"
}

// addContent writes JSON that fits as it is, and anything else as a string of
// its beginning. It returns the bytes that it used.
func addContent(o *rawjson.Object, name, content string, room int) int {
	const depth = 500
	if content == "" {
		return 0
	}
	if len(content) <= room && rawjson.Check(content, depth) == nil {
		content = rawjson.Compact(content)
		o.Set(name, content)
		return len(content)
	}
	whole := rawjson.Inside(rawjson.Quote(content))
	inside := whole[:rawjson.CharsUpTo(whole, room-2)]
	if len(inside) > room-2 {
		inside = ""
	}
	o.Set(name, `"`+inside+`"`)
	o.Set(name+"_truncated", strconv.FormatBool(len(inside) < len(whole)))
	return len(inside) + 2
}
