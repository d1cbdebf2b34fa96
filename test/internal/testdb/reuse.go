package testdb

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/internal/testkit"
)

// A spare is a migrated schema that no test has at present.
type spare struct {
	schema string
	shape  string // changes if a test alters the schema
}

// A shelf holds the spares of one server. Those that it has when the process ends stay on the server.
type shelf struct {
	mu     sync.Mutex
	spares []spare
}

// take returns a spare, or else only a new name.
func (s *shelf) take() (taken spare, migrated bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spares) == 0 {
		return spare{schema: testkit.NewSchema()}, false
	}
	taken, s.spares = s.spares[0], s.spares[1:]
	return taken, true
}

func (s *shelf) put(given spare) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spares = append(s.spares, given)
}

var sqliteOriginal struct {
	sync.Mutex
	schema  string
	content []byte
}

func copiedSQLite(tb testing.TB) *DB {
	tb.Helper()
	original := &sqliteOriginal
	original.Lock()
	defer original.Unlock()
	if original.content == nil {
		db, file := Fresh(tb, SQLite), filepath.Join(tb.TempDir(), "original.db")
		db.Exec(tb, "VACUUM INTO $1", file)

		// Connections that all find a file without a write-ahead log would race to give it one.
		written := testkit.DB{URL: "file:" + file + "?_pragma=journal_mode(WAL)"}
		pool := written.Connect(tb)
		require.NoError(tb, pool.PingContext(tb.Context()))
		require.NoError(tb, pool.Close())

		content, err := os.ReadFile(file)
		require.NoError(tb, err)
		original.schema, original.content = db.Schema, content
	}
	db := &DB{SQLite, *testkit.SQLiteCopy(tb, original.content, original.schema)}
	require.NoError(tb, db.SQL.PingContext(tb.Context())) // sets up the log's index, for the same reason
	return db
}

// selectText returns the rows of a query, with NULL as the empty string.
func selectText(tb testing.TB, db *testkit.DB, query string, args ...any) (all [][]string) {
	tb.Helper()
	rows, err := db.SQL.QueryContext(context.WithoutCancel(tb.Context()), query, args...)
	require.NoError(tb, err)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(tb, err)
	values, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	for rows.Next() {
		require.NoError(tb, rows.Scan(into...))
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.String
		}
		all = append(all, row)
	}
	require.NoError(tb, rows.Err())
	return all
}
