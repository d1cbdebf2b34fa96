package pgxstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/inside"
)

// Tx returns the transaction in which the message's key is claimed. It panics
// if ctx is not a handler's. In a handler with steps, the first call opens it and ends the
// steps. If that fails, so does every statement.
//
// The transaction is the store's to end: Commit and Rollback return an error
// and do nothing, and Begin gives a savepoint. Like any pgx transaction it runs
// one statement at a time, and once the handler has returned it runs none. Its
// Conn is outside the guarantee.
func Tx(ctx context.Context) pgx.Tx {
	tx, ok := TxFromContext(ctx)
	if !ok {
		panic("pgxstore: the context has no transaction: pass msg.Context(), in a handler under dedup.Middleware with this store")
	}
	return tx
}

// TxFromContext is like [Tx], but reports false if ctx is not a handler's. For
// a handler that has returned it still reports true, so that late code fails
// and does not fall back on the pool.
func TxFromContext(ctx context.Context) (pgx.Tx, bool) {
	a, ok := inside.Find[*attempt](ctx)
	if !ok {
		own, ok := ctx.Value(ownKey{}).(pgx.Tx)
		if ok {
			inside.Borrow(ctx)
		}
		return own, ok
	}
	_ = a.Open(ctx) // each statement gets this error
	return &tx{attempt: a}, true
}

type ownKey struct{}

// WithTx is for a handler's unit test. It returns a context in which [Tx] and [Queue] use tx, which stays
// the caller's to end and has no key in it. Inside a [Store], they use that store's transaction.
func WithTx(ctx context.Context, tx pgx.Tx) context.Context {
	return context.WithValue(ctx, ownKey{}, tx)
}

// Queue adds a statement to the handler's transaction without waiting for it.
// It is sent before the next direct statement, or else with the commit, so its
// arguments must not change until then. If it fails, the message fails.
//
// Queue panics if ctx is not a handler's, and inside a lease's function. Once
// the handler has returned, it logs an error and drops the statement.
func Queue(ctx context.Context, sql string, args ...any) {
	a, ok := inside.Find[*attempt](ctx)
	if !ok {
		if _, err := Tx(ctx).Exec(ctx, sql, args...); err != nil {
			inside.Borrow(ctx)(err)
		}
		return
	}
	switch err := engine.Exec(ctx, a, engine.Statement{SQL: sql, Args: args}); {
	case errors.Is(err, inside.ErrNested):
		panic(err) // nothing else is sure to keep the lease from its result
	case a.Left(): // its group has gone on without it, and it will run again
	case errors.Is(err, errReturned), errors.Is(err, engine.ErrTooLate):
		a.driver.config.Logger.ErrorContext(ctx, "oncemill: a statement was queued too late and will never run", "error", err)
	}
}

// tx is the [pgx.Tx] that handlers see: the transaction itself, or a savepoint.
type tx struct {
	attempt   *attempt
	savepoint string
	closed    atomic.Bool
}

func (t *tx) borrow(ctx context.Context, sql string) error {
	if t.closed.Load() {
		return pgx.ErrTxClosed
	}
	if err := t.attempt.Admit(ctx, sql); err != nil {
		return err
	}
	return t.attempt.borrow(ctx)
}

// borrowing runs a statement that is done with the connection when it returns.
func borrowing[T any](ctx context.Context, t *tx, sql string, statement func(pgx.Tx) (T, error)) (result T, err error) {
	if err := t.borrow(ctx, sql); err != nil {
		return result, err
	}
	result, err = statement(t.attempt.raw)
	t.attempt.giveBack(err)
	return result, err
}

func (t *tx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return borrowing(ctx, t, sql, func(raw pgx.Tx) (pgconn.CommandTag, error) { return raw.Exec(ctx, sql, args...) })
}

func (t *tx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	return borrowing(ctx, t, sql, func(raw pgx.Tx) (*pgconn.StatementDescription, error) { return raw.Prepare(ctx, name, sql) })
}

func (t *tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	return borrowing(ctx, t, "", func(raw pgx.Tx) (int64, error) { return raw.CopyFrom(ctx, table, columns, source) })
}

func (t *tx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.borrow(ctx, sql); err != nil {
		return failed(err).Query()
	}
	raw, err := t.attempt.raw.Query(ctx, sql, args...)
	r := &rows{Rows: raw, loan: loan{attempt: t.attempt}}
	if err != nil {
		r.Close()
	}
	return r, err
}

