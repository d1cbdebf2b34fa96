package stores_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// busy is a sqlstore with one slot, whose sessions go from call to call however slow the machine is.
type busy struct {
	grouped
	spares reflect.Value // nil if it has none
}

func eachBusy(t *testing.T, test func(*testing.T, busy)) {
	t.Helper()
	eachGrouped(t, func(t *testing.T, g grouped) { test(t, openBusy(t, g.db, g.driver, g.pool)) })
}

func openBusy(t *testing.T, db *testdb.DB, driver string, pool *sql.DB) busy {
	t.Helper()
	pool.SetMaxOpenConns(2)
	store, err := sqlstore.New(pool, db.Dialect(), sqlstore.Config{Schema: db.Schema})
	require.NoError(t, err)
	b := busy{grouped: grouped{Store: store, t: t, db: db, driver: driver, pool: pool}}
	(*atomic.Bool)(b.private("unchained").Addr().UnsafePointer()).Store(true) // a chain lapses on a slow machine
	if b.spares = field(b.private("driver"), "Database", "spares"); !b.spares.IsNil() {
		for _, life := range []string{"spareLife", "chainLife"} {
			*(*time.Duration)(field(b.spares, life).Addr().UnsafePointer()) = time.Hour
		}
	}
	return b
}

func field(value reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		for value.Kind() != reflect.Struct {
			value = value.Elem()
		}
		value = value.FieldByName(name)
	}
	return value
}

func (b busy) awaitCalls(n int) {
	testkit.Until(b.t, "the calls are in", func() bool {
		mu := (*sync.Mutex)(field(b.spares, "mu").Addr().UnsafePointer())
		mu.Lock()
		defer mu.Unlock()
		return field(b.spares, "calls").Int() == int64(n)
	})
}

// turn is what came of a call.
type turn struct {
	id       string
	commits  int // that its session had made before
	prepared bool
	err      error
}

func (tu *turn) look(ctx context.Context) {
	session := field(reflect.ValueOf(sqlstore.Tx(ctx)), "attempt", "session")
	tu.commits, tu.prepared = int(field(session, "commits").Int()), !field(session, "Prepared").IsNil()
}

func plain(n int) []func(context.Context) error { return make([]func(context.Context) error, n) }

// run has a call for each handler, which follows a write of its ID. All are in before the first goes on. A call
// that never gets to a handler comes last.
func (b busy) run(handlers ...func(context.Context) error) []turn {
	var (
		all  sync.WaitGroup
		next atomic.Int64
		ran  = make([]turn, len(handlers))

		// A pooler has no search_path.
		insert = strings.Replace(b.insert(), "ledger", b.db.Schema+b.either("_app", "")+".ledger", 1)
	)
	for range handlers {
		all.Go(func() {
			i, id := len(handlers)-1, rand.Text()
			_, err := do(b.t.Context(), b, id, func(ctx context.Context) error {
				if i = int(next.Add(1)) - 1; i == 0 {
					b.awaitCalls(len(handlers))
				}
				ran[i].look(ctx)
				if err := testdb.Run(ctx, insert, id); err != nil || handlers[i] == nil {
					return err
				}
				return handlers[i](ctx)
			})
			ran[i].id, ran[i].err = id, err
		})
	}
	all.Wait()
	assert.Zero(b.t, b.pool.Stats().InUse)
	return ran
}

// requireKept checks that the calls which succeeded, and no others, have left a key and a row.
func (b busy) requireKept(ran []turn) (commits []int) {
	b.t.Helper()
	var ids []string
	for _, tu := range ran {
		if tu.err == nil {
			ids = append(ids, tu.id)
		}
		require.Equal(b.t, tu.err == nil, b.keeps(&call{Request: dedup.Request{Key: dedup.Key{Consumer: "billing", ID: tu.id}}}))
		commits = append(commits, tu.commits)
	}
	require.ElementsMatch(b.t, ids, b.db.Ledger(b.t))
	b.db.Exec(b.t, "DELETE FROM ledger")
	return commits
}

