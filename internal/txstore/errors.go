package txstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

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

// SQLState returns the code of a PostgreSQL error in err, or "". The errors of
// pgx and of lib/pq both have this method.
func SQLState(err error) string {
	var server interface{ SQLState() string }
	if errors.As(err, &server) {
		return server.SQLState()
	}
	return ""
}

// SQLite's primary result codes.
const (
	sqliteBusy     = 5
	sqliteLocked   = 6
	sqliteNoMemory = 7
	sqliteReadOnly = 8
	sqliteIOError  = 10
	sqliteCorrupt  = 11
	sqliteFull     = 13
)

func sqliteCode(err error) int {
	var sqlite interface{ Code() int }
	if errors.As(err, &sqlite) {
		return sqlite.Code() & 0xff
	}
	return 0
}

// IsBusy reports whether SQLite refused because another connection has a lock.
func IsBusy(err error) bool {
	return sqliteCode(err) == sqliteBusy || sqliteCode(err) == sqliteLocked
}

// OutcomeUnknown wraps the error of a commit that may have happened.
func OutcomeUnknown(err error) error {
	return fmt.Errorf("%w: %w", dedup.ErrOutcomeUnknown, err)
}

// IsRefusal reports an error that proves that a COMMIT failed. A server that is
// ending the session, or whose disk fails, may have committed first.
func IsRefusal(err error) bool {
	if code := sqliteCode(err); code != 0 {
		return code != sqliteIOError
	}
	state := SQLState(err)
	return state != "" && !hasClass(state, "08", "25P04", "40003", "53100", "57P", "58", "XX")
}

// isConflict reports a serialization failure, a deadlock or a race with pruning.
func isConflict(err error) bool {
	return hasClass(SQLState(err), "40001", "40P01") || errors.Is(err, errPrunedMeanwhile)
}

// isOutage reports an error that any message would have met: a lost
// connection, a full disk, a shutdown, or a primary that became a replica.
func isOutage(err error) bool {
	switch sqliteCode(err) {
	case sqliteNoMemory, sqliteReadOnly, sqliteIOError, sqliteCorrupt, sqliteFull:
		return true
	default:
		// A malformed statement and one past temp_file_limit are the sender's own.
		state := SQLState(err)
		return hasClass(state, "08", "53", "57P", "58", "25006") && !hasClass(state, "08P01", "53400")
	}
}

// tookTooLong reports that the server ended the session over
// idle_in_transaction_session_timeout or transaction_timeout.
func tookTooLong(err error) bool {
	return hasClass(SQLState(err), "25P03", "25P04")
}

// ranOutOfTime reports that the server stopped a statement, as over statement_timeout
// or transaction_timeout.
func ranOutOfTime(err error) bool {
	return hasClass(SQLState(err), "57014", "25P04")
}

func hasClass(state string, classes ...string) bool {
	for _, class := range classes {
		if strings.HasPrefix(state, class) {
			return true
		}
	}
	return false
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
	const lockNotAvailable = "55P03"
	switch {
	case errors.Is(err, dedup.ErrInProgress):
		return outcome{err: err}
	case SQLState(err) == lockNotAvailable:
		return outcome{err: dedup.ErrInProgress}
	case isConflict(err):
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
func attemptFailed(ctx context.Context, err error, ending Ending) outcome {
	// Drivers close a connection to interrupt a statement, and servers to be rid
	// of a slow handler. Neither is an outage.
	interrupted := ctx.Err() != nil || isInterruption(err) || isInterruption(ending.Failure)

	// Bad news of a connection that comes over a live one is about another, such as
	// that of a foreign table.
	hearsay := !ending.Disconnected && hasClass(SQLState(ending.Failure), "08", "53300", "57P")

	switch {
	case errors.Is(err, dedup.ErrOutcomeUnknown):
		return outcome{err: err}
	case isConflict(ending.Failure), isConflict(err) && !errors.Is(err, dedup.ErrUnavailable):
		return outcome{err: err, conflict: true}
	case isOutage(ending.Failure) && !hearsay, ending.Disconnected && !interrupted:
		return outcome{err: fmt.Errorf("%w: %w", dedup.ErrUnavailable, err)}
	default:
		return outcome{err: err}
	}
}

func isInterruption(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || tookTooLong(err)
}

// isPassing reports a failed statement that another attempt may not meet.
func isPassing(ending Ending) bool {
	return ending.Failure != nil && (ending.Disconnected || IsContention(ending.Failure) || isOutage(ending.Failure))
}
