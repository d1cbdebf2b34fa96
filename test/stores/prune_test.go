package stores_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

func keep(t *testing.T, store dedup.Store, consumer, id string, retention time.Duration) time.Time {
	t.Helper()
	req := dedup.Request{Key: dedup.Key{Consumer: consumer, ID: id}, Retention: retention}
	record, err := store.Do(t.Context(), req, func(context.Context) (dedup.Result, error) { return dedup.Result{}, nil })
	require.NoError(t, err)
	return record.ProcessedAt
}

func prune(t *testing.T, store dedup.Pruner) int {
	t.Helper()
	removed, err := store.Prune(t.Context())
	require.NoError(t, err)
	return removed
}

func expire(t *testing.T, db *testdb.DB, condition string) {
	t.Helper()
	db.Exec(t, "UPDATE "+db.Table("processed_events")+" SET expires_at = processed_at WHERE "+condition)
}

func TestRetention(t *testing.T) {
	testdb.Each(t, testdb.AndMySQL(testdb.All), func(t *testing.T, db *testdb.DB) {
		store := db.Open(t, testdb.Options{})
		for retention, want := range map[time.Duration]time.Duration{0: 15 * 24 * time.Hour, 36 * time.Hour: 36 * time.Hour} {
			keep(t, store, retention.String(), "a", retention)
			require.Equal(t, 1, db.Int(t, "SELECT count(*) FROM "+db.Table("processed_events")+
				" WHERE consumer = $1 AND expires_at = processed_at + "+db.Duration(want), retention.String()))
		}
		require.Zero(t, prune(t, store))
	})
}

func TestPruneMarksEachConsumer(t *testing.T) {
	testdb.Each(t, testdb.AndMySQL(testdb.All), func(t *testing.T, db *testdb.DB) {
		store := db.Open(t, testdb.Options{})
		mark := func(consumer string) time.Time {
			through, err := store.PrunedThrough(t.Context(), consumer)
			require.NoError(t, err)
			return through
		}
		keep(t, store, "billing", "old", 0)
		time.Sleep(2 * time.Millisecond) // SQLite's clock counts milliseconds
		newest := keep(t, store, "billing", "newest", 0)
		mail := keep(t, store, "mail", "a", 0)
		keep(t, store, "audit", "a", 0)
		require.Zero(t, mark("billing"))

		expire(t, db, "consumer = 'mail' OR length(id) = length('newest')")
		require.Equal(t, 2, prune(t, store))
		require.Equal(t, newest, mark("billing"))
		require.Equal(t, mail, mark("mail"))
		require.Zero(t, mark("audit"))

		expire(t, db, "consumer = 'billing'")
		require.Equal(t, 1, prune(t, store))
		require.Equal(t, newest, mark("billing"), "the mark never goes back")
	})
}

func TestPruneSparesTheKeyOfAnOpenLetter(t *testing.T) {
	testdb.Each(t, testdb.AndMySQL(testdb.All), func(t *testing.T, db *testdb.DB) {
		store := db.Open(t, testdb.Options{})
		keep(t, store, "billing", "a", 0)
		keep(t, store, "billing", "b", 0)
		keep(t, store, "mail", "a", 0)
		key := dedup.Key{Consumer: "billing", ID: "a"}
		_, err := letters.Of(store).Letters.Add(t.Context(), []letters.Letter{letters.New(message.NewMessage("a", nil), key, true)})
		require.NoError(t, err)

		expire(t, db, "true")
		require.Equal(t, 2, prune(t, store))
		require.True(t, mustApply(t, store, "a").Duplicate)

		db.Exec(t, "UPDATE "+db.Table("dead_letters")+" SET closed_at = parked_at")
		require.Equal(t, 1, prune(t, store))
	})
}

