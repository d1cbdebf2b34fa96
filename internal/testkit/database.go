package testkit

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// DB is a test's own place in a database, with a table ledger (event text) that has
// no constraint to hide a double.
type DB struct {
	URL    string
	Schema string // for oncemill's tables, which do not exist yet

	// SQL is the test's own pool, apart from any store's.
	SQL *sql.DB `json:"-"`
}

const createLedger = "CREATE TABLE ledger (event text NOT NULL)"

// Postgres returns a schema of the server at serverURL, which is dropped when the
// test ends. The test must import the "pgx" driver.
func Postgres(tb testing.TB, serverURL string) *DB {
	tb.Helper()
	return PostgresSchema(tb, serverURL, NewSchema())
}

// PostgresSchema is [Postgres] with a name from [NewSchema]. The schema may exist.
func PostgresSchema(tb testing.TB, serverURL, schema string) *DB {
	tb.Helper()
	db := &DB{URL: serverURL, Schema: schema}
	app := db.Schema + "_app" // the ledger is apart, so that migrations have to create their schema
	db = db.With(tb, "search_path", app).With(tb, "application_name", db.Schema)
	db.SQL = db.Connect(tb)
	tb.Cleanup(func() { db.Exec(tb, "DROP SCHEMA IF EXISTS "+db.Schema+", "+app+" CASCADE") })
	db.Exec(tb, "CREATE SCHEMA "+app+"; "+createLedger)
	return db
}

// SQLite returns a new file. The test must import the "sqlite" driver.
func SQLite(tb testing.TB) *DB {
	tb.Helper()
	db := SQLiteCopy(tb, nil, NewSchema())
	db.Exec(tb, createLedger)
	return db
}

// SQLiteCopy returns a new file with the content of another, whose Schema is schema.
func SQLiteCopy(tb testing.TB, content []byte, schema string) *DB {
	tb.Helper()
	file := filepath.Join(tb.TempDir(), "test.db")
	require.NoError(tb, os.WriteFile(file, content, 0o600))
	db := &DB{URL: "file:" + file + "?_pragma=busy_timeout(20000)&_pragma=journal_mode(WAL)", Schema: schema}
	db.SQL = db.Connect(tb)
	return db
}

// NewSchema returns a name that no other test has.
func NewSchema() string { return "test_" + strings.ToLower(rand.Text()) }

func (db *DB) isFile() bool { return strings.HasPrefix(db.URL, "file:") }

// With returns the same database, with one more parameter in its URL.
func (db *DB) With(tb testing.TB, name, value string) *DB {
	tb.Helper()
	return db.edit(tb, func(u *url.URL) {
		query := u.Query()
		query.Add(name, value)
		u.RawQuery = query.Encode()
	})
}

// Proxied returns the same database, on a server, behind a proxy that can fail.
func (db *DB) Proxied(tb testing.TB) (*DB, *Proxy) {
	tb.Helper()
	var proxy *Proxy
	return db.edit(tb, func(u *url.URL) {
		if db.IsMySQL() {
			proxy = startProxy(tb, u.Host, mySQLProtocol)
			u.Host = proxy.Addr()
			return
		}
		proxy = StartProxy(tb, u.Hostname()+":"+cmp.Or(u.Port(), "5432"))
		query := u.Query()
		query.Set("sslmode", "disable") // the proxy reads the traffic
		u.Host, u.RawQuery = proxy.Addr(), query.Encode()
	}), proxy
}

func (db *DB) edit(tb testing.TB, change func(*url.URL)) *DB {
	tb.Helper()
	u, err := url.Parse(db.URL)
	require.NoError(tb, err)
	change(u)
	edited := *db
	edited.URL = u.String()
	return &edited
}

// Source returns the arguments of [sql.Open].
func (db *DB) Source() (driver, name string) {
	switch {
	case db.isFile():
		return "sqlite", db.URL
	case db.IsMySQL():
		return "mysql", mySQLAddress.ReplaceAllString(db.URL, "${1}tcp($2)")
	default:
		return "pgx", db.URL
	}
}

// Connect returns a new pool, which is closed when the test ends.
func (db *DB) Connect(tb testing.TB) *sql.DB {
	tb.Helper()
	pool, err := sql.Open(db.Source())
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, pool.Close()) })
	return pool
}

// Table returns the name of one of oncemill's tables, for use in SQL.
func (db *DB) Table(name string) string {
	if db.isFile() || db.IsMySQL() {
		return db.Schema + "_" + name
	}
	return db.Schema + "." + name
}

// Duration returns SQL for d, to add to a time column.
func (db *DB) Duration(d time.Duration) string {
	if db.isFile() || db.IsMySQL() {
		return fmt.Sprint(d.Microseconds())
	}
	return fmt.Sprintf("interval '%d microseconds'", d.Microseconds())
}

// Time returns t as the database's time columns hold it.
func (db *DB) Time(t time.Time) any {
	if db.isFile() || db.IsMySQL() {
		return t.UnixMicro()
	}
	return t
}

// Exec runs a statement on the test's own pool. Its arguments are $1, $2 and so on, in any database.
func (db *DB) Exec(tb testing.TB, query string, args ...any) {
	tb.Helper()
	query, args = db.Bind(query, args...)
	_, err := db.SQL.ExecContext(context.WithoutCancel(tb.Context()), query, args...)
	require.NoError(tb, err)
}

// Int returns the one number that query selects.
func (db *DB) Int(tb testing.TB, query string, args ...any) (n int) {
	tb.Helper()
	query, args = db.Bind(query, args...)
	require.NoError(tb, db.SQL.QueryRowContext(tb.Context(), query, args...).Scan(&n))
	return n
}

// Ledger returns the committed events, sorted.
func (db *DB) Ledger(tb testing.TB) []string {
	tb.Helper()
	rows, err := db.SQL.QueryContext(tb.Context(), "SELECT event FROM ledger ORDER BY event")
	require.NoError(tb, err)
	defer rows.Close()
	var events []string
	for rows.Next() {
		var event string
		require.NoError(tb, rows.Scan(&event))
		events = append(events, event)
	}
	require.NoError(tb, rows.Err())
	return events
}
