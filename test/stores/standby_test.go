//go:build unix

package stores_test

import (
	"context"
	"database/sql"
	"log/slog"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/internal/failover"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

// primary is a cluster whose settings a test can change.
type primary struct {
	*failover.Cluster
	admin *testdb.DB
}

func (p primary) reload(t *testing.T, name, value string) {
	t.Helper()
	p.admin.Exec(t, "ALTER SYSTEM SET "+name+" = '"+value+"'")
	p.admin.Exec(t, "SELECT pg_reload_conf()")
	testworker.Until(t, "the server has signaled its sessions", func() bool {
		fresh, err := sql.Open("pgx", p.URL())
		require.NoError(t, err)
		defer fresh.Close()
		var now string
		require.NoError(t, fresh.QueryRowContext(t.Context(), "SELECT current_setting($1)", name).Scan(&now))
		return now == value
	})
}

// cancelWaits runs call, and cancels each wait for the standby until it returns.
func (p primary) cancelWaits(t *testing.T, call func() error) error {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- call() }()
	testworker.Until(t, "it returns", func() bool { p.cancelWaiting(t); return len(done) > 0 })
	return <-done
}

func (p primary) cancelWaiting(t *testing.T) int {
	t.Helper()
	return p.admin.Int(t, "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
}

func TestOnAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	cluster := failover.Start(t)
	p := primary{cluster, testdb.EmptyAt(t, testdb.Pgx, cluster.URL())}
	for _, kind := range testdb.Postgres {
		run := func(name string, test func(*testing.T, *testdb.DB)) {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				db := testdb.EmptyAt(t, kind, cluster.URL())
				require.NoError(t, db.Open(t, testdb.Options{}).Migrate(t.Context()))
				defer cluster.Resume()
				test(t, db)
			})
		}
		run("what is found waits for the standby", p.testFinding)
		run("the relay sends only what the standby has", p.testRelay)
		if kind != testdb.Grouped {
			run("a chained commit needs the standby", p.testChain)
		}
		run("fsync=off is refused", func(t *testing.T, db *testdb.DB) {
			p.reload(t, "fsync", "off")
			defer p.reload(t, "fsync", "on")
			requireRefusedUnlessAllowed(t, db, "fsync is off")
		})
	}
}

// testFinding has the least rights, and a session that neither waits nor hears warnings.
func (p primary) testFinding(t *testing.T, db *testdb.DB) {
	t.Helper()
	lax := asRole(t, db, documentedRights(db)).With(t, "synchronous_commit", "off").With(t, "client_min_messages", "error")
	store, leased := lax.Open(t, testdb.Options{}), lax.OpenLeased(t)
	req := dedup.Request{Key: dedup.Key{Consumer: "billing", ID: "a"}}
	finders := map[string]func() error{
		"Do":            func() error { _, err := store.Do(t.Context(), req, doNothing); return err },
		"leased Do":     func() error { _, err := leased.Do(t.Context(), req, doNothing); return err },
		"Lookup":        func() error { _, err := store.Lookup(t.Context(), req.Key); return err },
		"leased Lookup": func() error { _, err := leased.Lookup(t.Context(), req.Key); return err },
	}

	require.NoError(t, finders["Do"]())
	require.NoError(t, finders["leased Do"]())

	p.Stall()
	for name, find := range finders {
		require.ErrorIs(t, p.cancelWaits(t, find), dedup.ErrUnavailable, name)
	}
	p.Resume()
	for name, find := range finders {
		assert.NoError(t, find(), name)
	}
}

func (p primary) testChain(t *testing.T, db *testdb.DB) {
	t.Helper()
	lax := db.With(t, "synchronous_commit", "off")
	c := newChaining(t, lax, nil)
	p.Stall()
	testworker.Until(t, "a commit has carried a claim", func() bool {
		lax.Exec(t, "DELETE FROM "+db.Table("processed_events"))
		var first, second answer
		_ = p.cancelWaits(t, func() error {
			var later <-chan answer
			first, later = c.pair(t.Context(), writes("first"), "second", writes("second"))
			second = <-later
			return nil
		})
		require.ErrorIs(t, first.err, dedup.ErrOutcomeUnknown)
		require.ErrorIs(t, second.err, dedup.ErrOutcomeUnknown)
		return c.chained.Load() > 0
	})
}

func (p primary) testRelay(t *testing.T, db *testdb.DB) {
	t.Helper()
	store, sent := db.Open(t, testdb.Options{}), make(broker, 1)
	outbox, err := sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{})
	require.NoError(t, err)
	relay, err := sqloutbox.NewRelay(store, sent, sqloutbox.RelayConfig{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)

	p.Stall()
	tx, err := db.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "SET LOCAL synchronous_commit = off")
	require.NoError(t, err)
	require.NoError(t, outbox.Publish("orders", message.NewMessageWithContext(sqloutbox.WithSQLTx(t.Context(), tx), "a", nil)))
	require.NoError(t, tx.Commit())

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- relay.Run(ctx) }()
	canceled := 0
	testworker.Until(t, "it has tried again", func() bool {
		canceled += p.cancelWaiting(t)
		return canceled >= 3 || len(sent) > 0
	})
	assert.Empty(t, sent)

	p.Resume()
	assert.Equal(t, "a", testworker.Receive(t, sent))
	stop()
	require.NoError(t, testworker.Receive(t, stopped))
}
