package stores_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

func TestLettersConform(t *testing.T) {
	t.Parallel()
	for _, kind := range []testdb.Kind{testdb.Pgx, testdb.SQLPostgres, testdb.SQLite} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			testkit.TestLetters(t, func(t *testing.T, test func(*testing.T, testkit.LetterBackend)) {
				test(t, letterBackend(t, testdb.New(t, kind)))
			})
		})
	}
}

func letterBackend(t *testing.T, db *testdb.DB) testkit.LetterBackend {
	t.Helper()
	tables := []string{"processed_events", "dead_letters", "failures", "workers", "operations"}
	return testkit.LetterBackend{
		Store: db.Open(t, testdb.Options{}),
		Age: func(d time.Duration) {
			by := fmt.Sprintf("interval '%d microseconds'", d.Microseconds())
			if db.Kind == testdb.SQLite || db.IsMySQL() {
				by = fmt.Sprint(d.Microseconds())
			}
			for _, table := range tables {
				db.Exec(t, "UPDATE "+db.Table(table)+" SET expires_at = expires_at - "+by)
			}
		},
		Break: func() {
			for _, table := range append(tables, "letter_history") {
				db.Exec(t, "ALTER TABLE "+db.Table(table)+" RENAME TO lost_"+table)
			}
		},
	}
}

func TestABatchOfLettersIsStoredWholeOrNotAtAll(t *testing.T) {
	testdb.Each(t, []testdb.Kind{testdb.Pgx, testdb.SQLPostgres, testdb.SQLite, testdb.MySQL}, func(t *testing.T, db *testdb.DB) {
		store := letters.Of(db.Open(t, testdb.Options{})).Letters
		key := dedup.Key{Consumer: "billing"}
		good, bad := letters.New(message.NewMessage("a", nil), key, false), letters.New(message.NewMessage("b", nil), key, false)
		bad.Fingerprint = nil // its column takes no NULL

		_, err := store.Add(t.Context(), []letters.Letter{good, bad})
		require.Error(t, err)
		require.Zero(t, db.Int(t, "SELECT count(*) FROM "+db.Table("dead_letters")))
	})
}

func TestAWorkerIsToldToSpareAConnection(t *testing.T) {
	testdb.Each(t, testdb.All, func(t *testing.T, db *testdb.DB) {
		pool := letters.Of(db.Open(t, testdb.Options{Connections: 4, IdleTimeout: time.Hour})).Pool
		require.Equal(t, map[testdb.Kind]int{testdb.Pgx: 3, testdb.SQLPostgres: 3, testdb.Grouped: 2 * 3 * 64, testdb.SQLite: 1}[db.Kind], pool.Concurrency())
		require.Equal(t, map[bool]time.Duration{true: time.Hour}[db.Kind != testdb.SQLite], pool.IdleLimit())
	})
}
