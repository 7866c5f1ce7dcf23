package extproc

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"mcplimit/internal/rawjson"
)

// wire is an encoded protobuf message. Reading it field by field, and only as
// far as needed, costs a fraction of unmarshalling it.
type wire string

// field is the value of one field: a number, or the bytes of a string or message.
type field struct {
	number uint64
	bytes  wire
}

// fields yields each field with its number, and stops at anything malformed.
func (w wire) fields() iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for b := rawjson.Bytes(string(w)); len(b) > 0; {
			number, kind, n := protowire.ConsumeTag(b)
			if n < 0 {
				return
			}
			var f field
			switch b = b[n:]; kind {
			case protowire.BytesType:
				var value []byte
				value, n = protowire.ConsumeBytes(b)
				f.bytes = wire(rawjson.String(value))
			case protowire.VarintType:
				f.number, n = protowire.ConsumeVarint(b)
			case protowire.Fixed64Type:
				f.number, n = protowire.ConsumeFixed64(b)
			default:
				n = protowire.ConsumeFieldValue(number, kind, b)
			}
			if n < 0 || !yield(number, f) {
				return
			}
			b = b[n:]
		}
	}
}

// get returns a field, or the zero field if it is absent.
func (w wire) get(number protowire.Number) field {
	for n, f := range w.fields() {
		if n == number {
			return f
		}
	}
	return field{}
}

// The fields of a map's entries.
const (
	entryKey   = 1
	entryValue = 2
)

// entries yields the keys and values of the map field with this number.
func (w wire) entries(number protowire.Number) iter.Seq2[string, wire] {
	return func(yield func(string, wire) bool) {
		for n, entry := range w.fields() {
			if n == number && !yield(string(entry.bytes.get(entryKey).bytes), entry.bytes.get(entryValue).bytes) {
				return
			}
		}
	}
}

// lookup returns one value of the map field with this number.
func (w wire) lookup(number protowire.Number, key string) wire {
	for k, value := range w.entries(number) {
		if k == key {
			return value
		}
	}
	return ""
}