func TestSQLSessionGoesFromCallToCall(t *testing.T) {
	eachBusy(t, func(t *testing.T, b busy) {
		errBug := errors.New("bug")
		ran := b.run(nil, nil, func(ctx context.Context) error {
			return sqlstore.Tx(ctx).QueryRowContext(ctx, "SELECT count(*) FROM ledger").Scan(new(int))
		}, nil, func(ctx context.Context) error {
			if b.db.IsMySQL() {
				var held int
				require.NoError(t, sqlstore.Tx(ctx).QueryRowContext(ctx, "SELECT RELEASE_ALL_LOCKS()").Scan(&held))
				assert.Equal(t, 1, held, "the locks of earlier keys are gone")
			}
			return nil
		}, func(context.Context) error { return errBug }, nil, func(ctx context.Context) error {
			_ = testdb.Run(ctx, "SELECT missing")
			return nil
		}, nil, nil)
		assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 0, 1, 0, 1}, b.requireKept(ran))
		assert.Equal(t, b.driver != "pgx", ran[4].prepared)
		require.ErrorIs(t, ran[5].err, errBug)
		require.ErrorContains(t, ran[7].err, "an earlier statement failed")

		var clean bool
		require.NoError(t, b.pool.QueryRowContext(t.Context(), b.either(
			"SELECT NOT EXISTS (SELECT FROM pg_prepared_statements WHERE name ~ '^[0-9]+$')",
			"SELECT @@autocommit AND RELEASE_ALL_LOCKS() = 0")).Scan(&clean))
		assert.True(t, clean)
	})
}

// The claim is prepared by then, and sends its arguments another way.
func TestSQLKeysAreTheSameOnASessionThatHasLasted(t *testing.T) {
	eachBusy(t, func(t *testing.T, b busy) {
		b.pool.SetMaxOpenConns(0)
		var all sync.WaitGroup
		defer all.Wait()
		release := b.keepWaiting(&all)
		defer release()

		keys := append(nearKeys(), dedup.Key{Consumer: "billing", Scope: "\xff'", ID: "\x00\xfe\\"})
		for _, key := range keys {
			req := dedup.Request{Key: key, Fingerprint: []byte(key.Scope), Retention: 1000 * time.Hour}
			record, err := b.Do(t.Context(), req, doNothing)
			require.NoError(t, err)
			require.False(t, record.Duplicate)
		}
		found, err := b.Lookup(t.Context(), keys...)
		require.NoError(t, err)
		for _, key := range keys {
			require.Contains(t, found, key)
			require.Equal(t, key.Scope, string(found[key].Fingerprint))
		}

		if b.db.IsMySQL() {
			assert.Equal(t, len(keys), b.db.Int(t, "SELECT count(*) FROM "+b.db.Table("processed_events")+" WHERE expires_at = processed_at + 3600000000000"))
		}

		// By the clock of a transaction that was begun earlier, this call would come before the last.
		var last turn
		_, err = do(t.Context(), b, "last", func(ctx context.Context) error { last.look(ctx); return nil })
		require.NoError(t, err)
		assert.Equal(t, b.db.IsMySQL(), last.commits > 0)
		assert.Equal(t, b.db.IsMySQL(), last.prepared)
		assert.True(t, mustApply(t, b, "last").Duplicate)
	})
}

// keepWaiting has one call run, and its copy wait for it, until release.
func (b busy) keepWaiting(all *sync.WaitGroup) (release func()) {
	running, released := make(chan struct{}), make(chan struct{})
	for range 2 {
		all.Go(func() {
			_, err := do(b.t.Context(), b, "slow", func(context.Context) error { close(running); <-released; return nil })
			assert.NoError(b.t, err)
		})
	}
	<-running
	b.awaitCalls(2)
	return func() { close(released) }
}

func TestSQLHandlerCannotReachTheNextOnItsSession(t *testing.T) {
	eachBusy(t, func(t *testing.T, b busy) {
		var (
			tx   *sqlstore.Transaction
			raw  *sql.Tx
			stmt *sql.Stmt
		)
		const late = "INSERT INTO ledger (event) VALUES ('late')"
		fails := func(_ sql.Result, err error) { assert.Error(t, err) }
		ran := b.run(
			func(ctx context.Context) error { tx = sqlstore.Tx(ctx); return nil },
			func(ctx context.Context) error {
				fails(tx.ExecContext(ctx, late))
				fails(tx.Unwrap().ExecContext(ctx, late))
				raw = sqlstore.Tx(ctx).Unwrap()
				return nil
			},
			func(ctx context.Context) (err error) {
				fails(raw.ExecContext(ctx, late))
				stmt, err = sqlstore.Tx(ctx).PrepareContext(ctx, late)
				return err
			},
			func(ctx context.Context) error { fails(stmt.ExecContext(ctx)); return nil },
		)
		for _, tu := range ran {
			require.NoError(t, tu.err)
		}
		assert.Equal(t, 1, b.requireKept(ran)[1])
	})
}

