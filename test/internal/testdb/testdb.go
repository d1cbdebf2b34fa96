// Package testdb gives a test a database of its own, for any of the SQL stores.
package testdb

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the "mysql" driver
	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/jackc/pgx/v5"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/internal/testkit"
)

// Kind is a store and the database under it.
type Kind string

// The kinds.
const (
	Pgx         Kind = "pgxstore"
	Grouped     Kind = "pgxstore-grouped" // with group commit
	SQLPostgres Kind = "sqlstore-postgres"
	SQLite      Kind = "sqlstore-sqlite"
	MySQL       Kind = "sqlstore-mysql" // or MariaDB, if that is the server
)

// The kinds that a test usually covers. Ungrouped is for what runs no handler in a
// transaction, where group commit changes nothing. MySQL's tables are slow to create, so only
// the tests of what it does in its own way add it, with [AndMySQL].
var (
	All       = []Kind{Pgx, Grouped, SQLPostgres, SQLite}
	Postgres  = []Kind{Pgx, Grouped, SQLPostgres}
	BothPgx   = []Kind{Pgx, Grouped}
	Ungrouped = []Kind{Pgx, SQLPostgres, SQLite}
)

// AndMySQL returns kinds, and MySQL.
func AndMySQL(kinds []Kind) []Kind { return append(slices.Clone(kinds), MySQL) }

// OnPgx reports whether the store is pgxstore.
func (k Kind) OnPgx() bool { return k == Pgx || k == Grouped }

// Dialect returns the kind of database, as sqlstore names it.
func (k Kind) Dialect() sqlstore.Dialect {
	switch {
	case k == SQLite:
		return sqlstore.SQLite
	case strings.HasPrefix(string(k), string(MySQL)):
		return sqlstore.MySQL
	default:
		return sqlstore.Postgres
	}
}

// MaxGroup returns the MaxGroup of a pgxstore of this kind.
func (k Kind) MaxGroup() int {
	if k == Grouped {
		return 64
	}
	return 1
}

// DB is a PostgreSQL schema, a MySQL database or an SQLite file, and the kind of store to open on it.
type DB struct {
	Kind Kind
	testkit.DB
}

// Each runs test in parallel on a migrated database of each kind.
func Each(t *testing.T, kinds []Kind, test func(*testing.T, *DB)) {
	t.Helper()
	each(t, kinds, New, test)
}

// EachEmpty is like [Each], but leaves migrating to the test.
func EachEmpty(t *testing.T, kinds []Kind, test func(*testing.T, *DB)) {
	t.Helper()
	each(t, kinds, Empty, test)
}

func each(t *testing.T, kinds []Kind, open func(testing.TB, Kind) *DB, test func(*testing.T, *DB)) {
	t.Helper()
	t.Parallel()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, open(t, kind))
		})
	}
}

// New returns a migrated database with no rows, which is the test's alone until it ends.
// Migrating costs more than most tests do, so the tables may have served an earlier one.
func New(tb testing.TB, kind Kind) *DB {
	tb.Helper()
	switch kind.Dialect() {
	case sqlstore.SQLite:
		return copiedSQLite(tb)
	case sqlstore.MySQL:
		return reusedMySQL(tb, kind)
	default:
		return reusedPostgres(tb, kind)
	}
}

// Fresh is like [New], but runs the migrations. It is for a test that reads the server's
// statistics of a table.
func Fresh(tb testing.TB, kind Kind) *DB {
	tb.Helper()
	db := Empty(tb, kind)
	db.migrate(tb)
	return db
}

// Empty is like [New], but has none of oncemill's tables.
func Empty(tb testing.TB, kind Kind) *DB {
	tb.Helper()
	switch kind.Dialect() {
	case sqlstore.SQLite:
		return &DB{kind, *testkit.SQLite(tb)}
	case sqlstore.MySQL:
		return EmptyAt(tb, kind, testkit.MySQLURL(tb))
	default:
		return EmptyAt(tb, kind, testkit.PostgresURL(tb))
	}
}

// EmptyAt is [Empty] on the server at serverURL.
func EmptyAt(tb testing.TB, kind Kind, serverURL string) *DB {
	tb.Helper()
	if kind.Dialect() == sqlstore.MySQL {
		return &DB{kind, *testkit.MySQL(tb, serverURL)}
	}
	return &DB{kind, *testkit.Postgres(tb, serverURL)}
}

func (db *DB) migrate(tb testing.TB) {
	tb.Helper()
	require.NoError(tb, db.Open(tb, Options{}).Migrate(tb.Context()))
}

// With returns the same database, with one more parameter in its URL.
func (db *DB) With(tb testing.TB, name, value string) *DB {
	tb.Helper()
	return &DB{db.Kind, *db.DB.With(tb, name, value)}
}

// Run runs a statement in the handler's transaction, whichever store's it is.
func Run(ctx context.Context, query string, args ...any) (err error) {
	if tx, ok := pgxstore.TxFromContext(ctx); ok {
		_, err = tx.Exec(ctx, query, args...)
	} else {
		_, err = sqlstore.Tx(ctx).ExecContext(ctx, query, args...)
	}
	return err
}

// Write adds event to the ledger in the handler's transaction.
func Write(ctx context.Context, event string) error {
	if _, ok := pgxstore.TxFromContext(ctx); ok {
		return Run(ctx, "INSERT INTO ledger (event) VALUES ($1)", event)
	}
	// No placeholder suits every database.
	return Run(ctx, fmt.Sprintf("INSERT INTO ledger (event) VALUES ('%s')", strings.ReplaceAll(event, "'", "''")))
}

// Whole returns the URL of a new PostgreSQL database, and a connection to it, for
// a program that uses the default schema.
func Whole(t *testing.T) (string, *pgx.Conn) {
	t.Helper()
	admin := Empty(t, Pgx)
	name := admin.Schema
	admin.Exec(t, "CREATE DATABASE "+name)
	t.Cleanup(func() { admin.Exec(t, "DROP DATABASE "+name+" WITH (FORCE)") })

	address, err := url.Parse(testkit.PostgresURL(t))
	require.NoError(t, err)
	address.Path = "/" + name
	db, err := pgx.Connect(t.Context(), address.String())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close(context.WithoutCancel(t.Context()))) })
	return address.String(), db
}
