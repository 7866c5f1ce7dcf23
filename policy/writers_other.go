//go:build !linux

package policy

// writers knows of no writer on this system. A change still has to stay the same for one poll before it is loaded.
type writers struct{}

func watchWriters() (*writers, error) { return &writers{}, nil }

func (*writers) busy(string) bool { return false }

func (*writers) close() {}
