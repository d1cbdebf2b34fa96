package engine_test

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
)

const insertEvent = "INSERT INTO ledger (event) VALUES ($1)"

func queueing(id string) *call { return event(id, queue(insertEvent, id)) }

func queue(sql string, args ...any) func(context.Context) error {
	return func(ctx context.Context) error { pgxstore.Queue(ctx, sql, args...); return nil }
}

func TestWaitingCallsShareOneTransaction(t *testing.T) {
	g := newGrouped(t)
	for _, mode := range []string{"cache_statement", "cache_describe", "exec", "simple_protocol"} {
		g.db.Exec(t, "TRUNCATE ledger, "+g.db.Table("processed_events"))
		g := openGrouped(t, g.db.With(t, "default_query_exec_mode", mode))
		known := event("known\x00\xff", func(context.Context) error { return nil })
		known.Fingerprint, known.result.Value = []byte("old"), []byte("kept")
		g.together(known)

		again, kept := event(known.Key.ID, nil), queueing("b")
		kept.Fingerprint, kept.result.Value, kept.Retention = []byte("print"), []byte("value"), time.Hour
		fresh := []*call{event("a", nil), kept, event("c", nil), queueing("d")}
		g.together(append(fresh, again)...)

		requireSuccess(t, fresh...)
		assert.Equal(t, []string{"a", "b", "c", "d"}, g.db.Ledger(t))
		assert.Equal(t, 1, g.transactions(), mode)
		assert.Zero(t, again.runs)
		known.record.Duplicate, kept.record.Duplicate = true, true
		assert.Equal(t, known.record, again.record)

		stored, err := g.Lookup(t.Context(), kept.Key)
		require.NoError(t, err)
		assert.Equal(t, kept.record, stored[kept.Key])
		assert.Equal(t, 1, g.db.Int(t, "SELECT count(*) FROM "+g.db.Table("processed_events")+" WHERE expires_at = processed_at + '1 hour'"))
	}
}

func TestAGroupHasOneConsumerAndOneScope(t *testing.T) {
	g := newGrouped(t)
	g = openGrouped(t, g.db.With(t, "pool_max_conns", "1")) // so that no group meets another's locks
	calls, _ := numbered(12)
	for i, c := range calls {
		c.Key.Consumer, c.Key.Scope = []string{"billing", "email"}[i%2], []string{"", "a", "b"}[i%3]
		c.handle = func(ctx context.Context) error { return addToLedger(ctx, c.Key.Consumer+c.Key.Scope) }
	}
	run := g.line(calls...)
	g.core.SetSeats(len(calls)) // all groups form at once, before a slow handler can shrink any
	run()
	assert.Equal(t, 6, g.transactions())
	assert.Equal(t, 6, g.db.Int(t, "SELECT count(DISTINCT (tx, event)) FROM ledger"))
}

func TestAGroupRunsInTheOrderOfEntitiesAndSeesItsWrites(t *testing.T) {
	g := newGrouped(t)
	var seen string
	calls := []*call{queueing("3"), queueing("1"), event("4", func(ctx context.Context) error {
		return pgxstore.Tx(ctx).QueryRow(ctx, "SELECT string_agg(event, '' ORDER BY position) FROM ledger").Scan(&seen)
	}), queueing("2")}
	for i, entity := range []string{"y", "x", "z", "x"} {
		calls[i].Entity = entity
	}
	g.together(calls...)
	assert.Equal(t, "123", seen)
}

