package embedded

import (
	"encoding/binary"
	"errors"
	"sync"
)

// billing is the part of a Store that keeps blocks, events and usage.
type billing struct {
	shelf shelf
	// blocksMu makes a change of the blocks one step.
	blocksMu sync.Mutex
	outbox   outbox
}

// open replaces the shelf in memory with the file at path, which inspect has accepted.
func (b *billing) open(path string) error {
	file, err := openShelf(path)
	if err != nil {
		return err
	}
	if err := b.outbox.load(file); err != nil {
		return errors.Join(explain(path, err), file.close())
	}
	b.shelf = file
	return nil
}

// numberSize is the length of a number in a key or a value. Numbers are big-endian, so keys sort by them.
const numberSize = 8

func encodeNumber(n int64) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(n))) //nolint:gosec // decodeNumber reverses this
}

// decodeNumber returns the number with which stored bytes begin, or 0 if they are too few.
func decodeNumber(stored []byte) int64 {
	if len(stored) < numberSize {
		return 0
	}
	return int64(binary.BigEndian.Uint64(stored)) //nolint:gosec // written from an int64
}
