package engine_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
)

// BenchmarkGroupMember has an empty handler, so it shows what a place in a full group costs.
func BenchmarkGroupMember(b *testing.B) {
	db := testkit.Postgres(b, testkit.PostgresURL(b))
	pool, err := pgxpool.New(b.Context(), db.With(b, "pool_max_conns", "4").URL)
	require.NoError(b, err)
	defer pool.Close()
	store, err := pgxstore.New(pool, pgxstore.Config{Schema: db.Schema, MaxGroup: 64})
	require.NoError(b, err)
	require.NoError(b, store.Migrate(b.Context()))

	var sent atomic.Int64
	b.ReportAllocs()
	b.SetParallelism(192)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			ctx, cancel := context.WithCancel(b.Context())
			req := dedup.Request{Key: dedup.Key{Consumer: "billing", ID: strconv.FormatInt(sent.Add(1), 10)}}
			_, err := store.Do(ctx, req, func(context.Context) (dedup.Result, error) { return dedup.Result{}, nil })
			cancel()
			assert.NoError(b, err)
		}
	})
}
