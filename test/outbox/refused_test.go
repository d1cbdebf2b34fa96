package outbox_test

import (
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

func TestARefusedMessageHoldsBackOnlyItsKey(t *testing.T) {
	on(t, drivers, func(t *testing.T, o outbox) {
		var (
			b   broker
			log testkit.Log
		)
		o.add(t, "a/0", "a/1", "a/2", "b/0", "unordered")
		require.NoError(t, o.begin(t, "invoices", event("a/elsewhere")).Commit())
		stop := relay(t, o.store, b.refusing("a/1"), sqloutbox.RelayConfig{Logger: log.Logger()})
		o.awaitCount(t, "uuid = $1 AND ordering_key = $2 AND attempts >= 3 AND last_error = 'refused'", 1, []byte("a/1"), []byte("a"))
		o.add(t, "a/3", "b/1")
		o.awaitCount(t, "true", 3)
		stop()

		require.ElementsMatch(t, []string{"a/0", "a/elsewhere", "b/0", "b/1", "unordered"}, b.got(""))
		require.Contains(t, log.String(), "uuid=a/1 topic=orders ordering_key=a attempts=3")
		require.NotContains(t, log.String(), "payload of")
		require.Equal(t, []string{"a/1", "a/2", "a/3"}, o.relayed(t).got(""))
	})
}

func TestDeletingARefusedMessageFreesItsKey(t *testing.T) {
	o, b := onPgx(t), &broker{}
	o.add(t, "a/0", "a/1")
	require.NoError(t, o.begin(t, "invoices", event("a/0 alone")).Commit())
	relay(t, o.store, b.refusing("a/0"), sqloutbox.RelayConfig{})
	o.awaitCount(t, "attempts > 0", 2)

	operator := o.begin(t, "orders")
	_, err := operator.ExecContext(t.Context(), "DELETE FROM "+o.Table("outbox")+" WHERE attempts > 0")
	require.NoError(t, err)
	for _, uuid := range numbered("b/", 10) {
		o.add(t, uuid)
		b.await(t, uuid)
	}
	require.NoError(t, operator.Commit())
	o.awaitEmpty(t)
	require.Equal(t, []string{"a/1"}, b.got("a/"))
}

func TestALockedRowIsNotSentOverAndOver(t *testing.T) {
	on(t, relays, func(t *testing.T, o outbox) {
		b := &broker{}
		o.add(t, "a/0")
		held := b.gated(t, "a/0")
		relay(t, o.store, held, sqloutbox.RelayConfig{})
		held.reached.await(t, "a/0")
		operator, err := o.SQL.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		require.NoError(t, err)
		_, err = operator.ExecContext(t.Context(), "SELECT 1 FROM "+o.Table("outbox")+" FOR UPDATE")
		require.NoError(t, err)

		held.open()
		for _, uuid := range numbered("b/", 5) {
			o.add(t, uuid)
			b.await(t, uuid)
		}
		require.Len(t, b.got("a/0"), 1)
		require.NoError(t, operator.Rollback())
	})
}

func TestThePauseDoublesUpToItsCap(t *testing.T) {
	on(t, quickRelays, func(t *testing.T, o outbox) {
		b := &broker{}
		o.add(t, "a/0", "b/0")
		o.Exec(t, "UPDATE "+o.Table("outbox")+" SET attempts = CASE uuid WHEN $1 THEN 12 ELSE 1000000 END", []byte("a/0"))
		relay(t, o.store, b.refusing(""), sqloutbox.RelayConfig{MaxBackoff: 10 * time.Hour})
		o.awaitCount(t, "attempts IN (13, 1000001)", 2)

		for uuid, longest := range map[string]time.Duration{"a/0": 200 * time.Millisecond << 12, "b/0": 10 * time.Hour} {
			pause := time.Until(o.dueAt(t, uuid))
			require.LessOrEqual(t, pause, longest)
			require.Greater(t, pause, longest/2-patience)
		}
	})
}

func TestOddFailuresAreRecorded(t *testing.T) {
	on(t, drivers, func(t *testing.T, o outbox) {
		o.add(t, "panic", "bytes", "corrupt")
		o.Exec(t, "UPDATE "+o.Table("outbox")+" SET metadata = $1 WHERE uuid = $2", []byte{0xff}, []byte("corrupt"))
		relay(t, o.store, publisherFunc(func(_ string, msg *message.Message) error {
			if msg.UUID == "panic" {
				panic("boom")
			}
			return errors.New("\"q\" \x00\xff\x1b" + strings.Repeat("long", 10000))
		}), sqloutbox.RelayConfig{})

		o.awaitCount(t, `last_error = 'the publisher panicked: boom' OR last_error LIKE 'reading its metadata: %'
			OR substr(last_error, 1, 20) = $1 AND length(last_error) < 1100`, 3, `"q" \x00\xff\x1blong`)
	})
}

// hangingOn counts the sends of UUIDs with prefix, which last until the test ends.
func (b *broker) hangingOn(t *testing.T, prefix string, count *atomic.Int64) publisherFunc {
	t.Helper()
	return func(topic string, msg *message.Message) error {
		if strings.HasPrefix(msg.UUID, prefix) {
			count.Add(1)
			<-t.Context().Done()
		}
		return b.Publish(topic, msg)
	}
}

func TestRetriesLeaveRoomForOtherMessages(t *testing.T) {
	on(t, relays, func(t *testing.T, o outbox) {
		b := &broker{}
		o.add(t, numbered("refused ", 20)...)
		stop := relay(t, o.store, b.refusing("refused"), sqloutbox.RelayConfig{})
		o.awaitCount(t, "attempts > 0", 20)
		stop()

		var hanging atomic.Int64
		relay(t, o.store, b.hangingOn(t, "refused", &hanging), sqloutbox.RelayConfig{Concurrency: 4})
		await(t, "retries", func() bool { return hanging.Load() >= 2 })
		o.add(t, numbered("good ", 20)...)
		o.awaitCount(t, "attempts = 0", 0)
		require.EqualValues(t, 2, hanging.Load())
	})
}

func TestLargeRetriesLeaveMemoryForOtherMessages(t *testing.T) {
	o, b := onPgx(t), &broker{}
	o.add(t, numbered("refused ", 5)...)
	o.Exec(t, "UPDATE "+o.Table("outbox")+" SET attempts = 1, payload = repeat('x', 9 << 20)::bytea, seen = true")
	o.Exec(t, "INSERT INTO "+o.Table("outbox_lanes")+" (lane, failing, due_at) SELECT lane, true, now() FROM "+o.Table("outbox"))

	var hanging atomic.Int64
	relay(t, o.store, b.hangingOn(t, "refused", &hanging), sqloutbox.RelayConfig{})
	await(t, "retries", func() bool { return hanging.Load() >= 2 })
	o.add(t, "good")
	b.await(t, "good")
	require.EqualValues(t, 2, hanging.Load())
}

// The server's own count of the rows that it read stands in for time.
func TestABacklogBehindARefusedMessageIsNotRead(t *testing.T) {
	const backlog, others = 30000, 100
	t.Parallel()
	o, b := open(t, testdb.Fresh(t, testdb.Pgx)), &broker{}
	o.Exec(t, "ALTER TABLE "+o.Table("outbox")+" SET (autovacuum_enabled = false)")
	o.Exec(t, "ANALYZE "+o.Table("outbox")) // the plans are made for an empty table
	pool := o.With(t, "plan_cache_mode", "force_generic_plan").Pool(t, 1)
	store, err := pgxstore.New(pool, pgxstore.Config{Schema: o.Schema})
	require.NoError(t, err)
	stop := relay(t, store, b.refusing("a/"), sqloutbox.RelayConfig{MaxBackoff: 200 * time.Millisecond})

	o.add(t, "a/0", "warm")
	b.await(t, "warm")
	o.Exec(t, "INSERT INTO "+o.Table("outbox")+" (lane, topic, uuid, metadata, payload) SELECT lane, topic, uuid, metadata, payload FROM "+
		o.Table("outbox")+", generate_series(1, $1::int) WHERE uuid = 'a/0'", backlog)
	for _, uuid := range numbered("b/", others/10) {
		o.add(t, numbered(uuid+"-", 10)...)
		b.await(t, uuid+"-9")
	}
	stop()
	pool.Close() // which reports its counts

	statistic := func(expression string) int {
		return o.Int(t, "SELECT "+expression+" FROM pg_stat_user_tables WHERE relid = $1::text::regclass", o.Table("outbox"))
	}
	await(t, "statistics", func() bool { return statistic("n_tup_del") == others+1 })
	require.Less(t, statistic("seq_tup_read + idx_tup_fetch"), 2*backlog, "each row is read once, to mark it as seen")
}

// The count of sends to the dead topic stands in for time.
func TestOneTopicsBacklogIsNotAnothers(t *testing.T) {
	const backlog = 2000
	for name, attempts := range map[string]int{"first attempts": 0, "retries": 1} {
		t.Run(name, func(t *testing.T) {
			on(t, relays, func(t *testing.T, o outbox) {
				b := &broker{}
				require.NoError(t, o.begin(t, "dead", events(numbered("refused ", backlog)...)...).Commit())
				o.add(t, "good")
				o.Exec(t, "UPDATE "+o.Table("outbox")+" SET attempts = $1, seen = true", attempts)
				o.Exec(t, "INSERT INTO "+o.Table("outbox_lanes")+" (lane, topic, failing, due_at) SELECT lane, topic, attempts > 0, created_at FROM "+o.Table("outbox"))

				var refused, ahead atomic.Int64
				relay(t, o.store, publisherFunc(func(topic string, msg *message.Message) error {
					if topic == "dead" {
						refused.Add(1)
						return errRefused
					}
					ahead.Store(refused.Load())
					return b.Publish(topic, msg)
				}), sqloutbox.RelayConfig{Concurrency: 64})
				b.await(t, "good")
				require.Less(t, ahead.Load(), int64(backlog/4))
			})
		})
	}
}

func TestALaneKeepsItsTopicThroughAFailure(t *testing.T) {
	on(t, quickRelays, func(t *testing.T, o outbox) {
		b := &broker{}
		o.add(t, "refused")
		relay(t, o.store, b.refusing("refused"), sqloutbox.RelayConfig{})
		o.awaitCount(t, "attempts > 0", 1)
		require.Equal(t, 1, o.Int(t, "SELECT count(*) FROM "+o.Table("outbox_lanes")+" WHERE topic = 'orders'"))
	})
}