// A statement without a result leaves nothing to read, so no answer shows that its rows are open.
func TestSQLRowsLeftOpenDoNotOutliveTheirCommit(t *testing.T) {
	eachBusy(t, func(t *testing.T, b busy) {
		if b.db.IsMySQL() { // where such a handler fails
			return
		}
		const query = "DELETE FROM ledger WHERE false"
		var (
			rows *sql.Rows
			row  *sql.Row
		)
		ran := b.run(
			func(ctx context.Context) (err error) {
				rows, err = sqlstore.Tx(ctx).QueryContext(ctx, query) //nolint:rowserrcheck,sqlclosecheck // as this handler does not
				return err
			},
			func(ctx context.Context) error {
				_, err := rows.Columns()
				assert.ErrorContains(t, err, "closed") //nolint:testifylint // this is not the test's goroutine
				row = sqlstore.Tx(ctx).QueryRowContext(ctx, query)
				return row.Err()
			},
			func(context.Context) error {
				assert.True(t, field(reflect.ValueOf(row), "rows", "closed").Bool())
				return nil
			},
		)
		assert.Equal(t, []int{0, 1, 2}, b.requireKept(ran))
	})
}

func TestMySQLSessionThatEndsWithEachCommitFailsNoCall(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	b := openBusy(t, db, "mysql", db.With(t, "completion_type", "2").Connect(t))
	for _, tu := range b.run(plain(3)...) {
		require.NoError(t, tu.err)
	}
}

func TestSQLCommitThatIsRefusedPassesNothingOn(t *testing.T) {
	eachBusy(t, func(t *testing.T, b busy) {
		if b.db.IsMySQL() { // which defers nothing
			return
		}
		b.db.Exec(t, "CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
		ran := b.run(nil, func(ctx context.Context) error { return testdb.Run(ctx, "INSERT INTO once VALUES (1), (1)") }, nil)
		assert.Equal(t, []int{0, 1, 0}, b.requireKept(ran))
		require.ErrorContains(t, ran[1].err, "duplicate key")
		require.NotErrorIs(t, ran[1].err, dedup.ErrUnavailable)
		require.NotErrorIs(t, ran[1].err, dedup.ErrOutcomeUnknown)
	})
}

func TestSQLSessionGoesBackToAPoolThatNeedsIt(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.SQLPostgres)
	b := openBusy(t, db, "pgx", db.Connect(t))
	b.pool.SetMaxOpenConns(1)
	assert.Equal(t, []int{0, 0, 0}, b.requireKept(b.run(plain(3)...)))

	// Each of these could set a connection's tenant from its caller's context.
	config, err := pgx.ParseConfig(db.URL)
	require.NoError(t, err)
	for hooked, pools := range map[bool][]*sql.DB{
		false: {stdlib.OpenDB(*config), sql.OpenDB(stdlib.GetConnector(*config))},
		true: {
			stdlib.OpenDB(*config, stdlib.OptionResetSession(func(context.Context, *pgx.Conn) error { return nil })),
			stdlib.OpenDBFromPool(db.Pool(t, 1)),
			sql.OpenDB(struct{ sqldriver.Connector }{stdlib.GetConnector(*config)}),
		},
	} {
		for i, pool := range pools {
			assert.Equal(t, hooked, openBusy(t, db, "pgx", pool).spares.IsNil(), i)
			require.NoError(t, pool.Close())
		}
	}
}

func TestSQLStatementsAreNotKeptWhereAProxyMayBe(t *testing.T) {
	t.Parallel()
	mySQL, postgres := testdb.New(t, testdb.MySQL), testdb.New(t, testdb.SQLPostgres)
	pooled, err := sql.Open("postgres", testkit.PgBouncerURL(t))
	require.NoError(t, err)
	defer pooled.Close()

	ran := openBusy(t, mySQL, "mysql", mySQL.With(t, "interpolateParams", "true").Connect(t)).run(plain(5)...)
	assert.Equal(t, turn{id: ran[4].id, commits: 4}, ran[4])

	ran = openBusy(t, postgres, "postgres", pooled).run(plain(5)...)
	assert.Equal(t, turn{id: ran[4].id, commits: 4}, ran[4])
}
