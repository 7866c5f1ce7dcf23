package meter

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"

	"mcplimit/internal/rawjson"
)

// The tags of records.
const (
	rowTag      = 'r'
	callsTag    = 'c'
	refusalsTag = 'x'
	failuresTag = 'f'
	bytesTag    = 'b'
	chargeTag   = 'g'
)

// The formats of a chunk.
const (
	// Plain begins a chunk whose entries follow as they are.
	Plain      = "\x01"
	compressed = "\x02"
)

// Entry is a change in the totals of a combination. Entries that are joined are an Entry again.
type Entry []byte

// Row begins the changes to a combination.
func (e Entry) Row(labels Labels) Entry { return appendText(append(e, rowTag), string(labels)) }

// Calls adds to the calls.
func (e Entry) Calls(n int64) Entry { return e.number(callsTag, n) }

// Charge adds to what a rule has charged.
func (e Entry) Charge(rule string, amount int64) Entry {
	if amount == 0 {
		return e
	}
	return binary.AppendVarint(appendText(append(e, chargeTag), rule), amount)
}

// Totals adds all of t.
func (e Entry) Totals(t *Totals) Entry {
	e = e.Calls(t.Calls).number(refusalsTag, t.Refusals).number(failuresTag, t.Failures).number(bytesTag, t.Bytes)
	for _, c := range t.Charges {
		e = e.Charge(c.Rule, c.Amount)
	}
	return e
}

func (e Entry) number(tag byte, n int64) Entry {
	if n == 0 {
		return e
	}
	return binary.AppendVarint(append(e, tag), n)
}

// Chunk is stored entries.
type Chunk string

// ErrDamaged is returned for a chunk that cannot be read.
var ErrDamaged = errors.New("the stored usage is damaged")

// Each visits the chunk's entries. A combination may come many times. The totals are
// reused for the next visit, and the texts keep the whole chunk in memory unless they are copied.
func (c Chunk) Each(visit func(Labels, *Totals)) error { return c.each(new([]byte), visit) }

// each is Each with a buffer to decompress into. The texts are valid until that is used again.
func (c Chunk) each(buffer *[]byte, visit func(Labels, *Totals)) error {
	if c == "" {
		return ErrDamaged
	}
	switch format, records := c[:1], c[1:]; format {
	case Plain:
		return each(string(records), visit)
	case compressed:
		decoded, err := s2.Decode(*buffer, rawjson.Bytes(string(records)))
		if err != nil {
			return ErrDamaged
		}
		*buffer = decoded
		return each(rawjson.String(decoded), visit)
	}
	return fmt.Errorf("the stored usage has format %d, which this release does not know; run a newer mcplimit", c[0])
}

func each(records string, visit func(Labels, *Totals)) error {
	r := reader{rest: records}
	var totals Totals
	for r.rest != "" {
		if r.tag() != rowTag {
			return ErrDamaged
		}
		labels := Labels(r.text())
		totals = Totals{Charges: totals.Charges[:0]}
		for r.rest != "" && r.rest[0] != rowTag {
			r.change(&totals)
		}
		if r.damaged {
			return ErrDamaged
		}
		visit(labels, &totals)
	}
	return nil
}

// reader takes fields from records. Once it has found damage, nothing is left to read.
type reader struct {
	rest    string
	damaged bool
}

func (r *reader) fail() { r.rest, r.damaged = "", true }

func (r *reader) tag() byte {
	tag := r.rest[0]
	r.rest = r.rest[1:]
	return tag
}

func (r *reader) unsigned() uint64 {
	n, size := binary.Uvarint(rawjson.Bytes(r.rest))
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// number undoes the zig-zag encoding of binary.AppendVarint.
func (r *reader) number() int64 {
	n := r.unsigned()
	return int64(n>>1) ^ -int64(n&1)
}

func (r *reader) text() string {
	rest := r.rest
	if rest != "" && rest[0] < 0x80 && int(rest[0]) < len(rest) { // Nearly every length is one byte.
		end := 1 + int(rest[0])
		r.rest = rest[end:]
		return rest[1:end]
	}
	length := r.unsigned()
	if length > uint64(len(r.rest)) {
		r.fail()
		return ""
	}
	text := r.rest[:length]
	r.rest = r.rest[length:]
	return text
}

// change adds one record to t.
func (r *reader) change(t *Totals) {
	switch r.tag() {
	case callsTag:
		t.Calls = sum(t.Calls, r.number())
	case refusalsTag:
		t.Refusals = sum(t.Refusals, r.number())
	case failuresTag:
		t.Failures = sum(t.Failures, r.number())
	case bytesTag:
		t.Bytes = sum(t.Bytes, r.number())
	case chargeTag:
		t.Charges = append(t.Charges, Charge{r.text(), r.number()})
	default:
		r.fail()
	}
}
