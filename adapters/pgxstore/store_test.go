package pgxstore_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/deduptest"
	"github.com/oncemill/oncemill/internal/leasetest"
	"github.com/oncemill/oncemill/internal/testdb"
)

func TestConformance(t *testing.T) {
	for name, test := range map[string]struct {
		mode    string
		options testdb.Options
	}{
		"default":         {mode: "cache_statement"},
		"serializable":    {mode: "cache_statement", options: testdb.Options{Serializable: true}},
		"unprepared":      {mode: "exec"},
		"simple protocol": {mode: "simple_protocol"},
	} {
		t.Run(name, func(t *testing.T) {
			deduptest.TestStore(t, func(t *testing.T) deduptest.Backend {
				t.Helper()
				return testdb.New(t, testdb.Pgx).With(t, "default_query_exec_mode", test.mode).Backend(t, test.options)
			})
		})
	}
}

func TestConformanceUnderRepeatableRead(t *testing.T) {
	deduptest.TestStore(t, func(t *testing.T) deduptest.Backend {
		db := testdb.New(t, testdb.Pgx)
		backend := db.Backend(t, testdb.Options{})
		backend.Open = func() dedup.Store {
			store, err := pgxstore.New(db.Pool(t, 4), pgxstore.Config{Schema: db.Schema, Isolation: pgx.RepeatableRead})
			require.NoError(t, err)
			return store
		}
		return backend
	})
}

// The examples have no Output comment, with which they could not be skipped
// where there is no PostgreSQL.
func TestExamples(t *testing.T) {
	for name, example := range map[string]struct {
		run  func()
		want string
	}{
		"package":   {Example, "total: 5\n"},
		"Queue":     {ExampleQueue, "total: 12\n"},
		"sqlc":      {ExampleTx_sqlc, "total: 5\n"},
		"savepoint": {ExampleTx_savepoint, "total: 5\n"},
	} {
		t.Run(name, func(t *testing.T) {
			db := testdb.Empty(t, testdb.Pgx)
			t.Setenv("DATABASE_URL", db.URL)
			t.Setenv("KEYS_SCHEMA", db.Schema)
			require.Equal(t, example.want, leasetest.Output(t, example.run))
		})
	}
}

func TestInvalidConfig(t *testing.T) {
	for want, config := range map[string]pgxstore.Config{
		"MaxGroup is 1025":      {MaxGroup: 1025},
		"IdleTimeout is 1ns":    {IdleTimeout: 1},
		"MaxGroup is -1":        {MaxGroup: -1},
		`Isolation is "; drop"`: {Isolation: pgx.TxIsoLevel("; drop")},
		`Schema is "a.b"`:       {Schema: "a.b"},
	} {
		_, err := pgxstore.New(&pgxpool.Pool{}, config)
		require.ErrorContains(t, err, want)
	}
	_, err := pgxstore.New(nil, pgxstore.Config{})
	require.ErrorContains(t, err, "the pool is nil")
}
