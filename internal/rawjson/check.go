package rawjson

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// ErrSyntax is returned for text that is not exactly one JSON value.
var ErrSyntax = errors.New("it is not exactly one valid JSON value")

// Check accepts exactly one JSON value, in UTF-8, nested at most maxDepth deep.
func Check(doc string, maxDepth int) error {
	switch end := checkValue(doc, checkSpace(doc, 0), maxDepth); {
	case end == tooDeep:
		return fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	case end < 0 || checkSpace(doc, end) < len(doc):
		return ErrSyntax
	case !utf8.ValidString(doc):
		return errors.New("it is not valid UTF-8")
	}
	return nil
}

// Each check returns the index after what begins at doc[i], or one of these.
const (
	invalid = -1
	tooDeep = -2
)

// byteAt returns 0, which no token holds, past the end.
func byteAt(doc string, i int) byte {
	if uint(i) < uint(len(doc)) {
		return doc[i]
	}
	return 0
}

func checkSpace(doc string, i int) int {
	for i < len(doc) && doc[i] <= ' ' && (doc[i] == ' ' || doc[i] == '\n' || doc[i] == '\t' || doc[i] == '\r') {
		i++
	}
	return i
}

func checkValue(doc string, i, depth int) int {
	switch c := byteAt(doc, i); {
	case c == '"':
		return checkString(doc, i)
	case isOpening(c):
		return checkContainer(doc, i, depth)
	case c <= '9':
		return checkNumber(doc, i)
	}
	for _, literal := range [...]string{"null", "true", "false"} {
		if strings.HasPrefix(doc[i:], literal) {
			return i + len(literal)
		}
	}
	return invalid
}

func checkContainer(doc string, i, depth int) int {
	if depth <= 0 {
		return tooDeep
	}
	closing := doc[i] + ('}' - '{')
	if i = checkSpace(doc, i+1); byteAt(doc, i) == closing {
		return i + 1
	}
	for {
		if closing == '}' {
			if i = checkKey(doc, i); i < 0 {
				return i
			}
		}
		if i = checkValue(doc, i, depth-1); i < 0 {
			return i
		}
		switch i = checkSpace(doc, i); byteAt(doc, i) {
		case ',':
			i = checkSpace(doc, i+1)
		case closing:
			return i + 1
		default:
			return invalid
		}
	}
}

// checkKey also passes the colon.
func checkKey(doc string, i int) int {
	if byteAt(doc, i) != '"' {
		return invalid
	}
	if i = checkString(doc, i); i < 0 {
		return i
	}
	if i = checkSpace(doc, i); byteAt(doc, i) != ':' {
		return invalid
	}
	return checkSpace(doc, i+1)
}

func checkString(doc string, i int) int {
	for i++; ; {
		if i = plainEnd(doc, i); byteAt(doc, i) == '"' {
			return i + 1
		}
		switch next := byteAt(doc, i+1); {
		case byteAt(doc, i) != '\\':
			return invalid
		case unescapes[next] != 0:
			i += 2
		case next == 'u' && hex4(doc[i+2:]) >= 0:
			i += 6
		default:
			return invalid
		}
	}
}

func checkNumber(doc string, i int) int {
	if byteAt(doc, i) == '-' {
		i++
	}
	if byteAt(doc, i) == '0' {
		i++
	} else {
		i = checkDigits(doc, i)
	}
	if byteAt(doc, i) == '.' {
		i = checkDigits(doc, i+1)
	}
	if c := byteAt(doc, i); c == 'e' || c == 'E' {
		if c = byteAt(doc, i+1); c == '+' || c == '-' {
			i++
		}
		i = checkDigits(doc, i+1)
	}
	return i
}

func checkDigits(doc string, start int) int {
	i := start
	for byteAt(doc, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}
