package txstore_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testdb"
	"github.com/oncemill/oncemill/internal/testworker"
	"github.com/oncemill/oncemill/internal/txstore"
)

// grouped is a store with group commit, whose ledger notes each row's transaction
// and position.
type grouped struct {
	testdb.Store
	t    *testing.T
	db   *testdb.DB
	core *txstore.Store
}

func newGrouped(t *testing.T) grouped {
	t.Helper()
	t.Parallel()
	db := testdb.New(t, testdb.Pgx)
	db.Exec(t, "ALTER TABLE ledger ADD tx bigint DEFAULT txid_current(), ADD position serial")
	return openGrouped(t, db)
}

func openGrouped(t *testing.T, db *testdb.DB) grouped {
	t.Helper()
	return groupedOn(t, db, testdb.Options{})
}

func groupedOn(t *testing.T, db *testdb.DB, options testdb.Options) grouped {
	t.Helper()
	options.MaxGroup = 64
	store := db.Open(t, options)
	txstore.Of(store).SetPatience(patience)
	return grouped{store, t, db, txstore.Of(store)}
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
		testworker.Until(g.t, "it waits", func() bool { return g.core.Waiting() == i+1 })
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
			return c.result, testdb.Write(ctx, c.Key.ID)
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
