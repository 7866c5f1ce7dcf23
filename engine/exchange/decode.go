package exchange

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"mcplimit/internal/rawjson"
)

// decoder undoes a Content-Encoding chunk by chunk. The libraries pull their
// input and ours is pushed, so one runs as a coroutine that pauses for more.
type decoder struct {
	next func() (string, bool)
	stop func()

	input string
	final bool
	pause func(string) bool
	err   error
}

// zstdWindow is the most that RFC 9659 lets the zstd content coding ask for.
const zstdWindow = 8 << 20

func newDecoder(encoding string) (*decoder, error) {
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
	d := &decoder{}
	d.next, d.stop = iter.Pull(func(yield func(string) bool) {
		d.pause = yield
		piece := make([]byte, 32<<10)
		r, err := open(d)
		for err == nil {
			var n int
			if n, err = r.Read(piece); n > 0 && !yield(string(piece[:n])) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			d.err = fmt.Errorf("its %s encoding is damaged", encoding)
		}
	})
	return d, nil
}

// Read gives the library its input, from within the coroutine.
func (d *decoder) Read(p []byte) (int, error) {
	for d.input == "" {
		if d.final || !d.pause("") {
			return 0, io.EOF
		}
	}
	n := copy(p, d.input)
	d.input = d.input[n:]
	return n, nil
}

// feed passes what chunk decodes to, piece by piece, to take, until that returns false.
func (d *decoder) feed(chunk string, final bool, take func(string) bool) error {
	d.input, d.final = chunk, final
	for {
		if piece, _ := d.next(); piece == "" || !take(piece) {
			return d.err
		}
	}
}
