package stores_test

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

var pruneFor = flag.Duration("prune.for", time.Minute, "how long BenchmarkPruningUnderLoad loads each store")

// BenchmarkPruningUnderLoad prints a table's size over time, while a replica adds random keys in batches as
// fast as it can, and it and another prune. The handler is empty, which is the worst case for pruning.
//
// The retention is a twelfth of the run. In a run of under five minutes so is autovacuum_naptime, on the whole server.
func BenchmarkPruningUnderLoad(b *testing.B) {
	const samples = 12
	for _, kind := range testdb.AndMySQL(testdb.Ungrouped) {
		b.Run(string(kind), func(b *testing.B) {
			db, retention := testdb.New(b, kind), *pruneFor/samples
			if kind != testdb.SQLite && !db.IsMySQL() && *pruneFor < 5*time.Minute {
				setNaptime(b, db, fmt.Sprintf("'%dms'", retention.Milliseconds()))
				defer setNaptime(b, db, "DEFAULT")
			}

			var (
				all       sync.WaitGroup
				load      keyLoad
				store     = db.Open(b, testdb.Options{})
				ctx, stop = context.WithCancel(b.Context())
			)
			defer all.Wait()
			defer stop()
			for range 3 {
				all.Go(func() { assert.NoError(b, load.run(ctx, letters.Of(store).Batches, retention)) })
			}
			for _, replica := range []dedup.Pruner{store, db.Open(b, testdb.Options{})} {
				all.Go(func() { dedup.RunPruner(ctx, replica, dedup.PrunerConfig{}) })
			}

			fmt.Printf("\n%s\n| Seconds | Keys a second | Added | Rows | MB | Slowest batch, ms |\n|--:|--:|--:|--:|--:|--:|\n", kind)
			var rows, before int
			start := time.Now()
			for i, last := 1, start; i <= samples; i++ {
				wait.Sleep(ctx, time.Until(start.Add(time.Duration(i)*retention)))
				added, now := int(load.added.Load()), time.Now()
				rows = db.Int(b, "SELECT count(*) FROM "+db.Table("processed_events"))
				fmt.Printf("| %.0f | %.0f | %d | %d | %d | %d |\n", now.Sub(start).Seconds(), float64(added-before)/now.Sub(last).Seconds(),
					added, rows, keyBytes(b, db)/1e6, load.takeSlowest().Milliseconds())
				before, last = added, now
			}
			rate := float64(before) / time.Since(start).Seconds()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rate, "keys/s")
			b.ReportMetric(float64(rows)/rate/retention.Seconds(), "retentions-kept")
		})
	}
}

// keyLoad is handlers that take batches of new keys.
type keyLoad struct {
	added atomic.Int64

	mu      sync.Mutex
	slowest time.Duration
}

func (l *keyLoad) run(ctx context.Context, store letters.Batcher, retention time.Duration) error {
	reqs, fingerprint := make([]dedup.Request, 200), make([]byte, 16)
	for ctx.Err() == nil {
		for i := range reqs {
			reqs[i] = dedup.Request{Key: dedup.Key{Consumer: "billing", ID: watermill.NewUUID()}, Fingerprint: fingerprint, Retention: retention}
		}
		began := time.Now()
		_, err := store.DoBatch(context.WithoutCancel(ctx), reqs, func(_ context.Context, claimed []int) error {
			l.added.Add(int64(len(claimed)))
			return nil
		})
		if err != nil {
			return err
		}
		l.mu.Lock()
		l.slowest = max(l.slowest, time.Since(began))
		l.mu.Unlock()
	}
	return nil
}

func (l *keyLoad) takeSlowest() (slowest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	slowest, l.slowest = l.slowest, 0
	return slowest
}

func setNaptime(b *testing.B, db *testdb.DB, value string) {
	b.Helper()
	db.Exec(b, "ALTER SYSTEM SET autovacuum_naptime = "+value)
	db.Exec(b, "SELECT pg_reload_conf()")
}

// keyBytes is the space that the table has taken, indexes included.
func keyBytes(b *testing.B, db *testdb.DB) int {
	b.Helper()
	switch {
	case db.Kind == testdb.SQLite:
		return db.Int(b, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
	case db.IsMySQL():
		db.Exec(b, "ANALYZE TABLE "+db.Table("processed_events"))
		return db.Int(b, "SELECT data_length + index_length FROM information_schema.tables WHERE table_name = $1", db.Table("processed_events"))
	default:
		return db.Int(b, "SELECT pg_total_relation_size($1::regclass)", db.Table("processed_events"))
	}
}
