package stores_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

const mySQLRights = "SELECT, INSERT, UPDATE, DELETE"

// asMySQLUser returns db for a new user, named like its schema, who has these rights on all of it.
func asMySQLUser(t *testing.T, db *testdb.DB, rights string) *testdb.DB {
	t.Helper()
	db.Exec(t, "CREATE USER "+db.Schema)
	t.Cleanup(func() { db.Exec(t, "DROP USER "+db.Schema) })
	db.Exec(t, "GRANT "+rights+" ON "+db.Schema+".* TO "+db.Schema)
	address, err := url.Parse(db.URL)
	require.NoError(t, err)
	address.User = url.User(db.Schema)
	user := *db
	user.URL = address.String()
	return &user
}

func TestTheCheckNoticesAMySQLUserWhoCannotWrite(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	mustApply(t, db.Open(t, testdb.Options{}), "a")
	user := asMySQLUser(t, db, "SELECT")
	for _, right := range []string{"INSERT", "UPDATE", "DELETE"} {
		store := user.Open(t, testdb.Options{})
		_, err := apply(t.Context(), store, "b")
		require.ErrorIs(t, err, dedup.ErrUnavailable)
		require.Regexp(t, "the user lacks a right.*"+right+".* command denied", err)

		found, err := store.Lookup(t.Context(), dedup.Key{Consumer: "billing", ID: "a"})
		require.NoError(t, err)
		require.Len(t, found, 1)
		db.Exec(t, "GRANT "+right+" ON "+db.Schema+".* TO "+db.Schema)
	}
	store := user.Open(t, testdb.Options{})
	require.NoError(t, store.Migrate(t.Context()))
	mustApply(t, store, "b")
}

func TestWhatMySQLCannotServeIsRefused(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	nowhere := *db
	nowhere.URL = testkit.MySQLURL(t)
	require.ErrorContains(t, nowhere.Open(t, testdb.Options{}).Migrate(t.Context()), "No database selected")
	require.ErrorContains(t, nowhere.Open(t, testdb.Options{}).Check(t.Context()), "the connection has no database")

	db.Exec(t, "ALTER TABLE "+db.Table("prune_marks")+" ENGINE = MyISAM")
	_, err := apply(t.Context(), db.Open(t, testdb.Options{AllowDataLoss: true}), "a")
	require.ErrorContains(t, err, "prune_marks may not roll back")

	longest := *db
	longest.Schema = fmt.Sprintf("%040d", 0)
	require.NoError(t, longest.Open(t, testdb.Options{}).Migrate(t.Context()))
	_, err = sqlstore.New(db.SQL, sqlstore.MySQL, sqlstore.Config{Schema: longest.Schema + "0"})
	require.ErrorContains(t, err, "Schema is 41 characters long; on this database the limit is 40")
}

// After a failover the pool is full of connections to the old primary, and a new one reaches the new.
func TestReadOnlyMySQLConnectionsAreReplaced(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	const connections = 3
	pool := db.Connect(t)
	pool.SetMaxIdleConns(connections)
	store, err := sqlstore.New(pool, sqlstore.MySQL, sqlstore.Config{Schema: db.Schema})
	require.NoError(t, err)
	leases, err := sqlstore.NewLeased(pool, sqlstore.MySQL, sqlstore.LeasedConfig{Schema: db.Schema})
	require.NoError(t, err)

	for name, use := range map[string]func() error{
		"a check": func() error { return store.Check(t.Context()) },
		"a claim": func() error { _, err := apply(t.Context(), store, "a"); return err },
		"a write": func() error { _, err := store.Prune(t.Context()); return err },
		"a lease": func() error { _, err := leases.Do(t.Context(), leasedOrder(1), doNothing); return err },
	} {
		require.NoError(t, errors.Join(store.Check(t.Context()), leases.Check(t.Context())))
		var old [connections]*sql.Conn
		for i := range old {
			old[i], err = pool.Conn(t.Context())
			require.NoError(t, err)
			_, err = old[i].ExecContext(t.Context(), "SET SESSION TRANSACTION READ ONLY")
			require.NoError(t, err)
		}
		for _, conn := range old {
			require.NoError(t, conn.Close())
		}
		require.NoError(t, use(), name)
	}
	assert.Equal(t, []string{"a"}, db.Ledger(t))
}

