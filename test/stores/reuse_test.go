package stores_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// Every other test relies on this. It is not parallel, so that each turn is offered what the last has left.
func TestADatabaseShowsNothingOfAnEarlierTest(t *testing.T) {
	for _, kind := range []testdb.Kind{testdb.Pgx, testdb.MySQL, testdb.SQLite} {
		for name, leave := range map[string]func(*testdb.DB) string{
			"rows":       func(*testdb.DB) string { return "INSERT INTO ledger (event) VALUES ('c')" },
			"no version": func(db *testdb.DB) string { return "DELETE FROM " + db.Table("migrations") },
			"no table":   func(db *testdb.DB) string { return "DROP TABLE " + db.Table("processed_events") },
			"another column": func(db *testdb.DB) string {
				return "ALTER TABLE " + db.Table("processed_events") + " RENAME COLUMN scope TO tenant"
			},
		} {
			t.Run(string(kind)+" leaves "+name, func(t *testing.T) {
				db := requireUnused(t, kind)
				db.Exec(t, leave(db))
			})
			t.Run(string(kind)+" after "+name, func(t *testing.T) { requireUnused(t, kind) })
		}
	}
}

func requireUnused(t *testing.T, kind testdb.Kind) *testdb.DB {
	t.Helper()
	db := testdb.New(t, kind)
	store := db.Open(t, testdb.Options{})
	require.NoError(t, store.Check(t.Context()))
	mustApply(t, store, "a")
	mustApply(t, store, "b")
	require.Equal(t, []string{"a", "b"}, db.Ledger(t))

	letter := letters.New(message.NewMessage("a", nil), dedup.Key{Consumer: "billing"}, false)
	_, err := letters.Of(store).Letters.Add(t.Context(), []letters.Letter{letter})
	require.NoError(t, err)
	require.Equal(t, 1, db.Int(t, "SELECT max(letter) FROM "+db.Table("dead_letters")))
	return db
}
