package compat

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/redisstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/internal/leasetest"
)

// redisLine is a key without its prefix, a field if it is a hash, and a value. It
// has no time to live.
const redisLine = "%q %q %q"

func TestRedisData(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		client, prefix, open := newRedis(t)
		writeLeases(t, open)
		writeStamp(t, open(dedup.LeaseConfig{}))
		names, err := client.Keys(t.Context(), prefix+"*").Result()
		require.NoError(t, err)
		var lines []string
		for _, name := range names {
			fields, err := client.HGetAll(t.Context(), name).Result()
			if redis.HasErrorPrefix(err, "WRONGTYPE") {
				fields = map[string]string{}
				fields[""], err = client.Get(t.Context(), name).Result()
			}
			require.NoError(t, err)
			for field, value := range fields {
				lines = append(lines, fmt.Sprintf(redisLine, strings.TrimPrefix(name, prefix), field, value))
			}
		}
		slices.Sort(lines)
		r.write(t, "redis.txt", lines...)
	}, func(t *testing.T, r release) {
		client, prefix, open := newRedis(t)
		for _, line := range r.lines(t, "redis.txt") {
			var name, field, value string
			_, err := fmt.Sscanf(line, redisLine, &name, &field, &value)
			require.NoError(t, err)
			if field == "" {
				require.NoError(t, client.Set(t.Context(), prefix+name, value, 0).Err())
			} else {
				require.NoError(t, client.HSet(t.Context(), prefix+name, field, value).Err())
			}
		}
		checkStamp(t, r, open(dedup.LeaseConfig{}))
		checkLeases(t, open)
	})
}

func newRedis(t *testing.T) (client redis.UniversalClient, prefix string, open leasetest.Open) {
	t.Helper()
	client, prefix = leasetest.RedisClient(t), "test-"+rand.Text()
	return client, prefix, func(lease dedup.LeaseConfig) leasetest.Store {
		store, err := redisstore.New(client, redisstore.Config{Prefix: prefix, Lease: lease, Logger: silent})
		require.NoError(t, err)
		return store
	}
}
