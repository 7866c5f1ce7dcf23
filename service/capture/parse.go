package capture

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Line is a captured call as it is read back. Its strings, but for Decision,
// share the memory of many other lines, so clone what is to be kept.
type Line struct {
	Time     time.Time
	Duration time.Duration
	// Wait is the time until the call went to the server, if Admitted says that it did.
	Wait      time.Duration
	Admitted  bool
	Selective bool

	Policy, Tool, Decision, Rule string
	// Hints is nil if the tool's annotations were not known.
	Hints *mcp.Hints
	// Identities, Values and Sources are JSON objects.
	Identities, Values, Sources string

	// Arguments and Result are JSON, or "" if there was none or it was cut.
	Arguments, Result string
	// ResultStart is the beginning of a result that was cut, and Failed says if that was an error.
	ResultStart string
	Failed      bool

	BodySize, ArgumentsSize, ResultSize, SentSize int
	// Unfinished is set if the result was refused before its end, and so is larger than ResultSize.
	Unfinished bool
}

var decisions = [...]string{observe.Allowed, observe.Refused, observe.Shrunk, observe.Replayed, observe.Cancelled}

// parse reads a line, or with head set only as far as an Index needs. It reports whether it is a call's.
func (l *Line) parse(text string, head bool) bool {
	const depth = 1000
	if !head && rawjson.Check(text, depth) != nil {
		return false
	}
	*l = Line{}
	argumentsCut, resultCut := false, false
	scanner := rawjson.Scan(text)
	for name := range scanner.Members {
		argumentsCut, resultCut = argumentsCut || name == "arguments_truncated", resultCut || name == "result_truncated"
		l.set(name, scanner.Skip().Raw)
		if head && l.Sources != "" && l.Policy != "" && !l.Time.IsZero() {
			return true
		}
	}
	if argumentsCut {
		l.Arguments = ""
	}
	if resultCut {
		l.Result, l.ResultStart = "", rawjson.Unquote(l.Result)
	}
	return l.complete()
}

func (l *Line) complete() bool {
	return l.Decision != "" && l.Tool != "" && l.Policy != "" && l.Identities != "" && l.Sources != "" && !l.Time.IsZero()
}

func (l *Line) set(name, value string) {
	switch name {
	case "time":
		if t, err := time.Parse(time.RFC3339, rawjson.Unquote(value)); err == nil && t.Unix() > 0 && t.Unix() < math.MaxInt64/int64(2*time.Second) {
			l.Time = t.UTC()
		}
	case "duration_ms":
		l.Duration = duration(value)
	case "wait_ms":
		l.Wait, l.Admitted = duration(value), true
	case "policy":
		l.Policy = rawjson.Unquote(value)
	case "tool":
		l.Tool = rawjson.Unquote(value)
	case "identities":
		l.Identities = value
	case "values":
		l.Values = value
	case "sources":
		l.Sources = value
	case "selective":
		l.Selective = value == "true"
	case "hints":
		if hints, err := mcp.ParseHints(strings.Fields(rawjson.Unquote(value))); err == nil {
			l.Hints = &hints
		}
	case "decision":
		if i := slices.Index(decisions[:], rawjson.Unquote(value)); i >= 0 {
			l.Decision = decisions[i]
		}
	case "rule":
		l.Rule = rawjson.Unquote(value)
	case "arguments":
		l.Arguments = value
	case "result":
		l.Result = value
	case "body_size":
		l.BodySize = size(value)
	case "arguments_size":
		l.ArgumentsSize = size(value)
	case "result_size":
		l.ResultSize = size(value)
	case "result_unfinished":
		l.Unfinished = value == "true"
	case "sent_size":
		l.SentSize = size(value)
	case "result_failed":
		l.Failed = value == "true"
	}
}

// duration and size take what is no number for 0, and keep any other within reason.
func duration(milliseconds string) time.Duration {
	const year = 365 * 24 * 3600 * 1000
	n, _ := strconv.ParseFloat(milliseconds, 64)
	return time.Duration(math.Round(min(max(n, 0), year)*1000)) * time.Microsecond
}

func size(bytes string) int {
	n, _ := strconv.Atoi(bytes)
	return min(max(n, 0), math.MaxInt32)
}
