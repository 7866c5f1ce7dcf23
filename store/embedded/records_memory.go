package embedded

import (
	"math"
	"sync"

	"mcplimit/store"
)

// memoryRecords keeps records until the process ends.
type memoryRecords struct {
	mu      sync.Mutex
	records map[store.Key][]byte
	used    int64
}

func (m *memoryRecords) get(key store.Key) (*record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value := m.records[key]; value != nil {
		return decodeRecord(value)
	}
	return nil, nil
}

func (m *memoryRecords) write(changes []change) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range changes {
		m.writeLocked(c)
	}
	return nil
}

func (m *memoryRecords) writeLocked(c change) {
	m.used += int64(len(c.value) - len(m.records[c.key]))
	m.records[c.key] = c.value
	if c.value == nil {
		delete(m.records, c.key)
	}
}

func (m *memoryRecords) size() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	const perRecord = 64 // the map's share
	return m.used + perRecord*int64(len(m.records))
}

func (*memoryRecords) room() (int64, error) { return math.MaxInt64, nil }

func (m *memoryRecords) sweep(now int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, value := range m.records {
		if r, err := decodeRecord(value[:recordHeader]); err == nil && r.expiry <= now {
			m.writeLocked(change{key: key})
		}
	}
	return nil
}

func (m *memoryRecords) close() error { return nil }
