package stores_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// chaining is a store with one slot, which counts the commits that carry another call's claim.
type chaining struct {
	testdb.Store
	t       *testing.T
	sending func()     // is called before each of those, unless it is nil
	inUse   func() int // connections
	chained atomic.Int64
}

// chainers have pgx for their driver.
var chainers = []testdb.Kind{testdb.Pgx, testdb.SQLPostgres}

func newChaining(t *testing.T, db *testdb.DB, configure func(*pgxpool.Config)) *chaining {
	t.Helper()
	c := &chaining{t: t}
	config, err := pgxpool.ParseConfig(db.URL)
	require.NoError(t, err)
	config.MaxConns, config.ConnConfig.Tracer = 2, c
	if configure != nil {
		configure(config)
	}
	if db.Kind == testdb.Pgx {
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		c.inUse = func() int { return int(pool.Stat().AcquiredConns()) }
		c.Store, err = pgxstore.New(pool, pgxstore.Config{Schema: db.Schema})
		require.NoError(t, err)
	} else {
		pool := stdlib.OpenDB(*config.ConnConfig)
		pool.SetMaxOpenConns(int(config.MaxConns))
		t.Cleanup(func() { require.NoError(t, pool.Close()) })
		c.inUse = func() int { return pool.Stats().InUse }
		c.Store, err = sqlstore.New(pool, sqlstore.Postgres, sqlstore.Config{Schema: db.Schema})
		require.NoError(t, err)
	}
	require.NoError(t, c.Check(t.Context()))
	return c
}

// runLast has sql go with the commit, in a store that can do so.
func runLast(ctx context.Context, sql string) error {
	if _, ok := pgxstore.TxFromContext(ctx); ok {
		pgxstore.Queue(ctx, sql)
		return nil
	}
	return testdb.Run(ctx, sql)
}

func textOf(ctx context.Context, query string) (text string, err error) {
	if tx, ok := pgxstore.TxFromContext(ctx); ok {
		err = tx.QueryRow(ctx, query).Scan(&text)
	} else {
		err = sqlstore.Tx(ctx).QueryRowContext(ctx, query).Scan(&text)
	}
	return text, err
}

func (c *chaining) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	if slices.ContainsFunc(data.Batch.QueuedQueries, func(q *pgx.QueuedQuery) bool { return q.SQL == "commit and chain" }) {
		if c.chained.Add(1); c.sending != nil {
			c.sending()
		}
	}
	return ctx
}

func (*chaining) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}
func (*chaining) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*chaining) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*chaining) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// inLine is a context that tells when its call begins to wait.
type inLine struct {
	context.Context
	waits func()
}

func (c inLine) Done() <-chan struct{} {
	c.waits()
	return c.Context.Done()
}

type answer struct {
	dedup.Record
	err error
}

type handler = func(context.Context) error

// pair runs first as the event "first", and has second wait for its slot under the given ID.
func (c *chaining) pair(ctx context.Context, first handler, id string, second handler) (answer, <-chan answer) {
	later, waiting := make(chan answer, 1), make(chan struct{})
	start := sync.OnceFunc(func() {
		go func() {
			record, err := do(inLine{ctx, sync.OnceFunc(func() { close(waiting) })}, c, id, second)
			later <- answer{record, err}
		}()
		testkit.Receive(c.t, waiting)
	})
	record, err := do(c.t.Context(), c, "first", func(ctx context.Context) error {
		start()
		return first(ctx)
	})
	return answer{record, err}, later
}

func writes(id string) handler {
	return func(ctx context.Context) error { return testdb.Write(ctx, id) }
}

// whenChained repeats a test until it has met a chain, which a busy machine may be too slow for.
// What it asserts must hold either way.
func whenChained(t *testing.T, test func(*testdb.DB, *chaining, *testkit.Proxy), kinds ...testdb.Kind) {
	t.Helper()
	t.Parallel()
	if kinds == nil {
		kinds = chainers
	}
	for _, kind := range kinds {
		t.Log("on", kind)
		for began, met := time.Now(), false; !met; {
			require.Less(t, time.Since(began), patience, "no commit carried a claim")
			db := testdb.New(t, kind)
			via, proxy := db.Proxied(t)
			c := newChaining(t, via.With(t, "lock_timeout", "77s"), nil)
			test(db, c, proxy)
			met = c.chained.Load() > 0
		}
	}
}