func (t *tx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := t.borrow(ctx, sql); err != nil {
		return failed(err).QueryRow()
	}
	return &row{Row: t.attempt.raw.QueryRow(ctx, sql, args...), loan: loan{attempt: t.attempt}}
}

func (t *tx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	var script strings.Builder
	for _, query := range batch.QueuedQueries {
		if err := t.attempt.Share(query.SQL); err != nil { // it may be a name, or end in a comment
			return pgx.FailedBatchResults(batch, err)
		}
		script.WriteString(query.SQL + ";")
	}
	if err := t.borrow(ctx, script.String()); err != nil {
		return pgx.FailedBatchResults(batch, err)
	}
	return &batchResults{BatchResults: t.attempt.raw.SendBatch(ctx, batch), loan: loan{attempt: t.attempt}}
}

// LargeObjects cannot be wrapped, so its calls do not send what is queued.
func (t *tx) LargeObjects() pgx.LargeObjects {
	a := t.attempt
	a.Expose()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned || !a.Begun() {
		begin := &pgx.Batch{}
		begin.BeginTx(pgx.TxOptions{})
		return pgx.FailedBatchResults(begin, errReturned).Tx().LargeObjects()
	}
	a.rawShared, a.trouble.Exposed = true, true
	return a.raw.LargeObjects()
}

// Conn returns nil once the handler has returned, and if the transaction has failed to open.
func (t *tx) Conn() *pgx.Conn {
	a := t.attempt
	a.Expose()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned || !a.Begun() {
		return nil
	}
	a.trouble.Exposed = true
	return a.raw.Conn()
}

func (t *tx) Begin(ctx context.Context) (pgx.Tx, error) {
	a := t.attempt
	a.mu.Lock()
	a.savepoints++
	name := "oncemill_" + strconv.Itoa(a.savepoints)
	a.mu.Unlock()

	if _, err := t.Exec(ctx, "savepoint "+name); err != nil {
		return nil, err
	}
	return &tx{attempt: a, savepoint: name}, nil
}

func (t *tx) Commit(ctx context.Context) error {
	if t.savepoint == "" {
		return engine.ErrNotYours
	}
	_, err := t.Exec(ctx, "release savepoint "+t.savepoint)
	if err == nil {
		t.closed.Store(true)
	}
	return err
}

// Rollback is usually deferred and its error ignored. So it does not depend on
// ctx, and if it fails all the same, nothing commits.
func (t *tx) Rollback(ctx context.Context) error {
	if t.savepoint == "" {
		return engine.ErrNotYours
	}
	if t.closed.Swap(true) {
		return pgx.ErrTxClosed
	}

	a := t.attempt
	a.mu.Lock()
	a.queue = nil // Begin sent all that came before the savepoint
	a.mu.Unlock()

	ctx, cancel := engine.Detach(ctx)
	defer cancel()
	if _, err := (&tx{attempt: a}).Exec(ctx, "rollback to savepoint "+t.savepoint); err != nil {
		return a.doom(fmt.Errorf("pgxstore: rolling back a savepoint: %w", err))
	}
	return nil
}

func failed(err error) pgx.BatchResults {
	return pgx.FailedBatchResults(&pgx.Batch{}, err)
}

// loan is the hold that open results have on an attempt's connection.
type loan struct {
	attempt *attempt
	over    bool
}

func (l *loan) end(err error) {
	if !l.over {
		l.over = true
		l.attempt.giveBack(err)
	}
}

type rows struct {
	pgx.Rows
	loan loan
}

func (r *rows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *rows) Scan(dest ...any) error {
	err := r.Rows.Scan(dest...)
	if r.Err() != nil {
		r.Close()
	}
	return err
}

func (r *rows) Close() {
	r.Rows.Close()
	r.loan.end(r.Err())
}

type row struct {
	pgx.Row
	loan loan
}

func (r *row) Scan(dest ...any) error {
	err := r.Row.Scan(dest...)
	r.loan.end(err)
	return err
}

type batchResults struct {
	pgx.BatchResults
	loan loan
}

func (b *batchResults) Close() error {
	err := b.BatchResults.Close()
	b.loan.end(err)
	return err
}
