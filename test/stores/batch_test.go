package stores_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

type batchFunc = func(context.Context, []*message.Message) error

// pushBatch has a Worker handle these events, which must all be acked.
func pushBatch(t *testing.T, store dedup.Store, h consumer.Handler, ids string) {
	t.Helper()
	worker, err := consumer.New(store, consumer.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	h.Name, h.Retry = "billing", consumer.Retry{MaxAttempts: 1}
	require.NoError(t, worker.Add(h))
	endpoint, err := worker.Endpoint(h.Name)
	require.NoError(t, err)
	var msgs []*message.Message
	for id := range strings.FieldsSeq(ids) {
		msgs = append(msgs, testkit.Event(id))
	}
	require.NoError(t, errors.Join(endpoint.Deliver(t.Context(), msgs...)...))
}

func writeAll(ctx context.Context, msgs []*message.Message) error {
	for _, msg := range msgs {
		if _, ok := pgxstore.TxFromContext(ctx); ok {
			pgxstore.Queue(ctx, "INSERT INTO ledger (event) VALUES ($1)", string(msg.Payload))
		} else if err := testdb.Write(ctx, string(msg.Payload)); err != nil {
			return err
		}
	}
	return nil
}

func lettersIn(t *testing.T, db *testdb.DB) int {
	t.Helper()
	return db.Int(t, "SELECT count(*) FROM "+db.Table("dead_letters"))
}

func TestBatchesConformance(t *testing.T) {
	testdb.Each(t, testdb.AndMySQL(testdb.All), func(t *testing.T, db *testdb.DB) {
		testkit.TestBatches(t, testkit.StepBackend{
			Store: db.Open(t, testdb.Options{}), Write: testdb.Write, Ledger: func() []string { return db.Ledger(t) },
		}, db.Kind == testdb.SQLite)

		worker, err := consumer.New(db.OpenLeased(t), consumer.Config{})
		require.NoError(t, err)
		require.ErrorContains(t, worker.Add(consumer.Handler{Name: "billing", HandleBatch: writeAll}), "needs a store of transactions")
	})
}

func TestABatchOnPostgres(t *testing.T) {
	testdb.Each(t, []testdb.Kind{testdb.Pgx, testdb.SQLPostgres}, func(t *testing.T, db *testdb.DB) {
		proxied, proxy := db.With(t, "lock_timeout", "7s").Proxied(t)
		store := proxied.Open(t, testdb.Options{})
		check := func(t *testing.T, ids string, handle batchFunc, ledger string, letters int) {
			t.Helper()
			db.Exec(t, "TRUNCATE ledger")
			pushBatch(t, store, consumer.Handler{HandleBatch: handle}, ids)
			require.Equal(t, strings.Fields(ledger), db.Ledger(t))
			require.Equal(t, letters, lettersIn(t, db))
		}

		t.Run("has the session's lock_timeout", func(t *testing.T) {
			check(t, "a1 a2", func(ctx context.Context, _ []*message.Message) error {
				return testdb.Run(ctx, "INSERT INTO ledger (event) VALUES (current_setting('lock_timeout'))")
			}, "7s", 0)
		})
		t.Run("runs again whole after a deadlock", func(t *testing.T) {
			var runs atomic.Int32
			check(t, "b1 b2", func(ctx context.Context, msgs []*message.Message) error {
				if runs.Add(1) == 1 {
					return errors.Join(writeAll(ctx, msgs), consumer.Blame(msgs[0], &pgconn.PgError{Code: "40P01"}))
				}
				return writeAll(ctx, msgs)
			}, "b1 b2", 0)
			require.EqualValues(t, 2, runs.Load())
		})
		for ids, cut := range map[string]testkit.Cut{"c1 c2 c3": testkit.BeforeCommit, "d1 d2 d3": testkit.AfterCommit} {
			t.Run("finds out how a commit went", func(t *testing.T) {
				sprung := proxy.CutCommitAfter(cut, "INSERT INTO ledger")
				check(t, ids, func(ctx context.Context, msgs []*message.Message) (err error) {
					for _, msg := range msgs { // in a statement of its own, which the proxy sees even if others were prepared
						err = errors.Join(err, testdb.Run(ctx, "INSERT INTO ledger (event) VALUES ('"+string(msg.Payload)+"')"))
					}
					return err
				}, ids, 0)
				testkit.Receive(t, sprung)
			})
		}
		t.Run("finds who broke a deferred constraint", func(t *testing.T) {
			db.Exec(t, "CREATE TABLE known (event text PRIMARY KEY); INSERT INTO known VALUES ('e1'), ('e3'), ('e4'); TRUNCATE ledger")
			db.Exec(t, "ALTER TABLE ledger ADD FOREIGN KEY (event) REFERENCES known DEFERRABLE INITIALLY DEFERRED")
			check(t, "e1 e2 e3 e4", writeAll, "e1 e3 e4", 1)
		})
	})
}

func TestABatchThatAProcedureCommitsIsParkedWhole(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	db.Exec(t, "CREATE PROCEDURE harmless() SET @n = 1")
	db.Exec(t, "CREATE PROCEDURE commits() COMMIT")
	store := db.Open(t, testdb.Options{})
	calling := func(procedure string) consumer.Handler {
		return consumer.Handler{HandleBatch: func(ctx context.Context, msgs []*message.Message) error {
			return errors.Join(writeAll(ctx, msgs), consumer.Blame(msgs[0], testdb.Run(ctx, "CALL "+procedure)))
		}}
	}
	for range 2 {
		pushBatch(t, store, calling("harmless()"), "a b")
		require.Zero(t, lettersIn(t, db))
	}

	// The second time is as after a crash, where only the keys can tell.
	for range 2 {
		pushBatch(t, store, calling("commits()"), "c d e")
		require.Equal(t, []string{"a", "b", "c", "d", "e"}, db.Ledger(t))
		require.Equal(t, 3, db.Int(t, "SELECT count(*) FROM "+db.Table("dead_letters")+" WHERE last_error LIKE '%committed%'"))
		db.Exec(t, "DELETE FROM "+db.Table("dead_letters"))
	}
}

func TestFollowUpsHaveTheSameKeysHoweverABatchIsCut(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.Pgx)
	store := db.Open(t, testdb.Options{})
	outbox, err := sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{})
	require.NoError(t, err)
	publish := func(ctx context.Context, msg *message.Message) error {
		msg.SetContext(ctx)
		return outbox.Publish("receipts", msg)
	}
	single := func(msg *message.Message) error {
		return errors.Join(publish(msg.Context(), msg.Copy()), publish(msg.Context(), msg.Copy()))
	}
	batch := func(ctx context.Context, msgs []*message.Message) (err error) {
		if publish(ctx, msgs[len(msgs)-1].Copy()) == nil || publish(ctx, message.NewMessage("", nil)) == nil {
			return errors.New("a message without a key of its own was accepted")
		}
		for _, msg := range msgs {
			err = errors.Join(err, single(msg))
		}
		return errors.Join(err, publish(ctx, testkit.Event("summary")))
	}

	for _, h := range []consumer.Handler{{Handle: single}, {HandleBatch: batch}, {HandleBatch: batch, MaxBatch: 2}} {
		db.Exec(t, "TRUNCATE "+db.Table("processed_events"))
		pushBatch(t, store, h, "a b c")
	}
	require.Zero(t, lettersIn(t, db))
	keys := "SELECT count(*) FROM (SELECT FROM " + db.Table("outbox") + " GROUP BY metadata HAVING count(*) >= 3) sent"
	require.Equal(t, 3*2+1, db.Int(t, keys))
}
