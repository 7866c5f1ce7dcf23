package capture

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Call is what is captured of one call.
type Call struct {
	Policy string
	// Max caps the arguments and the result together, in bytes as written.
	Max  int
	Keep time.Duration

	// Selective is set if the policy captures only some callers.
	Selective bool

	Time         time.Time
	Admitted     time.Time // when it went to the server; zero if it never did
	Duration     time.Duration
	Method, Tool string
	Hints        *mcp.Hints // nil if no list has had the tool
	Identities   rawjson.Object
	Sources      string // a JSON object that marks how each identity is defined
	Decision     string
	Rule         string // the one that refused or would have, if any
	// Arguments is what the caller sent, and Result the message that they got.
	Arguments, Result string
	// ResultSize is the size of the message that the server sent or, if Unfinished is set, of as much as had come.
	ResultSize int
	Unfinished bool
	BodySize   int

	values rawjson.Object
	failed bool
}

// SetValues notes the values of an identity that Identities does not hold exactly.
func (c *Call) SetValues(name string, values []string) {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = rawjson.Quote(value)
	}
	c.values.Set(name, rawjson.Array(quoted))
}

// timeFormat is fine enough to keep one caller's calls in order.
const timeFormat = "2006-01-02T15:04:05.000000Z"

func milliseconds(d time.Duration) string {
	return strconv.FormatFloat(float64(d.Microseconds())/1000, 'f', -1, 64)
}

// clip cuts the contents down to what line can use, so that a queued call keeps
// little memory, and returns their true sizes.
func (c *Call) clip() (arguments, result int) {
	arguments, result = len(c.Arguments), len(c.Result)
	if result > c.Max/2 { // it may be cut before it says so
		reply := mcp.ParseReply(c.Result)
		c.failed = reply.Failed()
	}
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
	text("time", q.Time.UTC().Format(timeFormat))
	o.Set("duration_ms", milliseconds(q.Duration))
	if !q.Admitted.IsZero() {
		o.Set("wait_ms", milliseconds(q.Admitted.Sub(q.Time)))
	}
	text("policy", q.Policy)
	text("method", q.Method)
	text("tool", q.Tool)
	o.Set("identities", q.Identities.String())
	if q.values != nil {
		o.Set("values", q.values.String())
	}
	o.Set("sources", cmp.Or(q.Sources, "{}"))
	if q.Selective {
		o.Set("selective", "true")
	}
	if q.Hints != nil {
		o.Set("hints", rawjson.Quote(strings.Join(q.Hints.Names(), " ")))
	}
	text("decision", q.Decision)
	text("rule", q.Rule)
	o.Set("body_size", strconv.Itoa(q.BodySize))
	o.Set("arguments_size", strconv.Itoa(q.argumentsSize))
	o.Set("result_size", strconv.Itoa(q.ResultSize))
	if q.Unfinished {
		o.Set("result_unfinished", "true")
	}
	o.Set("sent_size", strconv.Itoa(q.sentSize))
	if q.failed {
		o.Set("result_failed", "true")
	}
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
