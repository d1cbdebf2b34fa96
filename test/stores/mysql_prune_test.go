package stores_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// marking is the pruner's last statement, and not the EXPLAIN of one by which a new store checks its rights.
const marking = "^INSERT INTO .*prune_marks"

// lockRows returns a transaction that has locked the rows of a query.
func lockRows(t *testing.T, db *testdb.DB, query string) *sql.Tx {
	t.Helper()
	tx, err := db.SQL.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), query+" FOR UPDATE")
	require.NoError(t, err)
	return tx
}

func TestThePrunerAndClaimsPassEachOtherOnMySQL(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	store := db.Open(t, testdb.Options{})
	for _, id := range []string{"b", "d", "f", "parked"} {
		keep(t, store, "billing", id, time.Microsecond)
	}
	parked := letters.New(message.NewMessage("a", nil), dedup.Key{Consumer: "billing", ID: "parked"}, true)
	_, err := letters.Of(store).Letters.Add(t.Context(), []letters.Letter{parked})
	require.NoError(t, err)
	db.Exec(t, "INSERT INTO "+db.Table("prune_marks")+" VALUES ('billing', 0)")
	letter := lockRows(t, db, "SELECT * FROM "+db.Table("dead_letters")) // which the pruner must see, and not skip
	row := lockRows(t, db, "SELECT 1 FROM "+db.Table("processed_events")+" WHERE consumer = 'billing' AND scope = '' AND id = 'd'")
	marks := lockRows(t, db, "SELECT 1 FROM "+db.Table("prune_marks"))

	_, err = do(t.Context(), store, "c", func(context.Context) error {
		// The pruner gets past that row and this claim, and stalls in mid-batch.
		removed := make(chan int, 1)
		go func() {
			n, _ := store.Prune(t.Context())
			removed <- n
		}()
		awaitStatement(t, db, marking)
		for _, id := range []string{"a", "e", "g"} {
			keep(t, store, "billing", id, time.Microsecond)
		}
		assert.Zero(t, prune(t, db.Open(t, testdb.Options{})), "one replica prunes at a time")
		require.NoError(t, marks.Rollback())
		assert.Equal(t, 2, testkit.Receive(t, removed))
		return nil
	})
	require.NoError(t, errors.Join(err, row.Rollback(), letter.Rollback()))
	assert.Equal(t, 4, prune(t, store))
}

func TestAFrozenPrunerLosesItsLocksOnMySQL(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	store := db.Open(t, testdb.Options{})
	keep(t, store, "billing", "a", time.Microsecond)
	db.Exec(t, "INSERT INTO "+db.Table("prune_marks")+" VALUES ('billing', 0)")
	marks := lockRows(t, db, "SELECT 1 FROM "+db.Table("prune_marks"))

	proxied, proxy := db.Proxied(t)
	frozen, thawed := proxied.Open(t, testdb.Options{IdleTimeout: 2 * time.Second}), make(chan error, 1)
	go func() {
		_, err := frozen.Prune(t.Context())
		thawed <- err
	}()
	awaitStatement(t, db, marking)
	_, resume := proxy.Stall()
	require.NoError(t, marks.Rollback())

	testkit.Until(t, "another replica prunes", func() bool { return prune(t, store) == 1 })
	resume()
	require.ErrorIs(t, testkit.Receive(t, thawed), dedup.ErrUnavailable)
}

// A statement that scanned a table would also wait for the locks in it.
func TestMySQLReadsNoWholeTable(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	const expired = "1, i + 10"
	for table, more := range map[string][2]string{
		"processed_events": {"processed_at, expires_at", expired},
		"leases":           {"processed_at, expires_at, retention_us, hold, token", "1, 4e15, 1, false, ''"},
		"runs":             {"processed_at, expires_at, lapses_at, inherited, token", expired + ", 1, false, ''"},
		"steps":            {"recorded_at, hold, name", "1, false, 'charge'"},
	} {
		db.Exec(t, fmt.Sprintf(`INSERT INTO %s (consumer, scope, id, %s)
			WITH RECURSIVE n (j) AS (SELECT 0 UNION ALL SELECT j + 1 FROM n WHERE j < 99)
			SELECT 'billing', '', i, %s FROM (SELECT 100 * a.j + b.j AS i FROM n a, n b) numbers`, db.Table(table), more[0], more[1]))
	}
	store, read := testdb.CountingReads(t, db)
	leases := letters.Of(store).Leases.(interface {
		dedup.Store
		dedup.HoldLister
	})

	mustApply(t, store, "first") // which reads the catalog
	read()

	ctx, key := t.Context(), dedup.Key{Consumer: "billing", ID: "new"}
	for name, use := range map[string]func() error{
		"a claim": func() error { _, err := apply(ctx, store, "2"); return err },
		"a lease": func() error { _, err := leases.Do(ctx, dedup.Request{Key: key}, doNothing); return err },
		"a step": func() error {
			return inSteps(ctx, store, key, func(ctx context.Context) error { return step(ctx, "charge", func() {}) })
		},
		"Lookup": func() error { _, err := store.Lookup(ctx, key, order7); return err },
		"Forget": func() error { _, err := store.Forget(ctx, dedup.Key{Consumer: "billing", ID: "4"}); return err },
		"Held": func() error {
			for _, err := range leases.Held(ctx, "") {
				return err
			}
			return nil
		},
	} {
		require.NoError(t, use(), name)
		assert.Less(t, read(), 100, name)
	}
	removed := prune(t, store)
	assert.GreaterOrEqual(t, removed, 5000)
	assert.Less(t, read(), 15*removed)
	assert.Equal(t, db.Int(t, "SELECT count(*) FROM "+db.Table("runs")), db.Int(t, "SELECT count(*) FROM "+db.Table("steps")))
}