func TestAFailureIsTheMembersAlone(t *testing.T) {
	errBug := errors.New("bug")
	for name, c := range map[string]struct {
		spoil func(context.Context) error
		want  string
	}{
		"error":            {func(context.Context) error { return errBug }, "bug"},
		"permanent":        {func(context.Context) error { return dedup.Permanent(errBug) }, "bug"},
		"panic":            {func(context.Context) error { panic(errBug) }, ""},
		"statement":        {func(ctx context.Context) error { return execute(ctx, "SELECT 1/0") }, "division by zero"},
		"swallowed":        {func(ctx context.Context) error { _ = execute(ctx, "SELECT 1/0"); return nil }, "division by zero"},
		"queued":           {queue("SELECT 1/0"), "division by zero"},
		"queued syntax":    {queue("SELEKT"), "syntax error"},
		"queued argument":  {queue("SELECT $1::int", make(chan int)), "encode"},
		"queued suicide":   {queue("SELECT pg_terminate_backend(pg_backend_pid())"), "unavailable"},
		"deferred":         {queue("INSERT INTO pairs VALUES (1), (1)"), "duplicate key"},
		"rollback in SQL":  {func(ctx context.Context) error { return execute(ctx, "ROLLBACK") }, "ended or aborted"},
		"rows left open":   {func(ctx context.Context) error { _, err := pgxstore.Tx(ctx).Query(ctx, "SELECT 1"); return err }, "busy"},
		"its own time-out": {timingOut, "deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGrouped(t)
			g.db.Exec(t, "CREATE TABLE pairs (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
			for _, last := range []func(string) *call{queueing, mustWrite} {
				// TRUNCATE could deadlock with a transaction that the last round abandoned.
				g.db.Exec(t, "DELETE FROM ledger")
				g.db.Exec(t, "DELETE FROM "+g.db.Table("processed_events"))
				bad := event("bad", func(ctx context.Context) error {
					pgxstore.Queue(ctx, insertEvent, "bad")
					return c.spoil(ctx)
				})
				calls := []*call{event("a", nil), queueing("b"), bad, queueing("c"), last("d")}
				openGrouped(t, g.db).together(calls...)

				requireSuccess(t, calls[0], calls[1], calls[3], calls[4])
				if assert.Equal(t, c.want == "", bad.panicked); !bad.panicked {
					require.ErrorContains(t, bad.err, c.want)
				}
				assert.Equal(t, []string{"a", "b", "c", "d"}, g.db.Ledger(t))
				assert.Equal(t, []string{"a", "b", "c", "d"}, g.claimed(calls...))
			}
		})
	}
}

func timingOut(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	return execute(ctx, "SELECT pg_sleep(10)") // it runs to its end if the cancel request overtakes it
}

// mustWrite panics at an error, which in a group may be a neighbour's.
func mustWrite(id string) *call {
	return event(id, func(ctx context.Context) error {
		if err := addToLedger(ctx, id); err != nil {
			panic(err)
		}
		return nil
	})
}

func TestAnErrorThatANeighbourCausedDoesNotCount(t *testing.T) {
	g := newGrouped(t)
	g.db.Exec(t, "CREATE UNIQUE INDEX ON ledger (tx)")
	calls, ids := numbered(3)
	g.together(calls...)
	requireSuccess(t, calls...)
	assert.Equal(t, ids, g.db.Ledger(t))
}

func TestAHandlerThatHangsDoesNotHoldUpItsNeighbours(t *testing.T) {
	g := newGrouped(t)
	g.core.SetPatience(100 * time.Millisecond)
	neighboursDone := make(chan struct{})
	hung := event("hung", func(ctx context.Context) error {
		<-neighboursDone // deaf to its context
		pgxstore.Queue(ctx, "SELECT 1")
		return addToLedger(ctx, "hung")
	})
	before, after := event("a", nil), event("z", nil)
	run := g.line(before, hung, after)
	go func() {
		defer close(neighboursDone)
		assert.Eventually(t, func() bool { return len(g.claimed(before, after)) == 2 }, patience, 10*time.Millisecond)
	}()
	g.core.SetSeats(4)
	<-neighboursDone
	run()

	requireSuccess(t, before, hung, after)
	assert.Equal(t, []string{"a", "hung", "z"}, g.db.Ledger(t))
	assert.NotContains(t, g.log.String(), "level=ERROR", "a turn that counts for nothing queues nothing too late")
}

