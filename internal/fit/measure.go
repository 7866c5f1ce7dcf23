package fit

import (
	"math"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/tokens"
)

// Measure is what a budget counts. Its values are stored with kept results.
type Measure uint8

// The measures. Under each, a result is never larger than the bytes of its message.
const (
	// Message counts the bytes of the JSON-RPC message.
	Message Measure = iota
	// Copy counts the bytes of all texts or of structuredContent, whichever are more.
	Copy
	// Tokens is Copy in tokens.
	Tokens
)

// Scale says how a result is measured.
type Scale struct {
	Measure Measure `json:"measure,omitempty"`
	// Media is the most bytes of one image, audio block or blob, or 0 if that is not limited.
	// Media that have a limit of their own count towards no other.
	Media int `json:"media,omitempty"`
}

// Limit is the most that a result may measure.
type Limit struct {
	Scale
	Most int `json:"most"`
}

// Size measures the result at a path of message. One whose parts cannot be found counts whole.
func (s Scale) Size(message string, at rawjson.Path) int {
	return s.of(&subject{message: message, at: at}, math.MaxInt)
}

// Exceeds reports whether the result is over the limit.
func (l Limit) Exceeds(message string, at rawjson.Path) bool {
	return l.exceededBy(&subject{message: message, at: at})
}

// Least returns a size in bytes that a result is not below, given the beginning of its message.
// Under a budget of tokens it returns the tokens, and stops counting past most.
func (s Scale) Least(beginning string, at rawjson.Path, most int) int {
	begun := &subject{message: beginning, at: at, valid: true}
	if s.Measure != Message && !begun.parts().HasParts() {
		return 0
	}
	if s == (Scale{}) {
		return len(beginning)
	}
	// The last word or escape sequence may be incomplete, and may count for more than it will when whole.
	const slack = 64
	return s.of(begun, most+slack) - slack
}

// subject is a message that is being measured. It is read only if a measure needs its parts.
type subject struct {
	message string
	at      rawjson.Path
	valid   bool // The message need not be checked.
	result  *mcp.Result
	counter *tokens.Counter
}

func (m *subject) parts() *mcp.Result {
	switch {
	case m.result != nil:
	case m.valid:
		m.result = &mcp.Result{Layout: mcp.ReadLayout(m.message, m.at)}
	default:
		m.result = mcp.ReadResult(m.message, m.at)
	}
	return m.result
}

func (l Limit) exceededBy(m *subject) bool {
	if len(m.message) <= l.Most {
		return false
	}
	if l.Measure != Message && m.parts().HasParts() && l.largerCopy(m.parts().Written()) <= l.Most {
		return false
	}
	return l.of(m, l.Most) > l.Most
}

// of measures a message. Tokens are counted no further than just past enough.
func (s Scale) of(m *subject, enough int) int {
	switch {
	case s == Scale{}:
		return len(m.message)
	case s.Measure == Message:
		return len(m.message) - m.parts().Written().Media
	case s.Measure == Tokens:
		return m.tokens(enough)
	case m.parts().HasParts():
		return s.largerCopy(m.parts().Size())
	}
	return len(m.message)
}

func (s Scale) largerCopy(size mcp.Size) int {
	if s == (Scale{Measure: Copy}) {
		size.Text += size.Blobs
	}
	return max(size.Structured, size.Text)
}

func (m *subject) tokens(enough int) int {
	if m.counter == nil {
		m.counter = new(tokens.Counter)
	}
	if !m.parts().HasParts() {
		return m.counter.UpTo(m.message, enough)
	}
	inTexts := 0
	for quoted := range m.parts().Texts {
		inTexts += m.count(quoted, rawjson.Unquote, enough-inTexts)
		if inTexts > enough {
			return inTexts
		}
	}
	// A host writes structuredContent anew for its model, without the server's spaces and escapes.
	respell := func(doc string) string { return rawjson.Plain(rawjson.Compact(doc)) }
	return max(inTexts, m.count(m.parts().Structured(), respell, enough))
}

// count counts the tokens of what decode makes of raw. A beginning usually shows that a long one has too many.
func (m *subject) count(raw string, decode func(string) string, enough int) int {
	const plenty = 16 // bytes for each token
	if len(raw)/plenty > enough {
		beginning := decode(raw[:rawjson.CharsUpTo(raw, plenty*(enough+1))])
		count, counted := m.counter.Prefix(beginning, enough)
		if counted < len(beginning) {
			return count
		}
	}
	return m.counter.UpTo(decode(raw), enough)
}

// judge measures the messages that might be sent against all their limits.
type judge struct {
	limits  []Limit
	at      rawjson.Path
	counter *tokens.Counter
}

// load returns how much of its tightest limit a message uses. It fits if that is at most 1.
func (j *judge) load(message string) (load float64) {
	m := &subject{message: message, at: j.at, valid: true, counter: j.counter}
	for _, l := range j.limits {
		// Counting a little past the limit tells the search how far off it is.
		size := l.of(m, l.Most+l.Most/2)
		load = max(load, float64(size)/float64(max(l.Most, 1)))
	}
	return load
}

// smallest returns the smallest of the limits' numbers.
func (j *judge) smallest() int {
	most := math.MaxInt
	for _, l := range j.limits {
		most = min(most, l.Most)
	}
	return most
}

// room returns about how many bytes of data the limits hold, if a token stands for perToken of them.
func (j *judge) room(perToken int) int {
	room := math.MaxInt
	for _, l := range j.limits {
		bytes := min(l.Most, math.MaxInt32)
		if l.Measure == Tokens {
			bytes *= perToken
		}
		room = min(room, bytes)
	}
	return room
}