// feed is a subscriber that does not wait for acks.
type feed chan *message.Message

func (f feed) Subscribe(context.Context, string) (<-chan *message.Message, error) { return f, nil }
func (feed) Close() error                                                         { return nil }

func TestAWorkerChainsAtItsDefaults(t *testing.T) {
	whenChained(t, func(db *testdb.DB, serial *chaining, _ *testkit.Proxy) {
		require.Zero(t, letters.Of(serial).Pool.Lookahead(), "a lone slot keeps messages in order")
		c := newChaining(t, db, func(config *pgxpool.Config) { config.MaxConns = 3 })
		defer func() { serial.chained.Store(c.chained.Load()) }()
		events := make(feed, 30)
		var sent []*message.Message
		for i := range cap(events) {
			sent = append(sent, message.NewMessage(fmt.Sprint(i), nil))
			events <- sent[i]
		}
		worker, err := consumer.New(c, consumer.Config{})
		require.NoError(t, err)
		require.NoError(t, worker.Add(consumer.Handler{Name: "billing", Topic: "orders", Subscriber: events,
			Handle: func(msg *message.Message) error { return testdb.Write(msg.Context(), msg.UUID) }}))

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		stopped := make(chan error, 1)
		go func() { stopped <- worker.Run(ctx) }()
		for _, msg := range sent {
			testkit.Receive(t, msg.Acked())
		}
		stop()
		close(events) // or the Worker waits for that
		require.NoError(t, testkit.Receive(t, stopped))
		require.Len(t, db.Ledger(t), len(sent))
	})
}

func TestAChainedCallHasATransactionOfItsOwn(t *testing.T) {
	whenChained(t, func(db *testdb.DB, c *chaining, _ *testkit.Proxy) {
		first, second := c.pair(t.Context(), func(ctx context.Context) error {
			return errors.Join(testdb.Write(ctx, "first"), runLast(ctx, "SET LOCAL application_name = 'first'"))
		}, "second", func(ctx context.Context) error {
			settings, err := textOf(ctx, `SELECT concat_ws('|', current_setting('application_name') = 'first', current_setting('lock_timeout'),
				current_setting('idle_in_transaction_session_timeout'), current_setting('transaction_isolation'))`)
			return fmt.Errorf("%v, %v: %s", err, testdb.Write(ctx, "second"), settings) //nolint:errorlint // both are nil
		})
		require.NoError(t, first.err)
		require.EqualError(t, testkit.Receive(t, second).err, "<nil>, <nil>: f|77s|2min|read committed")
		require.False(t, mustApply(t, c, "second").Duplicate)
		require.Equal(t, []string{"first", "second"}, db.Ledger(t))
	})
}

func TestChainsWorkInEachModeOfPgx(t *testing.T) {
	whenChained(t, func(db *testdb.DB, outer *chaining, _ *testkit.Proxy) {
		var ids []string
		outer.chained.Store(1)
		for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
			c, id := newChaining(t, db.With(t, "default_query_exec_mode", mode), nil), mode+"'\\"
			for _, duplicate := range []bool{false, true} {
				first, second := c.pair(t.Context(), func(context.Context) error { return nil }, id, writes(id))
				require.NoError(t, first.err)
				next := testkit.Receive(t, second)
				require.NoError(t, next.err)
				require.Equal(t, duplicate, next.Duplicate)
				require.Zero(t, c.inUse())
				db.Exec(t, "DELETE FROM "+db.Table("processed_events")+" WHERE id = 'first'")
			}
			if ids = append(ids, id); c.chained.Load() == 0 {
				outer.chained.Store(0)
			}
		}
		require.Equal(t, ids, db.Ledger(t))
	})
}

