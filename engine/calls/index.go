package calls

import "mcplimit/store"

// index finds the calls that share a key. Adding and removing take constant time and
// allocate nothing, because each call brings its own entry. Registry.mu guards it.
type index map[store.Digest]*entry

// entry is a call's place in an index.
type entry struct {
	call         *Call // nil unless the entry is in the index
	key          store.Digest
	newer, older *entry
}

// put makes c the newest call under a key.
func (x index) put(e *entry, key store.Digest, c *Call) {
	x.remove(e)
	*e = entry{call: c, key: key, older: x[key]}
	if e.older != nil {
		e.older.newer = e
	}
	x[key] = e
}

func (x index) remove(e *entry) {
	if e.call == nil {
		return
	}
	if e.older != nil {
		e.older.newer = e.newer
	}
	switch {
	case e.newer != nil:
		e.newer.older = e.older
	case e.older != nil:
		x[e.key] = e.older
	default:
		delete(x, e.key)
	}
	*e = entry{}
}

// appendCalls appends the calls under a key, the newest first.
func (x index) appendCalls(calls []*Call, key store.Digest) []*Call {
	for e := x[key]; e != nil; e = e.older {
		calls = append(calls, e.call)
	}
	return calls
}
