package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// snapshotSchema stands for each test's own schema.
const snapshotSchema = "oncemill_snapshot"

// transient are the tables that have rows only while a process runs.
var transient = []string{"workers", "outbox_lanes"}

func restore(t *testing.T, db *testdb.DB, script string) {
	t.Helper()
	if db.IsMySQL() {
		db = db.With(t, "multiStatements", "true")
		db.SQL = db.Connect(t)
	}
	db.Exec(t, strings.ReplaceAll(script, snapshotSchema, db.Schema))
}

// dump returns SQL that recreates oncemill's tables and their rows.
func dump(t *testing.T, db *testdb.DB) string {
	t.Helper()
	schema, err := sqlstore.MigrationSQL(db.Dialect(), db.Schema, 0)
	require.NoError(t, err)
	script := []string{schema}

	_, names := query(t, db, map[sqlstore.Dialect]string{
		sqlstore.Postgres: "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1",
		sqlstore.MySQL:    "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_name <> 'ledger' ORDER BY 1",
		sqlstore.SQLite:   "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE $1 || '%' ORDER BY 1",
	}[db.Dialect()], db.Schema)
	for _, row := range names {
		table := fmt.Sprintf("%s", row[0])
		name := strings.TrimPrefix(table, db.Table(""))
		if name == "migrations" {
			continue
		}
		rows := inserts(t, db, table)
		require.True(t, len(rows) > 0 || slices.Contains(transient, name), "the snapshot would have no row of %s: see writeWork", name)
		script = append(script, rows...)
	}
	if db.Dialect() == sqlstore.Postgres {
		_, sequences := query(t, db, "SELECT sequencename::text, last_value FROM pg_sequences WHERE schemaname = $1 AND last_value > 0 ORDER BY 1", db.Schema)
		for _, sequence := range sequences {
			script = append(script, fmt.Sprintf("SELECT setval('%s.%s', %d);", db.Schema, sequence[0], sequence[1]))
		}
	}
	text := temporaryFile.ReplaceAllString(strings.Join(script, "\n"), `"database":"app.db"`)
	return strings.ReplaceAll(text, db.Schema, snapshotSchema)
}

// temporaryFile is how a consumer's record names a test's SQLite file.
var temporaryFile = regexp.MustCompile(`"database":"[^"]*\.db"`)

func inserts(t *testing.T, db *testdb.DB, table string) (statements []string) {
	t.Helper()
	selected, overriding := "*", ""
	if db.Dialect() == sqlstore.Postgres {
		overriding = " OVERRIDING SYSTEM VALUE"
	} else if db.IsMySQL() {
		_, stored := query(t, db, `SELECT group_concat(column_name ORDER BY ordinal_position) FROM information_schema.columns
			WHERE table_schema = ? AND table_name = ? AND extra <> 'STORED GENERATED'`, db.Schema, table)
		selected = fmt.Sprintf("%s", stored[0][0])
	}
	columns, rows := query(t, db, "SELECT "+selected+" FROM "+table)
	for _, row := range rows {
		values := make([]string, len(row))
		for i, value := range row {
			switch {
			case value == nil:
			case columns[i] == "expires_at":
				value = db.Time(sentAt.Add(century)) // or a Worker would soon prune the closed letters
			case columns[i] == "due_at":
				value = db.Time(sentAt) // as it will be, for those who open the snapshot later
			}
			values[i] = literal(db, value)
		}
		statements = append(statements,
			fmt.Sprintf("INSERT INTO %s (%s)%s VALUES (%s);", table, strings.Join(columns, ", "), overriding, strings.Join(values, ", ")))
	}
	return statements
}

func literal(db *testdb.DB, value any) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case string:
		return "'" + strings.ReplaceAll(value, "'", "''") + "'"
	case []byte:
		if db.Dialect() != sqlstore.Postgres {
			return fmt.Sprintf("x'%x'", value)
		}
		return fmt.Sprintf(`'\x%x'`, value)
	case time.Time:
		return literal(db, value.UTC().Format(time.RFC3339Nano))
	default:
		return fmt.Sprint(value)
	}
}

func query(t *testing.T, db *testdb.DB, statement string, args ...any) (columns []string, table [][]any) {
	t.Helper()
	rows, err := db.SQL.QueryContext(t.Context(), statement, args...)
	require.NoError(t, err)
	defer rows.Close()
	columns, err = rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		row, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		require.NoError(t, rows.Scan(into...))
		table = append(table, row)
	}
	require.NoError(t, rows.Err())
	return columns, table
}
