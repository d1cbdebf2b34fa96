package compat

import (
	"context"
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/internal/leasetest"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

func TestPostgresData(t *testing.T) { testSQLData(t, "postgres.sql", testdb.Postgres...) }
func TestSQLiteData(t *testing.T)   { testSQLData(t, "sqlite.sql", testdb.SQLite) }
func TestMySQLData(t *testing.T)    { testSQLData(t, "mysql.sql", testdb.MySQL) }

func testSQLData(t *testing.T, file string, kinds ...testdb.Kind) {
	t.Helper()
	eachRelease(t, func(t *testing.T, r release) {
		db := testdb.New(t, kinds[0])
		store := db.Open(t, testdb.Options{})
		useKeys(t, store, false)
		writePruneMark(t, store)
		writeLeases(t, leasetest.SQL(t, db))
		writeLetters(t, store)
		require.False(t, failOnce(t, store))
		publish(t, store, "first", "second")
		writeWork(t, store)
		r.write(t, file, dump(t, db))
	}, func(t *testing.T, r release) {
		if r == v1 && kinds[0] == testdb.MySQL {
			return
		}
		testdb.EachEmpty(t, kinds, func(t *testing.T, db *testdb.DB) {
			restore(t, db, r.read(t, file))
			store := db.Open(t, testdb.Options{})
			require.NoError(t, store.Migrate(t.Context()))
			require.NoError(t, store.Check(t.Context()))
			pruned, err := store.Prune(t.Context())
			require.NoError(t, err)
			require.Zero(t, pruned)

			if r != v1 {
				checkWork(t, store)
			}
			useKeys(t, store, true)
			checkPruneMark(t, store)
			checkLeases(t, leasetest.SQL(t, db))
			checkLetters(t, db, store)
			require.True(t, failOnce(t, store), "the first attempt still counts")
			if r == v1 && db.Kind == testdb.SQLite {
				publish(t, store, "first", "second")
			}
			checkOutbox(t, store)
		})
	})
}

// publish puts events in the outbox, under one ordering key.
func publish(t *testing.T, store testdb.Store, ids ...string) {
	t.Helper()
	outbox, err := sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{})
	require.NoError(t, err)
	for _, id := range ids {
		_, err := dedup.Do(t.Context(), store, call("publish-"+id), func(ctx context.Context) (bool, error) {
			msg := newEvent(id)
			msg.SetContext(ctx)
			consumer.SetOrderingKey(msg, "account")
			return true, outbox.Publish("charges", msg)
		})
		require.NoError(t, err)
	}
}

// broker is a publisher that passes on what it gets for the topic "charges".
type broker chan *message.Message

func (b broker) Close() error { return nil }

func (b broker) Publish(topic string, messages ...*message.Message) error {
	if topic != "charges" {
		return fmt.Errorf("no topic %q", topic)
	}
	for _, msg := range messages {
		b <- msg
	}
	return nil
}

func checkOutbox(t *testing.T, store testdb.Store) {
	t.Helper()
	publish(t, store, "third")
	sent := make(broker, 100)
	relay, err := sqloutbox.NewRelay(store, sent, sqloutbox.RelayConfig{Logger: silent})
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() { ended <- relay.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, testworker.Receive(t, ended)) })

	for _, id := range []string{"first", "second", "third"} {
		requireMessages(t, []*message.Message{newEvent(id)}, []*message.Message{testworker.Receive(t, sent)})
	}
}
