package letters

import (
	"context"

	"github.com/oncemill/oncemill/dedup"
)

// BatchFunc is called with the places of the requests whose keys are claimed, in ascending order.
type BatchFunc = func(ctx context.Context, claimed []int) error

// Batcher is a store that can commit many keys with the writes of one function.
type Batcher interface {
	// DoBatch is [dedup.Store.Do] for distinct keys of one consumer and scope, whose result is empty. It
	// calls fn unless no key is new, and returns a record for each request.
	//
	// A lone request waits for a copy as Do does. Several do not wait long: they fail with
	// [dedup.ErrInProgress], or get the zero record for each key that is to be asked for alone.
	DoBatch(ctx context.Context, reqs []dedup.Request, fn BatchFunc) ([]dedup.Record, error)

	// Meter is for the caller to count in, since only that knows which key a failure is of.
	Meter() *Meter
}

// LastingError is the failure of a batch that has left writes which no rollback undoes. No
// message that it ran may run again.
type LastingError struct{ Err error }

func (e LastingError) Error() string { return e.Err.Error() }

func (e LastingError) Unwrap() error { return e.Err }
