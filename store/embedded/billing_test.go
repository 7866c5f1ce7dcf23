package embedded

import (
	"testing"

	"mcplimit/store/storetest"
)

// onDiskAndInMemory runs a test on an empty store of each sort.
func onDiskAndInMemory(t *testing.T, test func(*testing.T, *Store)) {
	for name, dir := range map[string]string{"disk": t.TempDir(), "memory": ""} {
		t.Run(name, func(t *testing.T) {
			s, err := Open(Options{Dir: dir})
			if err != nil {
				t.Fatal(err)
			}
			test(t, s)
			if err := s.Close(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTheBlockListKeepsItsContract(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, s *Store) { storetest.BlockList(t, s) })
}

func TestTheOutboxKeepsItsContract(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, s *Store) { storetest.Outbox(t, s) })
}