func TestASweepEndsThoughKeysGoOnExpiring(t *testing.T) {
	testdb.Each(t, testdb.AndMySQL(testdb.All), func(t *testing.T, db *testdb.DB) {
		store, calls := db.Open(t, testdb.Options{}), 0
		keep(t, store, "billing", "old", 0)
		db.Exec(t, "UPDATE "+db.Table("processed_events")+" SET expires_at = processed_at - "+db.Duration(time.Hour))
		_, err := wait.Sweep(t.Context(), func(ctx context.Context) (int, error) {
			calls++
			require.Less(t, calls, 100)
			keep(t, store, "mail", strconv.Itoa(calls), time.Microsecond)
			time.Sleep(2 * time.Millisecond) // SQLite's clock counts milliseconds
			return store.Prune(ctx)
		})
		require.NoError(t, err)
		require.Zero(t, db.Int(t, "SELECT count(*) FROM "+db.Table("processed_events")+" WHERE consumer = 'billing'"))
		require.Positive(t, prune(t, store), "what has expired since it began")
	})
}

// plantBacklog adds so many hundreds of keys of the consumer "old", which expired in turn an hour ago.
func plantBacklog(t *testing.T, db *testdb.DB, hundreds int) (newest time.Time) {
	t.Helper()
	first, bytes, start := time.Now().Add(-time.Hour).Truncate(time.Second).UTC(), "CAST(concat(i) AS BLOB)", "$1"
	switch {
	case db.IsMySQL():
		bytes = "i"
	case db.Kind != testdb.SQLite:
		bytes, start = "int4send(i)", "$1::timestamptz"
	}
	db.Exec(t, fmt.Sprintf(`
		INSERT INTO %[1]s (consumer, scope, id, processed_at, expires_at)
		WITH RECURSIVE n (j) AS (SELECT 0 UNION ALL SELECT j + 1 FROM n WHERE j < 99)
		SELECT 'old', %[2]s, %[2]s, stamp, stamp FROM (
			SELECT i, i * %[3]s + %[5]s AS stamp FROM (SELECT 100 * a.j + b.j AS i FROM n a, n b WHERE a.j < %[4]d) numbers) stamped`,
		db.Table("processed_events"), bytes, db.Duration(time.Millisecond), hundreds, start), db.Time(first))
	return first.Add(time.Duration(100*hundreds-1) * time.Millisecond)
}

func TestPruneTakesABacklogInLargeBatchesAndGoesOnFromThere(t *testing.T) {
	testdb.Each(t, testdb.AndMySQL(testdb.Ungrouped), func(t *testing.T, db *testdb.DB) {
		store := db.Open(t, testdb.Options{})
		keep(t, store, "billing", "live", 0)
		newest := plantBacklog(t, db, 27)

		removed := prune(t, store)
		require.GreaterOrEqual(t, removed, 2500)
		if removed < 2700 { // its time was up
			removed += prune(t, store)
		}
		require.Equal(t, 2700, removed)
		mark, err := store.PrunedThrough(t.Context(), "old")
		require.NoError(t, err)
		require.Equal(t, newest, mark)

		// What lies before its place is left until nothing lies after it.
		plantBacklog(t, db, 1)
		db.Exec(t, "UPDATE "+db.Table("processed_events")+" SET expires_at = expires_at - "+db.Duration(time.Hour)+" WHERE consumer = 'old'")
		keep(t, store, "mail", "a", 0)
		expire(t, db, "consumer = 'mail'")
		require.Equal(t, []int{1, 100, 0}, []int{prune(t, store), prune(t, store), prune(t, store)})
		require.True(t, mustApply(t, store, "live").Duplicate)
	})
}

func TestPruningTakesMoreConnectionsWhileItLosesGround(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.Pgx)
	store, table := db.Open(t, testdb.Options{}), db.Table("processed_events")
	plantBacklog(t, db, 75)
	// Each large batch outlasts a stint, and gains nothing.
	db.Exec(t, `UPDATE `+table+` SET expires_at = now() - interval '1 hour';
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			PERFORM pg_sleep(0.5) FROM gone HAVING count(*) > 500; RETURN NULL;
		END $$;
		CREATE TRIGGER dawdle AFTER DELETE ON `+table+` REFERENCING OLD TABLE AS gone EXECUTE FUNCTION dawdle()`)

	require.Equal(t, []int{500 + 2000, 500 + 2*2000}, []int{prune(t, store), prune(t, store)})
}

func TestABacklogLeavesTheFreeConnectionFree(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.Pgx)
	store := db.Open(t, testdb.Options{Connections: 2})
	plantBacklog(t, db, 11)
	_, err := do(t.Context(), store, "slow", func(context.Context) error {
		assert.Equal(t, 500, prune(t, store), "it has only a moment on that one")
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, 600, prune(t, store))
}

