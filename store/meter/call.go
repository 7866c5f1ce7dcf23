package meter

import (
	"encoding/binary"
	"iter"
	"time"
)

// Hour counts hours from the start of 1970, in UTC.
type Hour int64

const (
	// lateBooking is how long after its end an hour still takes the settlements of its calls.
	lateBooking = 5 * time.Minute
	// closing is how long after its end an hour's totals are final. It leaves room for clocks that differ.
	closing = 2 * lateBooking
)

// HourOf returns the hour that holds a time.
func HourOf(t time.Time) Hour { return Hour(t.Truncate(time.Hour).Unix() / 3600) }

// Start returns when the hour begins.
func (h Hour) Start() time.Time { return time.Unix(int64(h)*3600, 0).UTC() }

// Closed reports whether the hour's totals no longer change.
func (h Hour) Closed(now time.Time) bool { return now.Sub((h + 1).Start()) >= closing }

// Call says where one call's usage is counted.
type Call struct {
	Policy string
	// Keep is how long an hour's totals are kept after its end.
	Keep   time.Duration
	Labels Labels
	// Hour is that of the admission.
	Hour Hour
	// ChargesOnly keeps an admission from being counted as a call.
	ChargesOnly bool
}

// Page is where the entries of one hour go.
type Page struct {
	Policy string
	// Shard is that of the calls' admissions.
	Shard [16]byte
	Hour  Hour
	Keep  time.Duration
}

// PageAt returns the page for what happens to the call at a time. That is the page of its admission for as long
// as possible, so that a refund meets its charge. Later it is the present one, so that a closed hour stays as it is.
func (c *Call) PageAt(now time.Time, shard [16]byte) Page {
	return Page{c.Policy, shard, c.Hour, c.Keep}.At(now)
}

// At returns the page that takes p's entries at a time: p itself, or that of the present hour once p's is about to close.
func (p Page) At(now time.Time) Page {
	if now.Unix() >= int64(p.Hour+1)*3600+int64(lateBooking/time.Second) {
		p.Hour = HourOf(now)
	}
	return p
}

// Expiry returns when the page is to be deleted.
func (p Page) Expiry() time.Time { return (p.Hour + 1).Start().Add(p.Keep) }

// Labels is a combination of identities' names and values, in its stored form.
type Labels string

// AppendLabel adds one identity to the bytes of Labels.
func AppendLabel(labels []byte, name, value string) []byte {
	return appendText(appendText(labels, name), value)
}

func appendText(out []byte, text string) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// All returns the names with their values.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		r := reader{rest: string(l)}
		for r.rest != "" {
			name, value := r.text(), r.text()
			if r.damaged || !yield(name, value) {
				return
			}
		}
	}
}

// Get returns the value for a name, or "".
func (l Labels) Get(wanted string) string {
	for name, value := range l.All() {
		if name == wanted {
			return value
		}
	}
	return ""
}