func TestChainsWorkThroughPgBouncer(t *testing.T) {
	pooler := testkit.PgBouncerURL(t)
	whenChained(t, func(db *testdb.DB, outer *chaining, _ *testkit.Proxy) {
		via := &testdb.DB{Kind: db.Kind, DB: testkit.DB{Schema: db.Schema, URL: pooler}}
		c := newChaining(t, via.With(t, "default_query_exec_mode", "exec"), nil)
		write := func(id string) handler { // a pooler has no search_path
			return func(ctx context.Context) error {
				return testdb.Run(ctx, "INSERT INTO "+db.Schema+"_app.ledger (event) VALUES ($1)", id)
			}
		}
		first, second := c.pair(t.Context(), write("first"), "second", write("second"))
		require.NoError(t, first.err)
		require.NoError(t, testkit.Receive(t, second).err)
		require.True(t, mustApply(t, c, "second").Duplicate)
		require.Equal(t, []string{"first", "second"}, db.Ledger(t))
		outer.chained.Store(c.chained.Load())
	}, testdb.SQLPostgres)
}

func TestAChainedDuplicateDoesNotRun(t *testing.T) {
	whenChained(t, func(db *testdb.DB, c *chaining, _ *testkit.Proxy) {
		original := mustApply(t, c, "old")
		first, second := c.pair(t.Context(), writes("first"), "old", writes("old"))
		require.NoError(t, first.err)
		original.Duplicate = true
		require.Equal(t, answer{Record: original}, testkit.Receive(t, second))
		require.Equal(t, []string{"first", "old"}, db.Ledger(t))
	})
}

func TestACommitDoesNotWaitForTheNextClaim(t *testing.T) {
	t.Run("behind a copy", func(t *testing.T) {
		whenChained(t, func(db *testdb.DB, c *chaining, _ *testkit.Proxy) {
			var second <-chan answer
			_, err := do(t.Context(), db.Open(t, testdb.Options{}), "second", func(ctx context.Context) error {
				var first answer
				first, second = c.pair(t.Context(), writes("first"), "second", writes("second"))
				require.NoError(t, first.err)
				return testdb.Write(ctx, "second")
			})
			require.NoError(t, err)
			copied := testkit.Receive(t, second)
			require.NoError(t, copied.err)
			require.True(t, copied.Duplicate)
			require.Equal(t, []string{"first", "second"}, db.Ledger(t))
		})
	})

	// The migration gets the table as the first call commits.
	t.Run("behind a migration", func(t *testing.T) {
		whenChained(t, func(db *testdb.DB, c *chaining, _ *testkit.Proxy) {
			others := db.Pool(t, 2)
			migration, err := others.Begin(t.Context())
			require.NoError(t, err)
			defer migration.Rollback(t.Context()) //nolint:errcheck // for a test that has failed
			table, locked := `"`+db.Schema+`".processed_events`, make(chan error, 1)

			first, second := c.pair(t.Context(), func(ctx context.Context) (err error) {
				go func() {
					_, err := migration.Exec(t.Context(), "LOCK "+table)
					locked <- err
				}()
				for waits := false; !waits && err == nil; {
					err = others.QueryRow(ctx, "SELECT count(*) > 0 FROM pg_locks WHERE relation = $1::regclass AND NOT granted", table).Scan(&waits)
				}
				return err
			}, "second", writes("second"))
			require.NoError(t, first.err)
			require.NoError(t, testkit.Receive(t, locked))
			require.NoError(t, migration.Commit(t.Context()))
			require.NoError(t, testkit.Receive(t, second).err)
			require.Equal(t, []string{"second"}, db.Ledger(t))
		})
	})
}

