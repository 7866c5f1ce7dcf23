package exchange

import "strings"

// buffer collects chunks, and copies them only when they are read as one.
type buffer struct {
	chunks []string
	size   int
}

func (b *buffer) add(chunk string) {
	const small = 1024
	if chunk == "" {
		return
	}
	// A small chunk would otherwise keep the whole message that it came in.
	if n := len(b.chunks) - 1; n >= 0 && len(b.chunks[n])+len(chunk) < small {
		b.chunks[n] += chunk
	} else {
		b.chunks = append(b.chunks, chunk)
	}
	b.size += len(chunk)
}

func (b *buffer) String() string {
	joined := strings.Join(b.chunks, "")
	if len(b.chunks) > 1 {
		clear(b.chunks)
		b.chunks = append(b.chunks[:0], joined)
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
	b.chunks, b.size = b.chunks[:0], 0
}
