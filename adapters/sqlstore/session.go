package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/oncemill/oncemill/internal/txstore"
)

// session is a transaction on a connection of its own.
//
// database/sql rolls a transaction back when the context it began with ends, and
// gives Commit and Rollback no other. So a session has its own context, which
// follows the caller's only during those three calls.
type session struct {
	conn  *sql.Conn
	tx    *sql.Tx
	ctx   context.Context
	abort context.CancelFunc

	// undo runs, last first, between the end of the transaction and the
	// release of the connection.
	undo []func(context.Context)

	// fragile says that a failed statement may have ended the transaction
	// without a word.
	fragile bool

	// allowCommit, if set, lifts a veto on commits.
	allowCommit func()
}

func newSession(ctx context.Context, db *sql.DB) (*session, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{conn: conn}
	s.ctx, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

func (s *session) begin(ctx context.Context, isolation sql.IsolationLevel) (err error) {
	ctx, cancel := context.WithTimeout(ctx, txstore.Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.abort)()
	s.tx, err = s.conn.BeginTx(s.ctx, &sql.TxOptions{Isolation: isolation})
	return err
}

func (s *session) commit(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.abort)()
	if s.allowCommit != nil {
		s.allowCommit()
	}
	err := s.tx.Commit()
	switch {
	case err == nil && ctx.Err() != nil: // see querier
		return txstore.OutcomeUnknown(ctx.Err())
	case err == nil:
		return confirmed(s.conn)
	case txstore.IsRefusal(err):
		return err
	default:
		return txstore.OutcomeUnknown(err)
	}
}

// close rolls back what was not committed, and reports whether that failed. cause is
// the error that ended the session, if any.
func (s *session) close(ctx context.Context, cause error) (failed bool) {
	ctx, cancel := txstore.Detach(ctx)
	defer cancel()
	defer s.abort()
	defer context.AfterFunc(ctx, s.abort)()

	if s.tx != nil {
		err := s.tx.Rollback()
		failed = err != nil && !errors.Is(err, sql.ErrTxDone)
	}
	for _, undo := range slices.Backward(s.undo) {
		undo(ctx)
	}
	release(s.conn, cause)
	return failed
}
