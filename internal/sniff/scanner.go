package sniff

import (
	"slices"
	"strings"

	"mcplimit/internal/rawjson"
)

// scanner looks for an MCP message in JSON that arrives in chunks, in constant memory.
// A message is the outermost object, or an object in the outermost array. The
// scanner does not validate, so whatever a parser forgives cannot hide a message.
type scanner struct {
	// inSession makes any JSON-RPC message count, such as the answer to a server's request.
	inSession bool

	state        state
	depth        int
	messageDepth int // 1, or 2 in a batch
	// token is the beginning of the string that is being read, with its escapes as written.
	token []byte
	// key is the name of the message's member whose value comes next.
	key     string
	isValue bool
	// The current message has a jsonrpc member; it has a method that other protocols have too.
	hasVersion, hasCommonMethod bool
}

type state uint8

const (
	betweenTokens state = iota
	inString
	inEscape
	// Ruby's parser accepts comments.
	afterSlash
	inLineComment
	inBlockComment
	afterStar
)

// maxToken holds the longest of the names below, with every character written as \uXXXX.
const maxToken = 6 * len("notifications/") * 2

var (
	// commonMethods count only in a JSON-RPC message, since other APIs have such a member too.
	commonMethods = []string{"initialize", "ping"}
	// methodFamilies are prefixes, so that they also cover methods that MCP has yet to add.
	methodFamilies = []string{
		"tools/", "resources/", "prompts/", "tasks/", "completion/", "logging/", "notifications/",
		"subscriptions/", "sampling/", "elicitation/", "roots/", "server/discover",
	}
)

// scan takes the next chunk, and must not be called again after a final verdict.
func (s *scanner) scan(chunk string) Verdict {
	for i := range len(chunk) {
		verdict := Undecided
		switch c := chunk[i]; s.state {
		case betweenTokens:
			verdict = s.readStructure(c)
		case inString, inEscape:
			verdict = s.readString(c)
		default:
			s.readComment(c)
		}
		if verdict != Undecided {
			return verdict
		}
	}
	return Undecided
}

func (s *scanner) readStructure(c byte) Verdict {
	switch {
	case c == '/':
		s.state = afterSlash
	case c == '{' || c == '[':
		s.open(c)
	case s.depth == 0:
		const byteOrderMark = "\xef\xbb\xbf"
		if c > ' ' && strings.IndexByte(byteOrderMark, c) < 0 {
			return Other
		}
	case c == '}' || c == ']':
		s.depth--
		if s.depth == 0 { // No server reads past the first value.
			return Other
		}
	case c == '"':
		s.state, s.token = inString, append(s.token[:0], c)
	case s.depth == s.messageDepth && (c == ':' || c == ','):
		s.isValue = c == ':'
	}
	return Undecided
}

func (s *scanner) open(bracket byte) {
	if s.depth == 0 {
		s.messageDepth = 1
		if bracket == '[' {
			s.messageDepth = 2
		}
	}
	s.depth++
	if s.depth == s.messageDepth {
		s.isValue, s.hasVersion, s.hasCommonMethod = false, false, false
	}
}

func (s *scanner) readString(c byte) Verdict {
	switch {
	case s.state == inEscape:
		s.state = inString
	case c == '\\':
		s.state = inEscape
	case c == '"':
		s.state = betweenTokens
		return s.endString()
	}
	if len(s.token) < maxToken {
		s.token = append(s.token, c)
	}
	return Undecided
}

// endString acts on a key or a value of a message. Servers disagree about repeated
// keys and about letter case, so every spelling of a key counts.
func (s *scanner) endString() Verdict {
	if s.depth != s.messageDepth {
		return Undecided
	}
	text := rawjson.Unquote(string(append(s.token, '"')))
	switch {
	case !s.isValue:
		s.key = text
		s.hasVersion = s.hasVersion || strings.EqualFold(text, "jsonrpc")
	case strings.EqualFold(s.key, "method"):
		if slices.ContainsFunc(methodFamilies, func(family string) bool { return strings.HasPrefix(text, family) }) {
			return MCP
		}
		s.hasCommonMethod = s.hasCommonMethod || slices.Contains(commonMethods, text)
	}
	if s.hasVersion && (s.hasCommonMethod || s.inSession) {
		return MCP
	}
	return Undecided
}

func (s *scanner) readComment(c byte) {
	switch {
	case s.state == afterSlash && c == '*':
		s.state = inBlockComment
	case s.state == afterSlash || s.state == inLineComment:
		s.state = inLineComment
		if c == '\n' {
			s.state = betweenTokens
		}
	case c == '*':
		s.state = afterStar
	case s.state == afterStar && c == '/':
		s.state = betweenTokens
	default:
		s.state = inBlockComment
	}
}
