package meter

import "iter"

// foldAt is the least size at which a page's pending entries are added up to save memory.
const foldAt = 4 << 20

// Pending holds entries in memory until a store writes them. The zero value is empty,
// and it is not safe for concurrent use.
type Pending struct{ pages map[Page]*Batch }

// Batch is the pending entries of one page.
type Batch struct {
	Entries Entry
	// Count is how many entries were added.
	Count int
	// folded is the size of the entries when they were last added up.
	folded int
}

// Add copies an entry.
func (p *Pending) Add(page Page, e Entry) {
	b := p.batch(page)
	b.Entries = append(b.Entries, e...)
	b.Count++
}

func (p *Pending) batch(page Page) *Batch {
	b := p.pages[page]
	if b == nil {
		if p.pages == nil {
			p.pages = map[Page]*Batch{}
		}
		b = &Batch{}
		p.pages[page] = b
	}
	return b
}

// Take empties p, and returns what it held.
func (p *Pending) Take() map[Page]*Batch {
	pages := p.pages
	p.pages = nil
	return pages
}

// PutBack returns a batch that could not be written, and keeps it.
func (p *Pending) PutBack(page Page, b *Batch) {
	if newer := p.pages[page]; newer != nil {
		b.Entries = append(b.Entries, newer.Entries...)
		b.Count += newer.Count
	}
	*p.batch(page) = *b
}

// Chunk returns the batch as a chunk that is yet to be merged.
func (b *Batch) Chunk() Chunk { return Plain + Chunk(b.Entries) }

// Fold adds up a batch that has doubled. So while a store cannot be written,
// the memory that usage takes depends on the number of combinations and not on that of the calls.
func (b *Batch) Fold() {
	if len(b.Entries) < max(foldAt, 2*b.folded) {
		return
	}
	if sheet, err := Sum([]Chunk{b.Chunk()}); err == nil {
		b.Entries = sheet.Entry()
	}
	b.folded = len(b.Entries)
}

// Pieces adds the batch up, and returns it as entries of about a size.
func (b *Batch) Pieces(size int) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		sheet, _ := Sum([]Chunk{b.Chunk()}) // This package has written the entries.
		var piece Entry
		for i, row := range sheet.rows {
			piece = piece.Row(row.Labels).Totals(&row.Totals)
			if len(piece) < size && i < len(sheet.rows)-1 {
				continue
			}
			if !yield(piece) {
				return
			}
			piece = nil
		}
	}
}
