// Package tokens counts text as a model reads it, in tokens of the o200k_base
// encoding. The vocabulary is loaded on first use, so a process that counts
// nothing pays nothing. A text never has more tokens than bytes.
//
// The library takes 100 to 200 ns a byte, and cannot stop early. So a Counter
// splits the text into words, at places where the encoding always ends a token,
// asks the library once for each distinct word, and stops when it knows enough.
package tokens

import (
	"math"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/tiktoken-go/tokenizer/codec"
)

// Encoding names the tokenizer.
const Encoding = "o200k_base"

const (
	// longestWord bounds the work for a run that has no boundary, such as a megabyte of one
	// letter. Such a run is split all the same, and a token is added for the seam.
	longestWord = 4096
	// mostRemembered bounds the memory of a Counter.
	mostRemembered = 1 << 16
)

var encoding = sync.OnceValue(codec.NewO200kBase)

// Load loads the vocabulary, which takes about 30 ms. Call it when a policy
// that counts tokens is read, so that no call has to wait for it.
func Load() { encoding() }

// Count returns the number of tokens in text.
func Count(text string) int { return new(Counter).UpTo(text, math.MaxInt) }

// Counter remembers the words that it has counted, so texts that share most of
// theirs are cheap to count. It refers to those texts for as long as it lives.
// The zero value is ready. It is not safe for concurrent use.
type Counter struct {
	words map[string]int32
}

// UpTo returns the number of tokens in text if that is at most limit. Otherwise
// it stops early, and returns a lower bound that is more than limit.
func (c *Counter) UpTo(text string, limit int) int {
	count, _ := c.Prefix(text, limit)
	return count
}

// Prefix is UpTo, and also returns how many bytes of the text it has counted.
func (c *Counter) Prefix(text string, limit int) (count, bytes int) {
	for bytes < len(text) && count <= limit {
		end, atBoundary := wordEnd(text[bytes:])
		count += c.word(text[bytes : bytes+end])
		if !atBoundary {
			count++
		}
		bytes += end
	}
	return count, bytes
}

func (c *Counter) word(word string) int {
	if count, known := c.words[word]; known {
		return int(count)
	}
	count, err := encoding().Count(word)
	if err != nil { // It fails only on a time limit, and has none.
		count = len(word)
	}
	if c.words == nil {
		c.words = make(map[string]int32, 256)
	}
	if len(c.words) < mostRemembered {
		c.words[word] = int32(count) //nolint:gosec // A word is short.
	}
	return count
}

// class is what the encoding's pattern makes of a character.
type class uint8

const (
	other class = iota
	letter
	digit
	joiner // a mark or an apostrophe, which can continue a word
	newline
	trailer // white space or a slash, which can continue a token that has a newline
)

func classOf(r rune) class {
	switch {
	case unicode.IsLetter(r):
		return letter
	case unicode.IsNumber(r):
		return digit
	case r == '\'' || unicode.IsMark(r):
		return joiner
	case r == '\n':
		return newline
	case r == '/' || unicode.IsSpace(r):
		return trailer
	}
	return other
}

var asciiClasses = func() (table [utf8.RuneSelf]class) {
	for r := range table {
		table[r] = classOf(rune(r))
	}
	return table
}()

// endsToken says whether the pattern always ends a piece between characters of two classes.
var endsToken = [trailer + 1][trailer + 1]bool{
	letter:  {other: true, digit: true, newline: true, trailer: true},
	digit:   {other: true, letter: true, joiner: true, newline: true, trailer: true},
	newline: {other: true, letter: true, digit: true, joiner: true},
}

// wordEnd returns the length of the text's first word. atBoundary is false if that had to be cut short.
func wordEnd(text string) (end int, atBoundary bool) {
	previous := other
	for end < len(text) {
		var current class
		size := 1
		if c := text[end]; c < utf8.RuneSelf {
			current = asciiClasses[c]
		} else {
			var r rune
			r, size = utf8.DecodeRuneInString(text[end:])
			current = classOf(r)
		}
		if endsToken[previous][current] {
			return end, true
		}
		if end >= longestWord {
			return end, false
		}
		previous, end = current, end+size
	}
	return end, true
}