func TestAHandlersSettingsOnMySQL(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL).With(t, "sql_mode", "'NO_DIR_IN_CREATE'").With(t, "innodb_lock_wait_timeout", "7")
	for want, options := range map[string]testdb.Options{
		"READ-COMMITTED 120 NO_DIR_IN_CREATE 7": {},
		"SERIALIZABLE 3601 NO_DIR_IN_CREATE 7":  {Serializable: true, IdleTimeout: time.Hour + time.Millisecond},
	} {
		var got string
		_, err := do(t.Context(), db.Open(t, options), want, func(ctx context.Context) error {
			return sqlstore.Tx(ctx).QueryRowContext(ctx, `SELECT CONCAT_WS(' ', /*!80000 @@transaction_isolation */ /*M! @@tx_isolation */,
				@@wait_timeout, @@sql_mode, @@innodb_lock_wait_timeout)`).Scan(&got)
		})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAMySQLHandlerReadsWhatHasCommitted(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	var counts [2]int
	_, err := do(t.Context(), db.Open(t, testdb.Options{}), "a", func(ctx context.Context) (err error) {
		for i := range counts {
			err = errors.Join(err, sqlstore.Tx(ctx).QueryRowContext(ctx, "SELECT count(*) FROM ledger").Scan(&counts[i]))
			db.Exec(t, "INSERT INTO ledger VALUES ('outside')")
		}
		return err
	})
	require.NoError(t, err)
	assert.Equal(t, [2]int{0, 1}, counts, "the server's default is REPEATABLE READ")
}

func TestAHandlerThatMySQLHangsUpOnIsNoOutage(t *testing.T) {
	t.Parallel()
	for id, then := range map[string]func(context.Context) error{
		"commits": func(context.Context) error { return nil },
		"writes":  func(ctx context.Context) error { return testdb.Write(ctx, "late") },
	} {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t, testdb.MySQL)
			strict := db.With(t, "wait_timeout", "2").Open(t, testdb.Options{}) // which is stricter than IdleTimeout
			_, err := do(t.Context(), strict, id, func(ctx context.Context) error {
				_ = testdb.Write(ctx, "frozen")
				assert.False(t, mustApply(t, db.Open(t, testdb.Options{}), id).Duplicate)
				return then(ctx)
			})
			require.ErrorContains(t, err, "idle for 2s")
			require.NotErrorIs(t, err, dedup.ErrUnavailable)
			assert.Equal(t, []string{id}, db.Ledger(t))
		})
	}
}

func TestAMySQLConnectionCutAroundItsCommit(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	proxied, proxy := db.Proxied(t)
	store := proxied.Open(t, testdb.Options{})
	committed := map[string]bool{}
	for id, cut := range map[string]testkit.Cut{"before": testkit.BeforeCommit, "during": testkit.DuringCommit, "after": testkit.AfterCommit} {
		proxy.CutNextCommit(cut)
		_, err := apply(t.Context(), store, id)
		require.ErrorIs(t, err, dedup.ErrOutcomeUnknown, id)
		committed[id] = mustApply(t, store, id).Duplicate
	}
	assert.Equal(t, map[string]bool{"before": false, "during": true, "after": true}, committed)
	assert.Equal(t, []string{"after", "before", "during"}, db.Ledger(t))
}