func TestACallThatIsCancelledBeforeItsTurnLeavesNoKey(t *testing.T) {
	g := newGrouped(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	gone := event("gone", nil)
	gone.ctx = ctx
	first := event("a", func(ctx context.Context) error {
		cancel()
		time.Sleep(50 * time.Millisecond) // if it has not left by then, it fails in its turn
		return addToLedger(ctx, "a")
	})
	calls := []*call{first, gone, event("b", nil)}
	g.together(calls...)

	require.ErrorIs(t, gone.err, context.Canceled)
	requireSuccess(t, first, calls[2])
	assert.Equal(t, []string{"a", "b"}, g.claimed(calls...))
	assert.Equal(t, []string{"a", "b"}, g.db.Ledger(t))
}

func TestAHandlerCannotReachIntoAnothersTurn(t *testing.T) {
	g := newGrouped(t)
	var (
		kept    pgx.Tx
		lateErr error
	)
	calls := []*call{
		event("a", func(ctx context.Context) error {
			kept = pgxstore.Tx(ctx)
			for range 2 { // savepoints that it never ends
				if _, err := kept.Begin(ctx); err != nil {
					return err
				}
			}
			return addToLedger(ctx, "a")
		}),
		event("b", func(ctx context.Context) error {
			_, lateErr = kept.Exec(ctx, insertEvent, "late")
			return addToLedger(ctx, "b")
		}),
		event("c", func(ctx context.Context) error {
			outer, _ := pgxstore.Tx(ctx).Begin(ctx)
			inner, _ := outer.Begin(ctx)
			return errors.Join(outer.Commit(ctx), inner.Rollback(ctx)) // the inner one is gone by then
		}),
	}
	g.together(calls...)
	require.ErrorIs(t, lateErr, pgx.ErrTxClosed)
	require.ErrorContains(t, calls[2].err, "does not exist")
	assert.Equal(t, []string{"a", "b"}, g.db.Ledger(t))
}

// Such a handler has given up its own guarantee, but not its neighbours'.
func TestAHandlerThatEndsTheTransactionCostsItsNeighboursNothing(t *testing.T) {
	direct := func(sql string) func(context.Context) error {
		return func(ctx context.Context) error { return execute(ctx, sql) }
	}
	for name, end := range map[string]func(context.Context) error{
		"commit":             direct("/* unseen */ COMMIT"),
		"commit and chain":   direct("COMMIT AND CHAIN"),
		"rollback and chain": direct("ROLLBACK AND CHAIN"),
		"queued":             queue("/* unseen */ END"),
		"raw connection": func(ctx context.Context) error {
			return pgx.BeginFunc(ctx, pgxstore.Tx(ctx).Conn(), func(pgx.Tx) error { return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGrouped(t)
			neighbours := []*call{event("a", nil), queueing("b"), event("c", nil), queueing("d")}
			g.together(neighbours[0], neighbours[1], event("bad", end), neighbours[2], neighbours[3])

			assert.Equal(t, []string{"a", "b", "c", "d"}, g.db.Ledger(t))
			assert.Equal(t, []string{"a", "b", "c", "d"}, g.claimed(neighbours...))
			requireSuccess(t, neighbours...)
		})
	}
}

func TestAFollowUpWithTheHandlersContextOutlivesTheGroup(t *testing.T) {
	g := newGrouped(t)
	once, err := dedup.Middleware(g.Store, dedup.Config{Consumer: "billing"})
	require.NoError(t, err)
	handle := once(func(msg *message.Message) ([]*message.Message, error) {
		return []*message.Message{message.NewMessageWithContext(msg.Context(), "", nil)}, addToLedger(msg.Context(), msg.UUID)
	})

	ids := []string{"a", "b", "c"}
	g.expectQuickHandlers("billing", len(ids))
	g.core.SetSeats(0)
	var all sync.WaitGroup
	for _, id := range ids {
		all.Go(func() {
			followUps, err := handle(message.NewMessage(id, nil))
			if assert.NoError(t, err) && assert.Len(t, followUps, 1) {
				// As a publisher that writes to the same database would use it.
				ctx := followUps[0].Context()
				assert.Nil(t, g.core.Running(ctx))
				assert.NoError(t, g.db.SQL.PingContext(ctx))
			}
		})
	}
	testkit.Until(t, "they wait", func() bool { return g.core.Waiting() == len(ids) })
	g.core.SetSeats(1)
	all.Wait()
	assert.Equal(t, 1, g.transactions())
}

func TestSomeCallsCommitOnlyAlone(t *testing.T) {
	g := newGrouped(t)
	refusal := event("refusal", nil)
	refusal.result = dedup.Result{Value: []byte("no"), DiscardWrites: true}
	raw := event("raw", func(ctx context.Context) error {
		_, err := pgxstore.Tx(ctx).Conn().Exec(ctx, insertEvent, "raw")
		return err
	})
	calls := []*call{queueing("a"), refusal, queueing("b"), raw, queueing("c")}
	g.together(calls...)

	requireSuccess(t, calls...)
	assert.Equal(t, "no", string(refusal.record.Value))
	assert.Len(t, g.claimed(calls...), 5)
	assert.Equal(t, []string{"a", "b", "c", "raw"}, g.db.Ledger(t))
	assert.Equal(t, 1, g.db.Int(t, "SELECT count(*) FROM ledger WHERE tx = (SELECT tx FROM ledger WHERE event = 'raw')"))
}

func TestAGroupDoesNotWaitForALock(t *testing.T) {
	g := newGrouped(t)
	g.db.Exec(t, "CREATE TABLE account AS SELECT 0 AS balance")
	other, err := g.db.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = other.ExecContext(t.Context(), "UPDATE account SET balance = 1")
	require.NoError(t, err)

	// It would go on without its update, which it would never do alone.
	var blocked *call
	blocked = event("blocked", func(ctx context.Context) error {
		if blocked.runs == 2 {
			if err := other.Commit(); err != nil {
				return err
			}
		}
		_ = pgx.BeginFunc(ctx, pgxstore.Tx(ctx), func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "UPDATE account SET balance = balance + 10")
			return err
		})
		return addToLedger(ctx, "blocked")
	})
	calls := []*call{event("a", nil), blocked, event("b", nil)}
	g.together(calls...)

	requireSuccess(t, calls...)
	assert.Equal(t, 11, g.db.Int(t, "SELECT balance FROM account"))
	assert.Equal(t, 3, g.transactions())
}