func TestPruneReadsOnlyWhatItRemovesWhateverTheStatistics(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.Pgx)
	table := db.Table("processed_events")
	db.Exec(t, "ALTER TABLE "+table+" SET (autovacuum_enabled = false)")
	plantBacklog(t, db, 100)
	db.Exec(t, `
		CREATE TABLE reads (n bigint);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO reads SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = TG_RELID; RETURN NULL;
		END $$;
		CREATE TRIGGER note AFTER DELETE ON `+table+` EXECUTE FUNCTION note()`)

	prune(t, db.Open(t, testdb.Options{}))
	require.Equal(t, 500, db.Int(t, "SELECT min(n) FROM reads"))
}

func TestTheDocsPartitionsKeepKeysAndPruneOnlyTheExpired(t *testing.T) {
	page, err := os.ReadFile("../../docs/performance.md")
	require.NoError(t, err)
	recipe := string(regexp.MustCompile("(?s)```sql\n(.*?)```").FindSubmatch(page)[1])

	testdb.Each(t, testdb.Postgres, func(t *testing.T, db *testdb.DB) {
		const keys = 40
		store := db.Open(t, testdb.Options{})
		for i := range keys {
			mustApply(t, store, strconv.Itoa(i))
		}
		db.Exec(t, strings.Replace(recipe, "oncemill", db.Schema, 1))

		// Only one partition's rows expire, and they have the ctids of the other's.
		db.Exec(t, "UPDATE "+db.Table("processed_events")+" SET expires_at = expires_at - interval '1 year' * (tableoid = '"+
			db.Table("processed_events_0")+"'::regclass)::int")
		expired := db.Int(t, "SELECT count(*) FROM "+db.Table("processed_events_0"))
		require.NotZero(t, expired)
		require.Equal(t, expired, prune(t, store))

		duplicates := 0
		for i := range keys {
			if mustApply(t, store, strconv.Itoa(i)).Duplicate {
				duplicates++
			}
		}
		require.Equal(t, keys-expired, duplicates)
	})
}

func TestAKeyThatVanishesDuringItsClaimIsClaimedAgain(t *testing.T) {
	testdb.Each(t, testdb.Postgres, func(t *testing.T, db *testdb.DB) {
		store := db.Open(t, testdb.Options{})

		// The first claim inserts nothing and then finds nothing, as if the key in its way had been pruned.
		db.Exec(t, `
			CREATE SEQUENCE claims;
			CREATE FUNCTION vanish() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN IF nextval('claims') = 1 THEN RETURN NULL; END IF; RETURN NEW; END $$;
			CREATE TRIGGER vanish BEFORE INSERT ON `+db.Table("processed_events")+` FOR EACH ROW EXECUTE FUNCTION vanish()`)

		require.False(t, mustApply(t, store, "a").Duplicate)
		require.Equal(t, 2, db.Int(t, "SELECT last_value FROM claims"))
		require.Equal(t, []string{"a"}, db.Ledger(t))
	})
}

func TestOneReplicaPrunesAtATime(t *testing.T) {
	testdb.Each(t, testdb.Postgres, func(t *testing.T, db *testdb.DB) {
		first, second := db.Open(t, testdb.Options{}), db.Open(t, testdb.Options{})
		keep(t, first, "billing", "a", 0)
		keep(t, first, "mail", "a", 0)
		expire(t, db, "consumer = 'billing'")

		// The first replica stalls in mid-batch, on its way to the marks.
		blocker, err := db.SQL.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = blocker.ExecContext(t.Context(), "LOCK "+db.Table("prune_marks"))
		require.NoError(t, err)
		done := make(chan int, 1)
		go func() {
			removed, _ := first.Prune(t.Context())
			done <- removed
		}()
		require.Eventually(t, func() bool {
			return db.Int(t, "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = $1::regclass", db.Table("prune_marks")) == 1
		}, patience, 5*time.Millisecond)

		expire(t, db, "consumer = 'mail'")
		require.Zero(t, prune(t, second))
		require.NoError(t, blocker.Rollback())
		require.Equal(t, 1, <-done)
		require.Equal(t, 1, prune(t, second))
	})
}