func TestNeitherChainedCallIsBlamedForTheOther(t *testing.T) {
	for name, tt := range map[string]struct {
		last    string
		cut     testkit.Cut
		failure string // the first call's
		kept    bool
		only    []testdb.Kind
	}{
		"a queued statement fails": {last: "SELECT 1/(random() * 0)", failure: "division by zero", only: []testdb.Kind{testdb.Pgx}},
		"the commit is refused":    {last: "INSERT INTO late VALUES (1), (1)", failure: "duplicate key"},
		"the claim is refused":     {last: "SET TRANSACTION READ ONLY", kept: true},
		"the commit is lost":       {cut: testkit.BeforeCommit, failure: dedup.ErrOutcomeUnknown.Error()},
		"its answer is lost":       {cut: testkit.AfterCommit, failure: dedup.ErrOutcomeUnknown.Error(), kept: true},
	} {
		t.Run(name, func(t *testing.T) {
			whenChained(t, func(db *testdb.DB, c *chaining, proxy *testkit.Proxy) {
				db.Exec(t, "CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
				if tt.cut != 0 {
					proxy.CutNextCommit(tt.cut)
				}
				first, second := c.pair(t.Context(), func(ctx context.Context) error {
					err := testdb.Write(ctx, "first")
					if tt.last != "" {
						err = errors.Join(err, runLast(ctx, tt.last))
					}
					return err
				}, "second", writes("second"))
				if tt.failure == "" {
					require.NoError(t, first.err)
				} else {
					require.ErrorContains(t, first.err, tt.failure)
				}
				next := testkit.Receive(t, second)
				require.NoError(t, next.err)
				require.False(t, next.Duplicate)
				require.Equal(t, tt.kept, mustApply(t, c, "first").Duplicate)
				require.Equal(t, []string{"first", "second"}, db.Ledger(t))
			}, tt.only...)
		})
	}
}

// Row-level security is often done so. The role has no rights on the store's schema,
// and pgx is set to prepare each statement every time.
func TestAHandlerThatSetsARoleIsNotBlamedForTheNextClaim(t *testing.T) {
	whenChained(t, func(db *testdb.DB, outer *chaining, _ *testkit.Proxy) {
		c := newChaining(t, db.With(t, "default_query_exec_mode", "describe_exec"), nil)
		first, second := c.pair(t.Context(), func(ctx context.Context) error {
			return errors.Join(testdb.Write(ctx, "first"), testdb.Run(ctx, "SET LOCAL ROLE pg_monitor"))
		}, "second", writes("second"))
		require.NoError(t, first.err)
		require.NoError(t, testkit.Receive(t, second).err)
		require.Equal(t, []string{"first", "second"}, db.Ledger(t))
		outer.chained.Store(c.chained.Load())
	})
}

func TestACallThatLeavesDuringTheCommitBeforeItKeepsNoKey(t *testing.T) {
	whenChained(t, func(db *testdb.DB, c *chaining, _ *testkit.Proxy) {
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		c.sending = leave
		first, second := c.pair(ctx, func(context.Context) error { return nil }, "second", writes("second"))
		require.NoError(t, first.err)
		left := testkit.Receive(t, second)
		if c.chained.Load() == 0 {
			return
		}
		require.ErrorIs(t, left.err, context.Canceled)
		require.Zero(t, c.inUse())
		require.False(t, mustApply(t, c, "second").Duplicate)
		require.Equal(t, []string{"second"}, db.Ledger(t))
	})
}

func TestAPoolThatPreparesConnectionsForEachCallerIsNotChained(t *testing.T) {
	t.Parallel()
	type tenantKey struct{}
	c := newChaining(t, testdb.New(t, testdb.Pgx), func(config *pgxpool.Config) {
		config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
			tenant, _ := ctx.Value(tenantKey{}).(string)
			_, err := conn.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", tenant)
			return true, err
		}
	})
	var tenant string
	first, second := c.pair(context.WithValue(t.Context(), tenantKey{}, "acme"), writes("first"), "second", func(ctx context.Context) error {
		return pgxstore.Tx(ctx).QueryRow(ctx, "SHOW app.tenant").Scan(&tenant)
	})
	require.NoError(t, first.err)
	require.NoError(t, testkit.Receive(t, second).err)
	require.Equal(t, "acme", tenant)
}