func TestAGroupLimitsEachStatementToASecond(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	store := openStore(t, db, 64) // with the patience that it has in production
	g := grouped{Store: store, t: t, db: db, core: engine.Of(store)}

	var limit string
	show := func(ctx context.Context) error {
		return pgxstore.Tx(ctx).QueryRow(ctx, "SHOW statement_timeout").Scan(&limit)
	}
	// On a slow machine, a group may break up.
	testkit.Until(t, "a handler of a group sees the limit", func() bool {
		g.together(event(rand.Text(), nil), event(rand.Text(), show))
		return limit == "1s"
	})
}

func TestAGroupIsCutOffAroundItsCommit(t *testing.T) {
	direct := newGrouped(t)
	proxied, proxy := direct.db.Proxied(t)
	for _, cut := range []testkit.Cut{testkit.BeforeCommit, testkit.DuringCommit, testkit.AfterCommit} {
		direct.db.Exec(t, "TRUNCATE ledger, "+direct.db.Table("processed_events"))
		calls, ids := numbered(4)
		run := openGrouped(t, proxied).line(calls...)
		proxy.CutNextCommit(cut)
		run()
		for _, c := range calls {
			require.ErrorIs(t, c.err, dedup.ErrOutcomeUnknown)
		}

		calls, _ = numbered(4)
		openGrouped(t, direct.db).together(calls...)
		assert.Equal(t, ids, direct.db.Ledger(t))
	}
}
