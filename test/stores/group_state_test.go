package stores_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// stateful is a handler that would get other results if it shared a transaction.
type stateful struct {
	uses       string // as the log puts it
	statements []string
	effects    func() int // counts the right ones since its last call; each message should have one
}

const makeStaged = "CREATE TEMPORARY TABLE staged (n int) ON COMMIT DELETE ROWS"

// statefulOnPostgres needs connections that have run makeStaged.
func statefulOnPostgres(t *testing.T, db *testdb.DB) []stateful {
	t.Helper()
	db.Exec(t, `
		CREATE SEQUENCE actors;
		CREATE TABLE copied (n int);
		CREATE TABLE stamped (account text, at timestamptz, UNIQUE (account, at));
		CREATE TABLE changes (actor text);
		CREATE TABLE audit (meant text, actor text);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN INSERT INTO audit VALUES (NEW.actor, current_setting('app.actor')); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON changes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit()`)
	return []stateful{
		{"a temporary table", []string{"INSERT INTO staged VALUES (1)", "INSERT INTO copied SELECT n FROM staged"}, drain(t, db, "copied")},
		{
			"a setting", []string{"SELECT 1 -- and then", "INSERT INTO changes SELECT set_config('app.actor', nextval('actors')::text, true)"},
			drain(t, db, "audit WHERE meant = actor"),
		},
		{"LISTEN or NOTIFY", []string{"SELECT pg_notify('" + db.Schema + "', 'changed')"}, notifications(t, db)},
		{"the transaction's time, such as now()", []string{"INSERT INTO stamped VALUES ('savings', now()) ON CONFLICT DO NOTHING"}, drain(t, db, "stamped")},
	}
}

func drain(t *testing.T, db *testdb.DB, rows string) func() int {
	t.Helper()
	return func() int {
		defer db.Exec(t, "DELETE FROM "+rows)
		return db.Int(t, "SELECT count(*) FROM "+rows)
	}
}

// notifications counts those on the channel that has the schema's name.
func notifications(t *testing.T, db *testdb.DB) func() int {
	t.Helper()
	listener, err := pgx.Connect(t.Context(), db.URL)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close(context.WithoutCancel(t.Context()))) })
	_, err = listener.Exec(t.Context(), "LISTEN "+db.Schema)
	require.NoError(t, err)

	return func() int {
		db.Exec(t, "NOTIFY "+db.Schema+", 'last'")
		for count := 0; ; count++ {
			notification, err := listener.WaitForNotification(t.Context())
			require.NoError(t, err)
			if notification.Payload == "last" {
				return count
			}
		}
	}
}

// sender is a way for a handler to run statements.
type sender func(ctx context.Context, statements []string) error

func oneByOne(send func(context.Context, string) error) sender {
	return func(ctx context.Context, statements []string) (err error) {
		for _, query := range statements {
			err = errors.Join(err, send(ctx, query))
		}
		return err
	}
}

var directly = oneByOne(func(ctx context.Context, query string) error { return testdb.Run(ctx, query) })

// checkStateful has three messages of each handler wait for one group, in each way, under a consumer of their own.
func checkStateful(t *testing.T, store dedup.Store, log *testkit.Log, handlers []stateful, ways map[string]sender) {
	t.Helper()
	core := reflect.ValueOf(store).Elem().FieldByName("core").Elem()
	*(*time.Duration)(core.FieldByName("patience").Addr().UnsafePointer()) = patience
	field := core.FieldByName("groups")
	groups, _ := reflect.TypeAssert[scheduler](reflect.NewAt(field.Type().Elem(), field.UnsafePointer()))

	const messages = 3
	for way, send := range ways {
		for _, handler := range handlers {
			consumer := way + ": " + handler.uses
			handle := func(statements []string) {
				_, err := store.Do(t.Context(), dedup.Request{Key: dedup.Key{Consumer: consumer, ID: rand.Text()}},
					func(ctx context.Context) (dedup.Result, error) { return dedup.Result{}, send(ctx, statements) })
				assert.NoError(t, err, consumer)
			}
			for groups.SetSeats(1); groups.Appetite(consumer) < 2*messages; {
				handle(nil)
			}

			groups.SetSeats(0)
			var all sync.WaitGroup
			for range messages {
				all.Go(func() { handle(handler.statements) })
			}
			testkit.Until(t, "they wait", func() bool { return groups.Waiting() == messages })
			groups.SetSeats(1)
			all.Wait()

			assert.Equal(t, messages, handler.effects(), consumer)
			assert.Equal(t, 1, strings.Count(log.String(), fmt.Sprintf("consumer=%q uses=%q", consumer, handler.uses)), consumer)
		}
	}
}

func TestPgxGroupsLeaveResultsAsTheyAreAlone(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.Pgx)
	handlers, pool, names := statefulOnPostgres(t, db), db.Pool(t, 1), map[string]string{}
	require.NoError(t, pool.AcquireFunc(t.Context(), func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(t.Context(), makeStaged)
		for _, handler := range handlers {
			for _, query := range handler.statements {
				names[query] = fmt.Sprint("insert ", len(names))
				_, prepareErr := conn.Conn().Prepare(t.Context(), names[query], query)
				err = errors.Join(err, prepareErr)
			}
		}
		return err
	}))

	ways := map[string]sender{}
	for way, send := range map[string]sender{
		"direct": directly,
		"queued": oneByOne(func(ctx context.Context, query string) error { pgxstore.Queue(ctx, query); return nil }),
		"in a batch": func(ctx context.Context, statements []string) error {
			batch := &pgx.Batch{}
			for _, query := range statements {
				batch.Queue(query)
			}
			return pgxstore.Tx(ctx).SendBatch(ctx, batch).Close()
		},
	} {
		ways[way], ways[way+" by name"] = send, func(ctx context.Context, statements []string) error {
			var named []string
			for _, query := range statements {
				named = append(named, names[query])
			}
			return send(ctx, named)
		}
	}

	var log testkit.Log
	store, err := pgxstore.New(pool, pgxstore.Config{Schema: db.Schema, MaxGroup: 64, Logger: log.Logger()})
	require.NoError(t, err)
	checkStateful(t, store, &log, handlers, ways)
}

func TestSQLGroupsLeaveResultsAsTheyAreAlone(t *testing.T) {
	eachGrouped(t, func(t *testing.T, g grouped) {
		g.pool.SetMaxOpenConns(1)
		var handlers []stateful
		if g.db.IsMySQL() {
			g.db.Exec(t, "CREATE TABLE locked (got int)")
			lock := "INSERT INTO locked SELECT IF(IS_FREE_LOCK(DATABASE()), GET_LOCK(DATABASE(), 0), 0)"
			handlers = []stateful{{"an advisory lock", []string{lock}, drain(t, g.db, "locked WHERE got = 1")}}
		} else {
			handlers = statefulOnPostgres(t, g.db)
			_, err := g.pool.ExecContext(t.Context(), makeStaged)
			require.NoError(t, err)
		}

		var log testkit.Log
		checkStateful(t, g.reopen(t, sqlstore.Config{Logger: log.Logger()}).Store, &log, handlers, map[string]sender{
			"direct": directly,
			"prepared": oneByOne(func(ctx context.Context, query string) error {
				statement, err := sqlstore.Tx(ctx).Unwrap().PrepareContext(ctx, query)
				if err == nil {
					_, err = statement.ExecContext(ctx)
				}
				return err
			}),
		})
	})
}
