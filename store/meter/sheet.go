package meter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"mcplimit/internal/rawjson"
)

// Row is a combination with its totals.
type Row struct {
	Labels Labels
	Totals
}

// batchSize is how many entries a sheet looks up together.
const batchSize = 64

// Sheet adds entries up. The zero value is empty.
//
// A large sheet does not fit the processor's caches, so adding an entry is mostly waiting for memory. The sheet
// therefore takes a batch of entries through each step of the lookup together, which lets those waits overlap.
type Sheet struct {
	// Per, unless it is nil, names the only identities that tell rows apart. Empty values are then left out too.
	Per []string

	rows  []*Row
	index index

	// batch has the entries that are yet to be added. It points into the three buffers, and is empty between chunks.
	batch           []lookup
	records, labels []byte
	charges         []Charge
}

// lookup is an entry on its way to its row.
type lookup struct {
	Row
	hash uint64
	to   *Row
}

// Add adds the entries of some chunks, and keeps none of the chunks' memory in its rows.
func (s *Sheet) Add(chunks ...Chunk) error {
	for _, chunk := range chunks {
		err := chunk.each(&s.records, s.take)
		s.addBatch()
		if err != nil {
			return err
		}
	}
	return nil
}

// take puts an entry in the batch.
func (s *Sheet) take(labels Labels, t *Totals) {
	if s.Per != nil {
		labels = s.narrow(labels)
	}
	first := len(s.charges)
	s.charges = append(s.charges, t.Charges...)
	totals := Totals{t.Calls, t.Refusals, t.Failures, t.Bytes, s.charges[first:]}
	s.batch = append(s.batch, lookup{Row: Row{labels, totals}, hash: hashOf(labels)})
	if len(s.batch) == batchSize {
		s.addBatch()
	}
}

// narrow returns the labels that Per names and that have a value.
func (s *Sheet) narrow(labels Labels) Labels {
	first := len(s.labels)
	for name, value := range labels.All() {
		if value != "" && slices.Contains(s.Per, name) {
			s.labels = AppendLabel(s.labels, name, value)
		}
	}
	return Labels(rawjson.String(s.labels[first:]))
}

func (s *Sheet) addBatch() {
	batch := s.batch
	for i := range batch {
		batch[i].to = s.index.guess(batch[i].hash)
	}
	for i := range batch {
		if e := &batch[i]; e.to != nil && e.to.Labels != e.Labels {
			e.to = nil
		}
	}
	for i := range batch {
		e := &batch[i]
		if e.to == nil {
			e.to = s.rowOf(e.hash, e.Labels)
		}
		e.to.Add(&e.Totals)
	}
	s.batch, s.labels, s.charges = s.batch[:0], s.labels[:0], s.charges[:0]
}

// rowOf returns a combination's row, which it makes if there is none.
func (s *Sheet) rowOf(hash uint64, labels Labels) *Row {
	if row := s.index.find(hash, labels); row != nil {
		return row
	}
	// The first charges lie beside their row, and so come into the cache with it.
	made := &struct {
		Row
		room [2]Charge
	}{}
	made.Labels, made.Charges = Labels(strings.Clone(string(labels))), made.room[:0]
	s.index.add(hash, &made.Row)
	s.rows = append(s.rows, &made.Row)
	return &made.Row
}

// Rows returns the rows in the order in which they first came. The slice is shared: do not modify it.
func (s *Sheet) Rows() []*Row { return s.rows }

// Sorted returns the rows in the order of their labels.
func (s *Sheet) Sorted() []*Row {
	return slices.SortedFunc(slices.Values(s.rows), func(a, b *Row) int { return cmp.Compare(a.Labels, b.Labels) })
}

// Sum returns the sheet of some chunks.
func Sum(chunks []Chunk) (*Sheet, error) {
	sheet := &Sheet{}
	if err := sheet.Add(chunks...); err != nil {
		return nil, err
	}
	return sheet, nil
}

// Entry returns one entry for each row.
func (s *Sheet) Entry() (e Entry) {
	for _, row := range s.Sorted() {
		e = e.Row(row.Labels).Totals(&row.Totals)
	}
	return e
}

// Merge returns one small chunk that has the totals of many.
func Merge(chunks ...Chunk) (Chunk, error) {
	sheet, err := Sum(chunks)
	if err != nil {
		return "", err
	}
	return compressed + Chunk(s2.Encode(nil, sheet.Entry())), nil
}
