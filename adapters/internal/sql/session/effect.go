package session

import (
	"context"
	"database/sql"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/inside"
)

// Effect is what a statement may do to the transaction that it runs in.
type Effect int

// The effects, from the least to the most.
const (
	Plain   Effect = iota // if it succeeds, the transaction goes on
	Muted                 // the server may answer its failure with success
	Rewinds               // it rolls back to a savepoint
	Opaque                // only running it would tell
	Ends                  // it commits, rolls back or leaves the database, and must not be sent
	Hides                 // nothing would show a failure in it, so it must not be sent either
)

// Judge is a [Database] that can tell the effect of a handler's SQL. A transaction that has been
// seen to run only [Plain] statements needs no [Verifier.Verify].
type Judge interface {
	Judge(query string) Effect
}

// Lenient is a [Judge] whose server lets a transaction go on after a failure, and ends it
// without a word. The store has to see the end of each statement in its place.
type Lenient interface {
	Judge

	// Vet fails for a statement that is known to write what no rollback would undo.
	Vet(query string) error

	// Mark comes before a statement that is [Muted] or [Opaque].
	Mark(ctx context.Context, s *Session, effect Effect) error

	// Audit follows a statement that was not [Plain] or that failed, and each rollback, which counts
	// as [Rewinds]. If it fails, the transaction cannot go on. It returns [Session.Spoil] for writes
	// that no rollback will undo.
	Audit(ctx context.Context, s *Session, effect Effect, failure error) error
}

// Spoil records that the transaction has left writes behind, and returns [Session.Lasting].
func (s *Session) Spoil(how string) error {
	s.lasting.CompareAndSwap(nil, new(error(inside.MisstepError(how))))
	return s.Lasting()
}

// Lasting returns a permanent error after [Session.Spoil]. Another run of the handler could double those
// writes, or be taken for a duplicate.
func (s *Session) Lasting() error {
	if err := s.lasting.Load(); err != nil {
		return *err
	}
	return nil
}

// Sharer is a [Judge] with group commit.
type Sharer interface {
	Judge

	// BeginShared is [engine.Sharer.BeginShared].
	BeginShared(ctx context.Context, isolation sql.IsolationLevel, setup []engine.Statement, claim engine.Statement, each func(engine.Row) error) (*Session, error)
}
