// Package session is what sqlstore and the dialects share: transactions through database/sql.
package session

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// ErrEnded is the error of [Verifier.Verify].
var ErrEnded = errors.New("sqlstore: the transaction ended before its commit")

// Dialect is one that sqlstore can use.
type Dialect interface {
	engine.Dialect

	// Open makes no call to the database.
	Open(*sql.DB, engine.Options) Database
}

// Database is one store's use of a *sql.DB. It is a [Verifier] or else [Lenient], and may also be
// a [Blocker], a [Chainer], an [Inserter], a [Judge], a [Pipeliner] and a [Sharer].
type Database interface {
	// These are those of [engine.Driver], but fn may run more than once.
	Capacity() engine.Capacity
	Read(ctx context.Context, fn func(engine.Querier) error) error

	// Begin opens a transaction, waiting up to wait for any lock that it needs.
	Begin(ctx context.Context, isolation sql.IsolationLevel, wait time.Duration) (*Session, error)

	// Committed takes the error of a COMMIT on conn, and returns the one that counts.
	Committed(conn *sql.Conn, err error) error

	// Release gives conn back to its pool, or closes it if cause has spoiled it.
	Release(conn *sql.Conn, cause error)
}

// Verifier is a [Database] that can find out afterwards what a handler has done with the real transaction.
type Verifier interface {
	// Verify fails unless the session is still in the transaction that claimed
	// the key, and that transaction can commit.
	Verify(ctx context.Context, s *Session) error

	// CountChanges returns a query for a number that grows with each row that its
	// transaction writes.
	CountChanges() string
}

// Own stands in place of an isolation level, and asks for a transaction for [engine.Driver.Write].
const Own = sql.LevelDefault

// Inserter is a [Database] that runs [engine.Claim.Insert] itself, since that returns no row.
type Inserter interface {
	Insert(ctx context.Context, s *Session, claim *engine.Claim) error
}

// Blocker is [engine.Blocker] for a [Database].
type Blocker interface {
	Blocked(ctx context.Context, by *Session) error
}

// Tx is a *sql.Tx, unless its database is [Lenient].
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	Commit() error
	Rollback() error
}

// Session is a transaction on a connection of its own.
//
// database/sql rolls a transaction back when the context it began with ends, and
// gives Commit and Rollback no other. So a session has its own context, which
// follows the caller's only during those three calls.
type Session struct {
	Database Database
	Conn     *sql.Conn
	Tx       Tx
	Context  context.Context
	abort    context.CancelFunc

	// Claim is what the transaction began with, unless it is shared or the store's own.
	Claim *engine.Claim

	// Undo runs, last first, between the end of the transaction and the
	// release of the connection.
	Undo []func(context.Context)

	// Fragile says that a failed statement may have ended the transaction
	// without a word.
	Fragile bool

	// AllowCommit, if set, lifts a veto on commits.
	AllowCommit func()

	// Prepared, if set, keeps statements until the session is closed, for a driver
	// that would prepare each of them every time.
	Prepared map[string]*sql.Stmt

	opened    time.Time // when the connection left the pool
	commits   int       // on it since then
	preparing sync.Mutex
	ended     bool // by SQL, of which Tx knows nothing
	lasting   atomic.Pointer[error]
}

// New takes a connection from db, which is that of database.
func New(ctx context.Context, db *sql.DB, database Database) (*Session, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &Session{Database: database, Conn: conn, opened: time.Now()}
	s.Context, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

// Begin opens the transaction.
func (s *Session) Begin(ctx context.Context, isolation sql.IsolationLevel) error {
	ctx, cancel := context.WithTimeout(ctx, engine.Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.abort)()
	tx, err := s.Conn.BeginTx(s.Context, &sql.TxOptions{Isolation: isolation})
	if err == nil {
		s.Tx = tx
	}
	return err
}

// Commit is [engine.Attempt.Commit] without the checks.
func (s *Session) Commit(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.abort)()
	if s.AllowCommit != nil {
		s.AllowCommit()
	}
	return s.committed(ctx, s.Tx.Commit())
}

func (s *Session) committed(ctx context.Context, err error) error {
	if err == nil && ctx.Err() != nil { // see Querier
		return engine.OutcomeUnknown(ctx.Err())
	}
	return s.Database.Committed(s.Conn, err)
}

// Rollback returns [sql.ErrTxDone] if there is nothing to roll back.
func (s *Session) Rollback(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.abort)()
	err := s.Tx.Rollback()
	if err != nil && !errors.Is(err, sql.ErrTxDone) {
		s.abort() // which tells Undo that the transaction may still be open
	}
	if s.ended {
		return sql.ErrTxDone
	}
	return err
}

// Close rolls back what was not committed. cause is the error that ended the session, if any.
func (s *Session) Close(ctx context.Context, cause error) {
	ctx, cancel := engine.Detach(ctx)
	defer cancel()
	defer s.abort()

	if s.Tx != nil {
		_ = s.Rollback(ctx) // a connection that fails this is not used again
	}
	for _, undo := range slices.Backward(s.Undo) {
		undo(ctx)
	}
	s.Database.Release(s.Conn, cause)
}

// Abandon is [Session.Close] for a connection that is busy with a statement. It does not wait
// for that to end, which its driver may never let it do.
func (s *Session) Abandon(cause error) {
	s.abort()
	go s.Close(s.Context, cause)
}

// Querier implements [engine.Querier] on a *sql.DB, a *sql.Conn or a *sql.Tx.
//
// It trusts no success that comes after its context has ended. A driver such as
// lib/pq has then sent a cancel, and PostgreSQL answers a commit whose wait for the
// standby was canceled with success.
type Querier struct {
	DB interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

// Exec implements [engine.Querier].
func (q Querier) Exec(ctx context.Context, s engine.Statement) (int64, error) {
	result, err := q.DB.ExecContext(ctx, s.SQL, s.Args...)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Query implements [engine.Querier].
func (q Querier) Query(ctx context.Context, s engine.Statement, each func(engine.Row) error) error {
	rows, err := q.DB.QueryContext(ctx, s.SQL, s.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return cmp.Or(rows.Err(), ctx.Err())
}
