package console_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

const listed = `<td><a href="[./]*/letters/(\d+)"`

func TestOverview(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		require.Contains(t, f.get("/").text(), "No consumer has used this store yet")
		f.deliver(consumer.Handler{}, events("paid", 3)...)
		f.park("no rate for day 1", events("a", 1)...)
		f.park("no rate for day 2", events("b", 1)...)
		f.park("timeout", events("c", 1)...)
		f.worker(consumer.Handler{Name: "audit"})
		f.db.Exec(t, `INSERT INTO `+f.db.Table("outbox")+` (created_at, lane, topic, uuid, metadata, payload)
			VALUES ($1, '00000000000000000000000000000001', 'receipts', '', '', '')`, f.db.Time(time.Now().Add(-3*time.Hour)))

		for _, window := range []string{"1h", "24h", "7d"} {
			text := f.until("/?window="+window, "audit 1 worker alive Events processed 0")
			require.Regexp(t, `billing no worker .* Events processed 3 .* Letters parked 3 .* no rate for day # 2 timeout 1 The oldest is #1 `, text)
			require.Contains(t, text, "Outbox lag 3 h 1 waiting")
			require.NotContains(t, text, "estimate")
		}
		causes := f.get("/").all(`<li><a href="\.([^"]*)"`)
		require.Equal(t, []string{"1", "2"}, f.get(causes[0]).all(listed))
	})
}

func TestAnEstimateSaysSo(t *testing.T) {
	t.Parallel()
	f := serve(t, testdb.New(t, testdb.SQLite), "")
	f.addKeys("billing", time.Now().Add(-2*time.Hour), time.Millisecond, 9000)
	require.Regexp(t, `Events processed estimate about (8,\d|9,\d)00 .* estimated from a sample`, f.get("/").text())
}

// addKeys stores n keys that were processed a step apart.
func (f fixture) addKeys(consumer string, from time.Time, step time.Duration, n int) {
	f.db.Exec(f.t, `
		WITH RECURSIVE series (i, at) AS (SELECT 1, $2 UNION ALL SELECT i + 1, at + $3 FROM series WHERE i < $4)
		INSERT INTO `+f.db.Table("processed_events")+` (consumer, scope, id, processed_at, expires_at)
		SELECT $1, x'', CAST('order-' || at AS BLOB), at, at + $5 FROM series`,
		consumer, from.UnixMicro(), step.Microseconds(), n, (15 * 24 * time.Hour).Microseconds())
}
