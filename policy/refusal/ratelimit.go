package refusal

import (
	"regexp"
	"strconv"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// The headers of draft-ietf-httpapi-ratelimit-headers. Version 6 has the first four, and version 10 the last two.
const (
	limitHeader     = "ratelimit-limit"
	remainingHeader = "ratelimit-remaining"
	resetHeader     = "ratelimit-reset"
	policyHeader    = "ratelimit-policy"
	combinedHeader  = "ratelimit"
)

// RateLimit is what the RateLimit headers say. Reset and Window are in seconds.
type RateLimit struct {
	Rule                            string
	Limit, Remaining, Reset, Window int64
}

// Headers returns the headers of the draft's version 10, or else of its version 6.
func (l RateLimit) Headers(draft10 bool) mcp.Headers {
	quota := integer(l.Limit)
	if l.Window > 0 { // A balance has none.
		quota += ";w=" + integer(l.Window)
	}
	if draft10 {
		return append(mcp.Headers{{Name: policyHeader, Value: rawjson.Quote(l.Rule) + ";q=" + quota}}, l.left(true)...)
	}
	headers := mcp.Headers{{Name: policyHeader, Value: quota}, {Name: limitHeader, Value: integer(l.Limit)}}
	return append(headers, l.left(false)...)
}

// left returns the headers that say what remains, and for how long.
func (l RateLimit) left(draft10 bool) mcp.Headers {
	remaining, reset := integer(l.Remaining), integer(l.Reset)
	if draft10 {
		return mcp.Headers{{Name: combinedHeader, Value: rawjson.Quote(l.Rule) + ";r=" + remaining + ";t=" + reset}}
	}
	return mcp.Headers{{Name: remainingHeader, Value: remaining}, {Name: resetHeader, Value: reset}}
}

func (l RateLimit) stricterThan(other RateLimit) bool {
	return l.Remaining < other.Remaining || l.Remaining == other.Remaining && l.Reset > other.Reset
}

// ServerLimit is the strictest of the limits that a server's own RateLimit headers describe.
type ServerLimit struct {
	left RateLimit // Only Remaining and Reset are read.
	// These say which versions of the headers the server has sent.
	separate, combined, draft10 bool
}

var (
	// Version 10 has a list of items such as "day";r=5;t=60, and version 7 has limit=9, remaining=5, reset=60.
	remainingParameter = regexp.MustCompile(`(?:;\s*r|\bremaining)=(\d+)`)
	resetParameter     = regexp.MustCompile(`(?:;\s*t|\breset)=(\d+)`)
)

// ReadServerLimit returns nil if the headers do not say what remains.
func ReadServerLimit(headers mcp.Headers) (s *ServerLimit) {
	note := func(remaining, reset string) bool {
		l := RateLimit{Rule: "server"}
		n, err := strconv.ParseUint(strings.TrimSpace(remaining), 10, 63)
		if err != nil {
			return false
		}
		seconds, _ := strconv.ParseUint(strings.TrimSpace(reset), 10, 63) // It is 0 if there is none.
		l.Remaining, l.Reset = int64(n), int64(seconds)
		if s == nil {
			s = &ServerLimit{left: l}
		} else if l.stricterThan(s.left) {
			s.left = l
		}
		return true
	}
	for _, remaining := range headers.Values(remainingHeader) {
		if note(remaining, headers.Get(resetHeader)) {
			s.separate = true
		}
	}
	for _, value := range headers.Values(combinedHeader) {
		items, draft10 := []string{value}, !strings.Contains(value, "remaining=")
		if draft10 {
			items = strings.Split(value, ",")
		}
		for _, item := range items {
			if note(submatch(remainingParameter, item), submatch(resetParameter, item)) {
				s.combined, s.draft10 = true, draft10
			}
		}
	}
	return s
}

func submatch(pattern *regexp.Regexp, text string) string {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// Over returns the changes to a response after which its headers describe the stricter of
// l and the server's own limit, which may be nil. An empty value removes a header.
func (l RateLimit) Over(server *ServerLimit, draft10 bool) mcp.Headers {
	switch {
	case server == nil:
		return l.Headers(draft10)
	case !server.left.stricterThan(l):
		return append(l.Headers(draft10), server.inOtherVersion(draft10)...)
	case draft10 && server.draft10 && !server.separate, !draft10 && !server.combined:
		return nil
	}
	// Callers look for the policy's version, so the server's numbers are given in that too.
	return server.left.left(draft10)
}

// inOtherVersion returns the server's headers that ours do not replace, without values.
func (s *ServerLimit) inOtherVersion(draft10 bool) mcp.Headers {
	switch {
	case draft10 && s.separate:
		return mcp.Headers{{Name: limitHeader}, {Name: remainingHeader}, {Name: resetHeader}}
	case !draft10 && s.combined:
		return mcp.Headers{{Name: combinedHeader}}
	}
	return nil
}
