package valkey

import (
	"errors"
	"time"

	"mcplimit/store"
)

// Adjust implements store.Store.
func (*Store) Adjust(time.Time, *store.Adjustment) error { return errors.ErrUnsupported }

// HasGrants implements store.Store.
func (*Store) HasGrants(time.Time, string) (bool, error) { return false, errors.ErrUnsupported }
