package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"io"
	"reflect"
	"sync"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

var errEnded = fmt.Errorf("%w: %w", engine.ErrNotYours, sql.ErrTxDone)

// standIn is a database/sql driver whose one transaction is an attempt. A *sql.Rows, a *sql.Stmt and
// a *sql.Tx cannot be wrapped, and tell nobody when they are used or how that ends. Those that are
// made on this driver tell the attempt, which can also cut them off from the real connection.
type standIn struct {
	sqldriver.Conn // database/sql calls none of the methods that are not below
	attempt        *attempt
}

// newStandIn returns a transaction on the driver. dismiss ends it, once its user has let go of any sql.RawBytes.
func newStandIn(a *attempt) (tx *sql.Tx, dismiss func()) {
	db := sql.OpenDB(standIn{attempt: a})
	tx, _ = db.BeginTx(context.Background(), nil) // nothing in it can fail
	return tx, func() {
		_ = tx.Rollback()
		_ = db.Close()
	}
}

func (s standIn) Connect(context.Context) (sqldriver.Conn, error) { return s, nil }
func (standIn) Driver() sqldriver.Driver                          { return nil }
func (s standIn) Begin() (sqldriver.Tx, error)                    { return s, nil }
func (s standIn) Commit() error                                   { return s.attempt.doom(errEnded) }
func (s standIn) Rollback() error                                 { return s.attempt.doom(errEnded) }
func (standIn) Close() error                                      { return nil }

// CheckNamedValue leaves the arguments to the real driver.
func (standIn) CheckNamedValue(*sqldriver.NamedValue) error { return nil }

func plain(values []sqldriver.NamedValue) []any {
	args := make([]any, len(values))
	for i, v := range values {
		if args[i] = v.Value; v.Name != "" {
			args[i] = sql.Named(v.Name, v.Value)
		}
	}
	return args
}

func (s standIn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return s.attempt.exec(ctx, query, plain(args))
}

func (s standIn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	statement := engine.Statement{SQL: query, Args: plain(args)}
	return s.query(ctx, statement, func(ctx context.Context) (*sql.Rows, error) {
		return s.attempt.session.QueryContext(ctx, query, statement.Args...)
	})
}

func (s standIn) query(ctx context.Context, statement engine.Statement, send func(context.Context) (*sql.Rows, error)) (sqldriver.Rows, error) {
	u, err := s.attempt.start(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer u.yield()
	rows, err := send(u.ctx) //nolint:rowserrcheck // standInRows does
	if err != nil {
		return nil, u.end(err)
	}
	r := &standInRows{use: u, rows: rows}
	r.look()
	return r, nil
}

func (s standIn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	stmt, err := s.attempt.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return standInStmt{conn: s, stmt: stmt, query: query}, nil
}

type standInStmt struct {
	sqldriver.Stmt // as in standIn
	conn           standIn
	stmt           *sql.Stmt
	query          string
}

func (standInStmt) NumInput() int { return -1 }

func (s standInStmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	statement := engine.Statement{SQL: s.query, Args: plain(args)}
	return guarded(ctx, s.conn.attempt, statement, func(ctx context.Context) (sql.Result, error) { return s.stmt.ExecContext(ctx, statement.Args...) })
}

func (s standInStmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	statement := engine.Statement{SQL: s.query, Args: plain(args)}
	return s.conn.query(ctx, statement, func(ctx context.Context) (*sql.Rows, error) { return s.stmt.QueryContext(ctx, statement.Args...) })
}

// Close leaves the statement to the end of the transaction if the connection is not the handler's to use.
func (s standInStmt) Close() error {
	u, err := s.conn.attempt.take(context.Background(), session.Plain)
	if err != nil {
		return nil
	}
	defer u.yield()
	defer u.giveBack()
	return s.stmt.Close()
}

// standInRows have the connection until they are closed.
type standInRows struct {
	use  *use
	rows *sql.Rows

	// These are of the current result.
	names []string
	types func() []*sql.ColumnType
	cells []any
	read  bool // to its end, so that rows has gone on to the next
	more  bool // and there was one
}

func (r *standInRows) look() {
	r.names, _ = r.rows.Columns() // Next reports what is wrong
	r.types = sync.OnceValue(func() []*sql.ColumnType {
		types, _ := r.rows.ColumnTypes()
		for len(types) < len(r.names) {
			types = append(types, &sql.ColumnType{})
		}
		return types
	})
	r.cells, r.read = make([]any, len(r.names)), false
	for i := range r.cells {
		r.cells[i] = new(any)
	}
}

func (r *standInRows) Columns() []string { return r.names }

func (r *standInRows) Next(dest []sqldriver.Value) error {
	if !r.read && r.rows.Next() {
		err := r.rows.Scan(r.cells...)
		for i, cell := range r.cells {
			dest[i] = *cell.(*any)
		}
		return err
	}
	return cmp.Or(r.advance(), io.EOF)
}

// advance ends the statement if the current result is its last.
func (r *standInRows) advance() error {
	if !r.read {
		r.read, r.more = true, r.rows.Err() == nil && r.rows.NextResultSet()
	}
	if r.more {
		return nil
	}
	return r.Close()
}

func (r *standInRows) HasNextResultSet() bool { return r.more }

func (r *standInRows) NextResultSet() error {
	if err := r.advance(); err != nil || !r.more {
		return cmp.Or(err, io.EOF)
	}
	r.look()
	return nil
}

func (r *standInRows) Close() error {
	err := r.rows.Close()
	return r.use.end(cmp.Or(r.rows.Err(), err))
}

func (r *standInRows) ColumnTypeDatabaseTypeName(i int) string {
	return r.types()[i].DatabaseTypeName()
}
func (r *standInRows) ColumnTypeLength(i int) (int64, bool)  { return r.types()[i].Length() }
func (r *standInRows) ColumnTypeNullable(i int) (bool, bool) { return r.types()[i].Nullable() }
func (r *standInRows) ColumnTypeScanType(i int) reflect.Type { return r.types()[i].ScanType() }

func (r *standInRows) ColumnTypePrecisionScale(i int) (int64, int64, bool) {
	return r.types()[i].DecimalSize()
}
