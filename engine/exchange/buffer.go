package exchange

import (
	"strings"

	"mcplimit/internal/rawjson"
)

// buffer collects chunks, and copies them only when they are read as one.
type buffer struct {
	chunks []string
	size   int
	first  [1]string // room for the only chunk that most bodies have
	tail   []byte    // the last chunk, if that was joined from small ones; it is only ever appended to
}

func (b *buffer) add(chunk string) {
	const small = 1024
	if chunk == "" {
		return
	}
	if b.chunks == nil {
		b.chunks = b.first[:0]
	}
	// A small chunk would otherwise keep the whole message that it came in.
	if n := len(b.chunks) - 1; n >= 0 && len(b.chunks[n])+len(chunk) < small {
		if b.tail == nil {
			b.tail = append(make([]byte, 0, 2*(len(b.chunks[n])+len(chunk))), b.chunks[n]...)
		}
		b.tail = append(b.tail, chunk...)
		b.chunks[n] = rawjson.String(b.tail)
	} else {
		b.chunks, b.tail = append(b.chunks, chunk), nil
		if len(b.chunks) > 1 {
			b.first[0] = "" // it has moved
		}
	}
	b.size += len(chunk)
}

func (b *buffer) String() string {
	joined := strings.Join(b.chunks, "")
	if len(b.chunks) > 1 {
		clear(b.chunks)
		b.chunks, b.tail = append(b.chunks[:0], joined), nil
	}
	return joined
}

func (b *buffer) take() string {
	joined := strings.Join(b.chunks, "")
	b.reset()
	return joined
}

func (b *buffer) reset() {
	clear(b.chunks)
	b.chunks, b.size, b.tail = b.chunks[:0], 0, nil
}