// These settings are the whole server's, so the subtests take turns on one of their own.
func TestMySQLServerSettings(t *testing.T) {
	t.Parallel()
	db := testdb.EmptyAt(t, testdb.MySQL, testkit.SpareMySQLURL(t))
	require.NoError(t, db.Open(t, testdb.Options{}).Migrate(t.Context()))
	set := func(t *testing.T, variable, value, usual string) {
		t.Helper()
		db.Exec(t, "SET GLOBAL "+variable+" = "+value)
		t.Cleanup(func() { db.Exec(t, "SET GLOBAL "+variable+" = "+usual) })
	}

	for _, lax := range [][2]string{{"innodb_flush_log_at_trx_commit", "0"}, {"innodb_flush_log_at_trx_commit", "2"}, {"sync_binlog", "0"}} {
		t.Run(lax[0]+"="+lax[1], func(t *testing.T) {
			set(t, lax[0], lax[1], "1")
			requireRefusedUnlessAllowed(t, db, lax[0]+" is not 1")
		})
	}
	t.Run("sql_log_bin", func(t *testing.T) {
		requireRefusedUnlessAllowed(t, db.With(t, "sql_log_bin", "0"), "sql_log_bin is off")
	})
	t.Run("binlog_format", func(t *testing.T) {
		require.ErrorContains(t, db.With(t, "binlog_format", "'STATEMENT'").Open(t, testdb.Options{}).Check(t.Context()), "set it to ROW")
		mustApply(t, db.With(t, "binlog_format", "'MIXED'").Open(t, testdb.Options{}), "mixed")
	})

	t.Run("read_only", func(t *testing.T) {
		admin, user := db.Open(t, testdb.Options{}), asMySQLUser(t, db, mySQLRights).Open(t, testdb.Options{})
		require.NoError(t, admin.Check(t.Context()))
		_, committing := do(t.Context(), user, "demoted", func(ctx context.Context) error {
			defer set(t, "read_only", "ON", "OFF")
			return testdb.Write(ctx, "demoted")
		})
		_, claiming := apply(t.Context(), admin, "demoted") // whom the server itself would let write
		for _, err := range []error{committing, claiming, user.Check(t.Context())} {
			require.ErrorIs(t, err, dedup.ErrUnavailable)
			require.ErrorContains(t, err, "read-only")
		}
		db.Exec(t, "SET GLOBAL read_only = OFF")
		assert.False(t, mustApply(t, user, "demoted").Duplicate)
	})

	t.Run("read_only between two calls", func(t *testing.T) {
		b := openBusy(t, db, "mysql", db.Connect(t))
		ran := b.run(append(plain(5), func(ctx context.Context) error {
			defer set(t, "read_only", "ON", "OFF")
			return testdb.Write(ctx, "last")
		}, nil)...)
		require.NoError(t, ran[5].err)
		require.ErrorIs(t, ran[6].err, dedup.ErrUnavailable)
		require.ErrorContains(t, ran[6].err, "read-only")
	})

	t.Run("max_allowed_packet", func(t *testing.T) {
		set(t, "max_allowed_packet", "1048576", "DEFAULT")
		escaping := db.With(t, "interpolateParams", "true")
		requireResultsFit(t, escaping.Open(t, testdb.Options{}), 1<<20)
		requireResultsFit(t, escaping.OpenLeased(t), 1<<20)

		store := db.Open(t, testdb.Options{})
		outbox, err := sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{})
		require.NoError(t, err)
		_, err = do(t.Context(), store, "publishes", func(ctx context.Context) error {
			return outbox.Publish("orders", message.NewMessageWithContext(ctx, "large", make([]byte, 1<<20)))
		})
		require.ErrorContains(t, err, "the database's limit is 1048576")
		assert.True(t, dedup.IsPermanent(err))

		// The server hangs up on these. As an outage, that would hold the consumer up for ever.
		large := strings.Repeat("x", 1<<20)
		for name, send := range map[string]func(context.Context) error{
			"text": func(ctx context.Context) error { return testdb.Run(ctx, "SELECT '"+large+"'") },
			"arguments": func(ctx context.Context) error {
				return testdb.Run(ctx, "SELECT ?, ?", large[:1<<19], []byte(large[:1<<19]))
			},
			"a query": func(ctx context.Context) error {
				return sqlstore.Tx(ctx).QueryRowContext(ctx, "SELECT ?", &large).Scan(new(any))
			},
		} {
			_, err = do(t.Context(), store, name, send)
			require.NotErrorIs(t, err, dedup.ErrUnavailable, name)
			require.ErrorContains(t, err, "the database's limit is 1048576", name)
		}
	})
}

func requireResultsFit(t *testing.T, store dedup.Store, packet int) {
	t.Helper()
	keys := nearKeys()
	req := dedup.Request{Key: keys[len(keys)-1]}
	keep := func(size int) (dedup.Record, error) {
		return store.Do(t.Context(), req, func(context.Context) (dedup.Result, error) {
			return dedup.Result{Value: bytes.Repeat([]byte("'"), size)}, nil
		})
	}
	_, err := keep(packet)
	require.True(t, dedup.IsPermanent(err), err)

	limit := store.(dedup.ResultLimiter).MaxResultSize()
	require.Greater(t, limit, packet*9/10)
	_, err = keep(limit)
	require.NoError(t, err)
	record, err := keep(0)
	require.NoError(t, err)
	require.Len(t, record.Value, limit)
}
