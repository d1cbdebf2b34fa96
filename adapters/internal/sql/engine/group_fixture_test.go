package engine_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
)

const patience = time.Minute

// grouped is a store with group commit, whose ledger notes each row's transaction
// and position.
type grouped struct {
	*pgxstore.Store
	t    *testing.T
	db   *testkit.DB
	core *engine.Store
	log  *testkit.Log
}

func newGrouped(t *testing.T) grouped {
	t.Helper()
	t.Parallel()
	db := newDatabase(t)
	db.Exec(t, "ALTER TABLE ledger ADD tx bigint DEFAULT txid_current(), ADD position serial")
	return openGrouped(t, db)
}

func newDatabase(t *testing.T) *testkit.DB {
	t.Helper()
	db := testkit.Postgres(t, testkit.PostgresURL(t))
	require.NoError(t, openStore(t, db, 1).Migrate(t.Context()))
	return db
}

func openGrouped(t *testing.T, db *testkit.DB) grouped {
	t.Helper()
	log := &testkit.Log{}
	store, err := pgxstore.New(newPool(t, db), pgxstore.Config{Schema: db.Schema, MaxGroup: 64, Logger: log.Logger()})
	require.NoError(t, err)
	engine.Of(store).SetPatience(patience)
	return grouped{store, t, db, engine.Of(store), log}
}

func openStore(t *testing.T, db *testkit.DB, maxGroup int) *pgxstore.Store {
	t.Helper()
	store, err := pgxstore.New(newPool(t, db), pgxstore.Config{Schema: db.Schema, MaxGroup: maxGroup, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	return store
}

func openLeased(t *testing.T, db *testkit.DB, lease dedup.LeaseConfig) *pgxstore.LeasedStore {
	t.Helper()
	store, err := pgxstore.NewLeased(newPool(t, db), pgxstore.LeasedConfig{Schema: db.Schema, Lease: lease, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	return store
}

func newPool(t *testing.T, db *testkit.DB) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), db.With(t, "pool_max_conns", "4").URL) // unless the URL already says
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// execute runs a statement in the handler's transaction.
func execute(ctx context.Context, query string, args ...any) error {
	_, err := pgxstore.Tx(ctx).Exec(ctx, query, args...)
	return err
}

func addToLedger(ctx context.Context, event string) error {
	return execute(ctx, "INSERT INTO ledger (event) VALUES ($1)", event)
}

// call is one call of Do, and what came of it.
type call struct {
	dedup.Request
	ctx    context.Context
	handle func(context.Context) error // by default, it writes the ID to the ledger
	result dedup.Result

	runs     int
	record   dedup.Record
	err      error
	panicked bool
}

func event(id string, handle func(context.Context) error) *call {
	return &call{Request: dedup.Request{Key: dedup.Key{ID: id}}, handle: handle}
}

// line has the calls wait, in this order, and returns a function that gives them
// one seat and waits for them all.
func (g grouped) line(calls ...*call) (run func()) {
	for _, c := range calls {
		c.Key.Consumer, c.Wait = cmp.Or(c.Key.Consumer, "billing"), patience
		g.expectQuickHandlers(c.Key.Consumer, len(calls))
	}

	g.core.SetSeats(0)
	var all sync.WaitGroup
	for i, c := range calls {
		all.Go(func() { g.do(c) })
		testkit.Until(g.t, "it waits", func() bool { return g.core.Waiting() == i+1 })
	}
	return func() {
		g.core.SetSeats(1)
		all.Wait()
	}
}

// expectQuickHandlers runs empty calls until a group of this size is allowed.
func (g grouped) expectQuickHandlers(consumer string, size int) {
	g.core.SetSeats(1)
	for g.core.Appetite(consumer) < 2*size {
		_, err := g.Do(g.t.Context(), dedup.Request{Key: dedup.Key{Consumer: consumer, ID: rand.Text()}},
			func(context.Context) (dedup.Result, error) { return dedup.Result{}, nil })
		require.NoError(g.t, err)
	}
}

func (g grouped) together(calls ...*call) { g.line(calls...)() }

func (g grouped) do(c *call) {
	defer func() { c.panicked = recover() != nil }()
	c.record, c.err = g.Do(cmp.Or(c.ctx, g.t.Context()), c.Request, func(ctx context.Context) (dedup.Result, error) {
		c.runs++
		if c.handle == nil {
			return c.result, addToLedger(ctx, c.Key.ID)
		}
		return c.result, c.handle(ctx)
	})
}

func (g grouped) transactions() int { return g.db.Int(g.t, "SELECT count(DISTINCT tx) FROM ledger") }

// claimed returns those of the calls' IDs that the store keeps.
func (g grouped) claimed(calls ...*call) (ids []string) {
	for _, c := range calls {
		records, err := g.Lookup(g.t.Context(), c.Key)
		require.NoError(g.t, err)
		if len(records) > 0 {
			ids = append(ids, c.Key.ID)
		}
	}
	return ids
}

func requireSuccess(t *testing.T, calls ...*call) {
	t.Helper()
	for _, c := range calls {
		require.NoError(t, c.err, c.Key.ID)
		require.False(t, c.panicked, c.Key.ID)
		require.False(t, c.record.Duplicate, c.Key.ID)
		require.WithinDuration(t, time.Now(), c.record.ProcessedAt, time.Hour)
	}
}

func numbered(n int) (calls []*call, ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("e%03d", i))
		calls = append(calls, event(ids[i], nil))
	}
	return calls, ids
}
