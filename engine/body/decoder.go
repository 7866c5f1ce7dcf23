package body

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"mcplimit/internal/rawjson"
)

// zstdWindow is the most that RFC 9659 lets the zstd content coding ask for.
const zstdWindow = 8 << 20

// Decoder undoes a Content-Encoding chunk by chunk. The libraries pull their
// input and ours is pushed, so one runs on a goroutine that takes turns with
// Feed. That is not an iter.Pull, which aborts the process if it is created on
// one of Envoy's threads and used on another.
type Decoder struct {
	// resume gives the goroutine its turn, and is closed to end it. It gives the
	// turn back on pieces, with "" if it needs input, and closes that when it is done.
	resume chan struct{}
	pieces chan string
	done   bool

	input string
	final bool
	err   error
}

// NewDecoder returns a decoder for a content coding. It must be closed.
func NewDecoder(encoding string) (*Decoder, error) {
	var open func(io.Reader) (io.Reader, error)
	switch strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		open = func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case "deflate":
		open = func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }
	case "zstd":
		open = func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
		}
	default:
		return nil, fmt.Errorf("its Content-Encoding is %q, although identity was asked for", rawjson.Clip(encoding))
	}
	d := &Decoder{resume: make(chan struct{}), pieces: make(chan string)}
	go d.run(strings.Clone(encoding), open)
	return d, nil
}

func (d *Decoder) run(encoding string, open func(io.Reader) (io.Reader, error)) {
	var err error
	defer close(d.pieces)
	defer func() {
		if recover() != nil || !errors.Is(err, io.EOF) {
			d.err = fmt.Errorf("its %s encoding is damaged", encoding)
		}
	}()
	if _, more := <-d.resume; !more {
		return
	}
	piece := make([]byte, 32<<10)
	r, err := open(source{d})
	for err == nil {
		var n int
		n, err = r.Read(piece)
		if n > 0 && !d.pause(string(piece[:n])) {
			return
		}
	}
}

// pause gives Feed the turn, and reports whether the decoder is to go on.
func (d *Decoder) pause(piece string) bool {
	select {
	case d.pieces <- piece:
		_, more := <-d.resume
		return more
	case <-d.resume: // It has been closed.
		return false
	}
}

// source gives the library its input, on the decoder's goroutine.
type source struct{ d *Decoder }

func (s source) Read(p []byte) (int, error) {
	d := s.d
	for d.input == "" {
		if d.final || !d.pause("") {
			return 0, io.EOF
		}
	}
	n := copy(p, d.input)
	d.input = d.input[n:]
	return n, nil
}

// Feed passes what a chunk decodes to, piece by piece, to take, until that returns false.
func (d *Decoder) Feed(chunk string, final bool, take func(string) bool) error {
	d.input, d.final = chunk, final
	for !d.done {
		d.resume <- struct{}{}
		piece, more := <-d.pieces
		d.done = !more
		if more && (piece == "" || !take(piece)) {
			return nil
		}
	}
	return d.err
}

// Close ends the decoder's goroutine. Feed must not be called afterwards.
func (d *Decoder) Close() {
	if !d.done {
		d.done = true
		close(d.resume)
	}
}
