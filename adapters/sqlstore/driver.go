package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/oncemill/oncemill/internal/txstore"
)

// database is what differs between the dialects.
type database interface {
	capacity() txstore.Capacity

	// read runs fn outside any transaction, perhaps more than once.
	read(ctx context.Context, fn func(txstore.Querier) error) error

	// begin opens a transaction, waiting up to wait for any lock that it needs.
	begin(ctx context.Context, isolation sql.IsolationLevel, wait time.Duration) (*session, error)

	// verify fails unless the session is still in the transaction that claimed
	// the key, and that transaction can commit.
	verify(ctx context.Context, s *session) error

	// countChanges returns a query for a number that grows with each row that its
	// transaction writes.
	countChanges() string
}

// driver implements [txstore.Driver].
type driver struct {
	database  database
	isolation sql.IsolationLevel
}

func (d driver) Capacity() txstore.Capacity { return d.database.capacity() }

func (d driver) Read(ctx context.Context, fn func(txstore.Querier) error) error {
	return d.database.read(ctx, fn)
}

func (d driver) Write(ctx context.Context, fn func(txstore.Querier) error) (err error) {
	s, err := d.database.begin(ctx, sql.LevelReadCommitted, txstore.Timeout)
	if err != nil {
		return err
	}
	defer func() { s.close(ctx, err) }()
	if err := fn(querier{s.tx}); err != nil {
		return err
	}
	return s.commit(ctx)
}

func (d driver) Begin(ctx context.Context, claim *txstore.Claim) (txstore.Attempt, error) {
	s, err := d.database.begin(ctx, d.isolation, claim.Wait)
	if err != nil {
		return nil, err
	}

	bounded, cancel := context.WithTimeout(ctx, claim.Wait+txstore.Timeout)
	defer cancel()
	q := querier{s.tx}
	if err = q.Query(bounded, claim.Insert, claim.Inserted); err == nil && !claim.Answered() {
		err = q.Query(bounded, claim.Lookup(), claim.Found)
	}
	if err == nil && claim.MustCommit() {
		err = s.commit(bounded)
	}
	if err != nil {
		s.close(ctx, err)
		return nil, err
	}
	return &attempt{database: d.database, session: s}, nil
}

// querier implements [txstore.Querier] on a *sql.DB, a *sql.Conn or a *sql.Tx.
//
// It trusts no success that comes after its context has ended. A driver such as
// lib/pq has then sent a cancel, and PostgreSQL answers a commit whose wait for the
// standby was canceled with success.
type querier struct {
	db interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

func (q querier) Exec(ctx context.Context, s txstore.Statement) (int64, error) {
	result, err := q.db.ExecContext(ctx, s.SQL, s.Args...)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (q querier) Query(ctx context.Context, s txstore.Statement, each func(txstore.Row) error) error {
	rows, err := q.db.QueryContext(ctx, s.SQL, s.Args...)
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
