package timeline

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"mcplimit/engine/simulate"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/conf"
)

// step is one call, made one or more times.
type step struct {
	line          int
	first         time.Time
	times         int
	every         time.Duration
	policy        *policy.Policy
	call          simulate.Call
	request       *simulate.Request // nil if it differs from call to call
	takes, leaves time.Duration
	answer        simulate.Reply
	grants        []grant
	expect        []check
}

// counter stands for the number of a call among those of its step.
const counter = "{n}"

func number(text string, n int) string { return strings.ReplaceAll(text, counter, strconv.Itoa(n)) }

func numberAll(texts []string, n int) []string {
	out := make([]string, len(texts))
	for i, text := range texts {
		out[i] = number(text, n)
	}
	return out
}

func numberValues(values simulate.Values, n int) simulate.Values {
	out := simulate.Values{}
	for name, texts := range values {
		out[name] = numberAll(texts, n)
	}
	return out
}

// timeOf returns when the step's call n, from 1, is made.
func (s *step) timeOf(n int) time.Time { return s.first.Add(time.Duration(n-1) * s.every) }

func (s *step) requestOf(n int) (*simulate.Request, error) {
	if s.request != nil {
		return s.request, nil
	}
	c := s.call
	c.Identities, c.Claims, c.Headers = numberValues(c.Identities, n), numberValues(c.Claims, n), numberValues(c.Headers, n)
	c.Tool, c.Path, c.Arguments, c.Body = number(c.Tool, n), number(c.Path, n), number(c.Arguments, n), number(c.Body, n)
	return c.Under(s.policy)
}

func (r *reader) readStep(n conf.Node, caller simulate.Values, start, last time.Time) *step {
	f := n.Fields("at", "after", "times", "every", "as", "claims", "headers", "tool", "hints", "method", "path", "arguments", "body",
		"grant", "takes", "result", "result_meta", "response_headers", "size", "fails", "leaves", "expect")
	s := &step{
		line: n.Line(), policy: r.policy, takes: f.Get("takes").Duration(), leaves: conf.Positive(f.Get("leaves"), conf.ParseDuration),
		call: simulate.Call{
			Identities: r.readCaller(f.Get("as"), caller), Claims: readValues(f.Get("claims")), Headers: readValues(f.Get("headers")),
			Tool: f.Get("tool").Text(), Method: f.Get("method").Text(), Path: f.Get("path").Text(),
			Arguments: readJSON(f.Get("arguments")), Body: readBody(f.Get("body")),
		},
		grants: r.readGrants(f.Get("grant")), expect: r.readChecks(f.Get("expect")),
	}
	for _, hint := range f.Get("hints").List() {
		s.call.Hints = append(s.call.Hints, hint.Text())
	}
	s.readTimes(f, start, last)
	s.answer = readAnswer(f, cmp.Or(s.call.Method, mcp.ToolsCall) == mcp.ToolsCall)
	for _, e := range f.Get("response_headers").Entries() {
		s.answer.Headers = append(s.answer.Headers, mcp.Header{Name: strings.ToLower(e.Name), Value: e.Value.Text()})
	}
	// A field that was left out as unknown has been reported, and is the likely cause of any other error.
	if r.policy == nil || len(f) == 0 || len(f) < len(n.Entries()) {
		return s
	}
	request, err := s.requestOf(1)
	if strings.Contains(fmt.Sprint(s.call), counter) && err == nil {
		_, err = s.requestOf(s.times)
	} else {
		s.request = request
	}
	if err != nil {
		n.Errorf("%v", err)
	}
	return s
}

func (s *step) readTimes(f conf.Fields, start, last time.Time) {
	s.times, s.every = int(cmp.Or(conf.Positive(f.Get("times"), conf.ParseCount), 1)), f.Get("every").Duration()
	s.first = last.Add(f.Get("after").Duration())
	at, ok := conf.Parse(f.Get("at"), func(text string) (time.Time, error) {
		if strings.Count(text, "-") >= 2 {
			return simulate.ParseTime(text)
		}
		offset, err := conf.ParseDuration(text)
		return start.Add(offset), err
	})
	if ok {
		s.first = at
	}
	const longest = 50 * 365 * conf.Day
	switch {
	case f.Has("at") && f.Has("after"):
		f.Key("after").Errorf("at and after both say when the call is made; keep one")
	case s.first.Before(start):
		f.Get("at").Errorf("this is before the test's start, %s; set an earlier start", start.Format(time.RFC3339))
		s.first = start
	case f.Has("every") && !f.Has("times"):
		f.Key("every").Errorf("every needs times, to say how many calls are made; add it, as in times: 10")
	case float64(s.first.Sub(start))+float64(s.times)*float64(s.every) > float64(longest):
		cmp.Or(f.Get("every"), f.Get("at"), f.Get("after")).Errorf("a test lasts at most 50 years; write a shorter time")
		s.first, s.every = start, 0
	}
}

// readAnswer reads the server's part of a step.
func readAnswer(f conf.Fields, tool bool) simulate.Reply {
	rest, fails := "", f.Get("fails")
	switch status, _ := strconv.Atoi(fails.Text()); {
	case status >= http.StatusBadRequest && status < 600:
		return simulate.Reply{Status: status}
	case fails.Is("rpc_error"):
		return simulate.Reply{Status: http.StatusOK, Body: mcp.ErrorMessage(simulate.ID, mcp.ErrorObject(-32603, "failed", ""))}
	case fails.Is("tool_error"):
		rest = simulate.Failed
	case fails.Text() != "":
		fails.Errorf("%q is not a way to fail; write tool_error, rpc_error, or an HTTP status from 400 to 599", fails.Text())
	}
	if meta := f.Get("result_meta"); meta.Entries() != nil {
		rest += `,"_meta":` + readJSON(meta)
	}
	size := int(conf.Positive(f.Get("size"), parseSize))
	var answer simulate.Reply
	switch result := readJSON(f.Get("result")); {
	case !tool:
		answer = simulate.Success(cmp.Or(result, "{}"))
	case result == "":
		answer = simulate.Sized(size, rest)
	case result[0] == '{':
		answer = simulate.Success(simulate.TextResult(result, `,"structuredContent":`+result+rest))
	default:
		answer = simulate.Success(simulate.TextResult(plainText(result), rest))
	}
	if answer.Body = simulate.Pad(answer.Body, size); size > 0 && len(answer.Body) > size {
		f.Get("size").Errorf("the server's message is %d bytes at least; give a larger size", len(answer.Body))
	}
	return answer
}
