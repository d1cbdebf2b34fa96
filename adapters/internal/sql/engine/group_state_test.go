package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/internal/testkit"
)

func several(consumer, prefix string, handle func(context.Context) error) (calls []*call) {
	for i := range 3 {
		calls = append(calls, event(fmt.Sprint(prefix, i), handle))
		calls[i].Key.Consumer = consumer
	}
	return calls
}

func TestOnlyTheServerSeesSomeState(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	db.Exec(t, `ALTER TABLE ledger ADD tx bigint DEFAULT txid_current();
		CREATE FUNCTION scratch() RETURNS void LANGUAGE plpgsql AS $$ BEGIN CREATE TEMP TABLE scratch () ON COMMIT DROP; END $$;
		CREATE FUNCTION browse() RETURNS void LANGUAGE plpgsql AS $$ DECLARE c refcursor; BEGIN OPEN c FOR SELECT 1; END $$`)
	var log testkit.Log
	pool, err := pgxpool.New(t.Context(), db.With(t, "pool_max_conns", "1").URL)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	_, err = pool.Exec(t.Context(), "CREATE TEMP TABLE staged (n int) ON COMMIT DELETE ROWS")
	require.NoError(t, err)
	store, err := pgxstore.New(pool, pgxstore.Config{Schema: db.Schema, MaxGroup: 64, Logger: log.Logger()})
	require.NoError(t, err)
	g := grouped{Store: store, t: t, db: db, core: engine.Of(store)}
	g.core.SetPatience(patience)

	plain := func(ctx context.Context) error { return addToLedger(ctx, "plain") }
	transactionsOf := func(calls []*call) int {
		db.Exec(t, "DELETE FROM ledger")
		g.together(calls...)
		requireSuccess(t, calls...)
		return g.transactions()
	}

	for name, use := range map[string]func(context.Context) error{
		"a function's cursor": func(ctx context.Context) error { return execute(ctx, "SELECT browse()") },
		"CopyFrom": func(ctx context.Context) error {
			_, err := pgxstore.Tx(ctx).CopyFrom(ctx, pgx.Identifier{"staged"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}}))
			return err
		},
	} {
		assert.Equal(t, 1, transactionsOf(several(name, "before", plain)), "a temporary table that lies unused is no obstacle")

		calls := several(name, "rare", plain)
		calls[2].handle = func(ctx context.Context) error { return errors.Join(use(ctx), plain(ctx)) }
		assert.Equal(t, 3, transactionsOf(calls), name)

		later := several(name, "after", plain)[0]
		g.core.SetSeats(0) // it needs none
		g.do(later)
		requireSuccess(t, later)
	}

	// No such group would get as far as its commit.
	assert.Equal(t, 3, transactionsOf(several("clash", "e", func(ctx context.Context) error {
		return errors.Join(execute(ctx, "SELECT scratch()"), plain(ctx))
	})))
	assert.Equal(t, 3, strings.Count(log.String(), "run alone from now on"), log.String())
}

func TestTheStoresOwnStatementsAndARollbackEndNoGroups(t *testing.T) {
	g := newGrouped(t)
	calls, ids := numbered(3)
	calls[0].handle = func(ctx context.Context) error {
		return errors.Join(execute(ctx, "SAVEPOINT mine"), addToLedger(ctx, ids[0]))
	}
	bad := event("bad", func(ctx context.Context) error { return execute(ctx, "ROLLBACK TO mine") })
	calls[1].handle = func(ctx context.Context) error {
		return engine.Exec(ctx, g.core.Running(ctx), g.core.Schema().Statement("INSERT INTO ledger (event) SELECT $1 WHERE {now} IS NOT NULL", ids[1]))
	}
	g.together(calls[0], calls[1], bad, calls[2])
	require.ErrorContains(t, bad.err, "does not exist")
	assert.Equal(t, ids, g.db.Ledger(t))

	g.db.Exec(t, "DELETE FROM ledger")
	g.together(event("a", nil), event("b", nil))
	assert.Equal(t, 1, g.transactions())
}
