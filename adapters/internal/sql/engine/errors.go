package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncemill/oncemill/dedup"
)

var (
	// ErrNotYours answers a handler that tries to end its transaction.
	ErrNotYours = errors.New("oncemill: the handler cannot end its transaction: return nil to commit, or an error to roll back")

	// ErrSwallowed wraps the failure of a statement that the handler went on from.
	ErrSwallowed = errors.New("an earlier statement failed, which ends the transaction")

	errNested = errors.New("oncemill: the store was called from inside its own transaction, " +
		"where the two would commit apart and could deadlock: is the middleware added twice?")
)

// OutcomeUnknown wraps the error of a commit that may have happened.
func OutcomeUnknown(err error) error {
	return fmt.Errorf("%w: %w", dedup.ErrOutcomeUnknown, err)
}

func (s *Store) fault(err error) Fault {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errPrunedMeanwhile), errors.Is(err, ErrCannotChain):
		return Conflict | Contention
	default:
		return s.dialect.Classify(err)
	}
}

// unavailable wraps the failure of one of the store's own statements.
func unavailable(ctx context.Context, doing string, err error) error {
	switch {
	case err == nil || errors.Is(err, dedup.ErrUnavailable):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("oncemill: %s: %w", doing, ctx.Err())
	default:
		return fmt.Errorf("%w: %s: %w", dedup.ErrUnavailable, doing, err)
	}
}

func (s *Store) claimFailed(ctx context.Context, err error) outcome {
	switch {
	case errors.Is(err, dedup.ErrInProgress):
		return outcome{err: err}
	case s.fault(err).Is(Locked):
		return outcome{err: dedup.ErrInProgress}
	case s.fault(err).Is(Conflict):
		return outcome{err: err, conflict: true}
	case ctx.Err() == nil:
		// The schema may have been dropped or migrated beyond this code, which
		// the next call's check explains better than this error does.
		s.recheck()
	}
	return outcome{err: unavailable(ctx, "claiming the key", err)}
}

// attemptFailed finds an outage only in what the driver saw of its own connection.
// err may be the handler's, and speak of any other.
func (s *Store) attemptFailed(ctx context.Context, err error, ending Ending) outcome {
	// Drivers close a connection to interrupt a statement, and servers to be rid
	// of a slow handler. Neither is an outage.
	interrupted := ctx.Err() != nil || s.isInterruption(err) || s.isInterruption(ending.Failure)

	// Bad news of a connection that comes over a live one is about another, such as
	// that of a foreign table.
	hearsay := !ending.Disconnected && s.fault(ending.Failure).Is(Unreached)

	switch {
	case errors.Is(err, dedup.ErrOutcomeUnknown):
		return outcome{err: err}
	case s.fault(ending.Failure).Is(Conflict), s.fault(err).Is(Conflict) && !errors.Is(err, dedup.ErrUnavailable):
		return outcome{err: err, conflict: true}
	case s.fault(ending.Failure).Is(Outage) && !hearsay, ending.Disconnected && !interrupted:
		return outcome{err: fmt.Errorf("%w: %w", dedup.ErrUnavailable, err)}
	default:
		return outcome{err: err}
	}
}

func (s *Store) isInterruption(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errTooLarge) || s.fault(err).Is(Expelled)
}

// isPassing reports a failed statement that another attempt may not meet.
func (s *Store) isPassing(ending Ending) bool {
	return ending.Failure != nil && (ending.Disconnected || s.fault(ending.Failure).Is(Contention|Outage))
}
