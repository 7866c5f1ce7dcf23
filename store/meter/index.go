package meter

import "hash/maphash"

// seed keeps callers from choosing labels that collide.
var seed = maphash.MakeSeed()

func hashOf(labels Labels) uint64 { return maphash.String(seed, string(labels)) }

// index finds a sheet's rows by their labels. Unlike a map, it can find a likely row without reading any labels.
// It is a hash table with linear probing that is at most half full. The zero value is empty.
type index struct {
	// slots has a power of two for its length.
	slots []slot
	used  int
}

type slot struct {
	hash uint64
	row  *Row
}

// next returns the first slot from a position on that is empty or has the hash, and the position after it.
func (x *index) next(hash, from uint64) (_ *slot, after uint64) {
	mask := uint64(len(x.slots)) - 1
	for at := from; ; at++ {
		if s := &x.slots[at&mask]; s.hash == hash || s.row == nil {
			return s, at + 1
		}
	}
}

// guess returns the first row whose labels have a hash, or nil.
func (x *index) guess(hash uint64) *Row {
	if x.used == 0 {
		return nil
	}
	s, _ := x.next(hash, hash)
	return s.row
}

// find returns the row with some labels, or nil.
func (x *index) find(hash uint64, labels Labels) *Row {
	if x.used == 0 {
		return nil
	}
	s, at := x.next(hash, hash)
	for s.row != nil && s.row.Labels != labels {
		s, at = x.next(hash, at)
	}
	return s.row
}

// add enters a row that find does not find.
func (x *index) add(hash uint64, row *Row) {
	if 2*x.used == len(x.slots) {
		x.grow()
	}
	s, at := x.next(hash, hash)
	for s.row != nil {
		s, at = x.next(hash, at)
	}
	*s = slot{hash, row}
	x.used++
}

func (x *index) grow() {
	old := x.slots
	*x = index{slots: make([]slot, max(2*len(old), 16))}
	for _, s := range old {
		if s.row != nil {
			x.add(s.hash, s.row)
		}
	}
}
