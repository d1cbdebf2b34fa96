package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
	"github.com/oncemill/oncemill/internal/inside"
)

// Tx returns the transaction in which the message's key is claimed. It panics
// if ctx is not a handler's. In a handler with steps, the first call opens it and ends the
// steps. If that fails, so does every statement.
func Tx(ctx context.Context) *Transaction {
	tx, ok := TxFromContext(ctx)
	if !ok {
		panic("sqlstore: the context has no transaction: pass msg.Context(), in a handler under dedup.Middleware with this store")
	}
	return tx
}

// TxFromContext is like [Tx], but reports false if ctx is not a handler's. For
// a handler that has returned it still reports true, so that late code fails
// and does not fall back on the *sql.DB.
func TxFromContext(ctx context.Context) (*Transaction, bool) {
	a, ok := inside.Find[*attempt](ctx)
	if !ok {
		if a, ok = ctx.Value(ownKey{}).(*attempt); !ok {
			return nil, false
		}
		inside.Borrow(ctx)
	}
	_ = a.Open(ctx) // each statement gets this error
	return &Transaction{attempt: a}, true
}

type ownKey struct{}

// WithTx is for a handler's unit test. It returns a context in which [Tx] uses tx, which stays the
// caller's to end and has no key in it. Inside a [Store], Tx uses that store's transaction.
func WithTx(ctx context.Context, tx *sql.Tx) context.Context {
	return context.WithValue(ctx, ownKey{}, &attempt{session: &session.Session{Tx: tx, Context: ctx}})
}

// Transaction is a handler's transaction, or a savepoint in it. It is a DBTX
// for sqlc and a ConnPool for GORM.
//
// The transaction is the store's to end, and runs no statement once the handler
// has returned. A statement that fails ends it, on every database: to
// recover from a failure, run the statement in a savepoint from
// [Transaction.Begin], and roll that back.
type Transaction struct {
	attempt   *attempt
	savepoint string
	closed    atomic.Bool
}

// ExecContext is like [sql.Tx.ExecContext].
func (t *Transaction) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if t.closed.Load() {
		return nil, sql.ErrTxDone
	}
	return t.attempt.exec(ctx, query, args)
}

// QueryContext is like [sql.Tx.QueryContext].
func (t *Transaction) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return through(ctx, t, query, func(tx *sql.Tx) (*sql.Rows, error) {
		rows, err := tx.QueryContext(ctx, query, args...)
		if err == nil {
			t.attempt.lend(func() { _ = rows.Close() })
		}
		return rows, err
	})
}

// QueryRowContext is like [sql.Tx.QueryRowContext].
func (t *Transaction) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row, err := through(ctx, t, query, func(tx *sql.Tx) (*sql.Row, error) {
		row := tx.QueryRowContext(ctx, query, args...)
		t.attempt.lend(func() { _ = row.Scan() }) // its only way to close
		return row, row.Err()
	})
	if row == nil {
		return endedTx().QueryRowContext(refuse(ctx, err), query)
	}
	return row
}

// PrepareContext is like [sql.Tx.PrepareContext].
func (t *Transaction) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return through(ctx, t, query, func(tx *sql.Tx) (*sql.Stmt, error) {
		t.attempt.expose()
		return tx.PrepareContext(ctx, query)
	})
}

// through is for a call whose result goes on using the connection.
func through[T any](ctx context.Context, t *Transaction, query string, call func(*sql.Tx) (T, error)) (result T, err error) {
	a := t.attempt
	switch {
	case t.closed.Load():
		return result, sql.ErrTxDone
	case !a.watched:
		defer a.change(func() { a.unread = true })
		return guarded(ctx, a, engine.Statement{SQL: query}, func(context.Context) (T, error) { return call(a.raw()) })
	}
	if err := a.Open(ctx); err != nil {
		return result, err
	}
	if err := ctx.Err(); err != nil { // database/sql would not tell the stand-in
		a.note(session.Plain, err)
		return result, err
	}
	tx, err := a.standIn()
	if err != nil {
		return result, err
	}
	return call(tx)
}

// Begin starts a savepoint, which the result's Commit keeps and its Rollback
// undoes.
func (t *Transaction) Begin(ctx context.Context) (*Transaction, error) {
	a := t.attempt
	name := "oncemill_" + strconv.FormatInt(a.savepoints.Add(1), 10)
	if _, err := t.ExecContext(ctx, "SAVEPOINT "+name); err != nil {
		return nil, err
	}
	return &Transaction{attempt: a, savepoint: name}, nil
}

// Commit releases a savepoint. On the transaction itself it returns an error
// and does nothing.
func (t *Transaction) Commit() error {
	if t.savepoint == "" {
		return engine.ErrNotYours
	}
	ctx, cancel := engine.Detach(t.attempt.session.Context)
	defer cancel()
	_, err := t.ExecContext(ctx, "RELEASE SAVEPOINT "+t.savepoint)
	if err == nil {
		t.closed.Store(true)
	}
	return err
}

// Rollback undoes a savepoint; if it cannot, nothing commits. On the
// transaction itself it returns an error and does nothing.
func (t *Transaction) Rollback() error {
	if t.savepoint == "" {
		return engine.ErrNotYours
	}
	if t.closed.Swap(true) {
		return sql.ErrTxDone
	}
	ctx, cancel := engine.Detach(t.attempt.session.Context)
	defer cancel()
	if err := t.attempt.own(ctx, session.Rewinds, engine.Statement{SQL: "ROLLBACK TO SAVEPOINT " + t.savepoint}); err != nil {
		return t.attempt.doom(fmt.Errorf("sqlstore: rolling back a savepoint: %w", err))
	}
	return nil
}

// Unwrap returns the transaction for libraries that accept nothing but a *sql.Tx. Ending it is outside
// the guarantee, and fails the message.
//
// On MySQL, and with [Config.MaxGroup], the store sees every statement that goes through it. Its Stmt
// method then takes no statement that was prepared on the *sql.DB: use its Prepare.
func (t *Transaction) Unwrap() *sql.Tx {
	a := t.attempt
	if !a.Begun() {
		return endedTx()
	}
	if a.watched {
		tx, _ := a.standIn()
		return cmp.Or(tx, endedTx())
	}
	a.Expose()
	if !a.expose() {
		return endedTx()
	}
	return a.raw()
}

// endedTx stands in for a transaction that is over, or has failed to open.
var endedTx = sync.OnceValue(func() *sql.Tx {
	tx, dismiss := newStandIn(&attempt{})
	dismiss()
	return tx
})

// refusedContext is how a *sql.Row gets an error of this package's choosing:
// database/sql sends nothing on a context that is over, and reports its Err.
type refusedContext struct {
	context.Context
	err error
}

func refuse(ctx context.Context, err error) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return refusedContext{ctx, err}
}

func (c refusedContext) Err() error { return c.err }
