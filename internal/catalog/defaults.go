package catalog

import (
	"cmp"
	"maps"
	"strings"
	"sync"

	"mcplimit/internal/rawjson"
)

// Defaults remembers the defaults that servers list for bounded arguments. A call
// that leaves such an argument out gets the server's default, which may be out of
// bounds. The zero value is ready, and it is safe for concurrent use.
type Defaults struct {
	mu     sync.RWMutex
	values map[Argument]string
	bytes  int
}

// Argument names one argument of one tool. Path is as rawjson.Path spells it.
type Argument struct{ Endpoint, Tool, Path string }

// maxDefaultBytes bounds a Defaults, because callers choose the paths of an endpoint with a wildcard.
const maxDefaultBytes = 4 << 20

func (a Argument) size(value string) int {
	const overhead = 128
	return overhead + len(a.Endpoint) + len(a.Tool) + len(a.Path) + len(value)
}

// Get returns an argument's default as JSON, or "" if none is known.
func (d *Defaults) Get(a Argument) string {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.values[a]
}

// Set notes an argument's default, or that it has none if value is "".
func (d *Defaults) Set(a Argument, value string) {
	if d.Get(a) == value {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deleteLocked(a)
	if value == "" {
		return
	}
	for other := range d.values {
		if d.bytes+a.size(value) <= maxDefaultBytes {
			break
		}
		d.deleteLocked(other)
	}
	if d.values == nil {
		d.values = map[Argument]string{}
	}
	// The strings are parts of a request and of a list, which must not be kept whole.
	a.Endpoint, a.Tool = strings.Clone(a.Endpoint), strings.Clone(a.Tool)
	d.values[a] = strings.Clone(value)
	d.bytes += a.size(value)
}

func (d *Defaults) deleteLocked(a Argument) {
	if value, ok := d.values[a]; ok {
		d.bytes -= a.size(value)
		delete(d.values, a)
	}
}

// CopyFrom replaces all that d knows by what other knows.
func (d *Defaults) CopyFrom(other *Defaults) {
	other.mu.RLock()
	values, bytes := maps.Clone(other.values), other.bytes
	other.mu.RUnlock()

	d.mu.Lock()
	defer d.mu.Unlock()
	d.values, d.bytes = values, bytes
}

// listedDefault returns the default that an input schema gives the argument at path, or "".
func listedDefault(root string, path rawjson.Path) (value string) {
	editSchema(root, path, func(schema *rawjson.Object) { value = cmp.Or(schema.Get("default"), value) })
	return value
}

// clampDefault brings the argument's listed default within the bound, or removes one that cannot be.
func (b Bound) clampDefault(root string) string {
	if b.Clamp == nil {
		return root
	}
	return editSchema(root, b.Path, func(schema *rawjson.Object) {
		listed := schema.Get("default")
		if listed == "" {
			return
		}
		if clamped := b.Clamp(listed); clamped == "" {
			schema.Delete("default")
		} else {
			schema.Set("default", clamped)
		}
	})
}
