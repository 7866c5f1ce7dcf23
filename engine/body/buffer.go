package body

import (
	"iter"
	"strings"

	"mcplimit/internal/rawjson"
)

// smallChunk is the size below which chunks are copied together. A small chunk
// would otherwise keep in memory the whole message that it came in.
const smallChunk = 1024

// Buffer collects chunks, and copies them only when they are read as one. The zero value is empty.
type Buffer struct {
	chunks []string
	size   int
	first  [1]string // room for the only chunk that most bodies have
	tail   []byte    // the last chunk, if that was joined from small ones; it is only ever appended to
}

// Len returns the number of bytes in the buffer.
func (b *Buffer) Len() int { return b.size }

// Add appends a chunk.
func (b *Buffer) Add(chunk string) {
	if chunk == "" {
		return
	}
	if b.chunks == nil {
		b.chunks = b.first[:0]
	}
	b.size += len(chunk)
	last := len(b.chunks) - 1
	if last < 0 || len(b.chunks[last])+len(chunk) >= smallChunk {
		b.chunks, b.tail = append(b.chunks, chunk), nil
		if len(b.chunks) > 1 {
			b.first[0] = "" // The chunks have moved to a larger array.
		}
		return
	}
	if b.tail == nil {
		b.tail = append(make([]byte, 0, 2*(len(b.chunks[last])+len(chunk))), b.chunks[last]...)
	}
	b.tail = append(b.tail, chunk...)
	b.chunks[last] = rawjson.String(b.tail)
}

// Last returns the last byte of a buffer that is not empty.
func (b *Buffer) Last() byte {
	chunk := b.chunks[len(b.chunks)-1]
	return chunk[len(chunk)-1]
}

// From yields the bytes after the first offset, in pieces and without a copy.
func (b *Buffer) From(offset int) iter.Seq[string] {
	return func(yield func(string) bool) {
		i, start := len(b.chunks), b.size
		for start > offset {
			i--
			start -= len(b.chunks[i])
		}
		for _, chunk := range b.chunks[i:] {
			if !yield(chunk[max(offset-start, 0):]) {
				return
			}
			start += len(chunk)
		}
	}
}

// String returns all that is in the buffer.
func (b *Buffer) String() string {
	joined := strings.Join(b.chunks, "")
	if len(b.chunks) > 1 {
		clear(b.chunks)
		b.chunks, b.tail = append(b.chunks[:0], joined), nil
	}
	return joined
}

// Take returns all that is in the buffer, and empties it.
func (b *Buffer) Take() string {
	joined := strings.Join(b.chunks, "")
	b.Reset()
	return joined
}

// Reset empties the buffer.
func (b *Buffer) Reset() {
	clear(b.chunks)
	b.chunks, b.size, b.tail = b.chunks[:0], 0, nil
}
