package redisstore

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// lookupBatch bounds a pipeline, and so the time for which others wait behind it.
const lookupBatch = 200

// Lookup implements [dedup.Inspector].
func (s *Store) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	found := map[dedup.Key]dedup.Record{}
	for batch := range slices.Chunk(keys, lookupBatch) {
		pipeline := s.client.Pipeline()
		replies := make([]*redis.Cmd, len(batch))
		for i, key := range batch {
			if err := key.Validate(); err != nil {
				return nil, err
			}
			// A pipeline cannot fall back when a server does not know a script's hash.
			replies[i] = lookupScript.Eval(ctx, pipeline, []string{s.name(key)})
		}
		if _, err := pipeline.Exec(ctx); err != nil {
			return nil, unavailable(ctx, "looking up keys", err)
		}
		for i, reply := range replies {
			state, record, err := readRecord(reply)
			if err != nil {
				return nil, unavailable(ctx, "looking up keys", err)
			}
			if state != stateFree && state != stateRunning {
				found[batch[i]] = record
			}
		}
	}
	return found, nil
}

func (s *Store) unfinished(ctx context.Context, key dedup.Key) (letters.Lease, error) {
	state, record, err := readRecord(lookupScript.Run(ctx, s.client, []string{s.name(key)}))
	if err != nil || state == stateDone || record.ProcessedAt.UnixMilli() == 0 {
		return letters.Lease{}, unavailable(ctx, "looking for a lease", err)
	}
	return letters.Lease{BeganAt: record.ProcessedAt, Lapsed: state != stateRunning}, nil
}

// PrunedThrough implements [dedup.Inspector]. Redis does not say what has expired,
// so this is the time less the shortest retention that the consumer has ever used.
// It is no earlier than the start of a server without an append-only file. If a
// server reports that it has evicted keys, any may be gone, and it is now. Nor is it
// earlier than the time since which imported keys are complete.
func (s *Store) PrunedThrough(ctx context.Context, consumer string) (time.Time, error) {
	servers, err := s.describeServers(ctx)
	if err != nil {
		return time.Time{}, unavailable(ctx, "asking about lost keys", err)
	}
	intact := time.Duration(math.MaxInt64)
	for _, server := range servers {
		if kept, lossy := server.keptFor(); lossy {
			intact = min(intact, kept)
		}
	}
	horizon, err := horizonScript.Run(ctx, s.client, []string{s.retentionName(consumer)}, milliseconds(defaultRetention), intact.Milliseconds()).Int64()
	if err != nil {
		return time.Time{}, unavailable(ctx, "reading the retention", err)
	}
	mark, err := markScript.Run(ctx, s.client, []string{s.markName(consumer)}, 0).Int64()
	if err != nil {
		return time.Time{}, unavailable(ctx, "reading how far keys are missing", err)
	}
	if mark > 0 { // or there is none
		horizon = max(horizon, mark)
	}
	return time.UnixMilli(horizon).UTC(), nil
}

func (s *Store) markPruned(ctx context.Context, consumer string, through time.Time) error {
	err := markScript.Run(ctx, s.client, []string{s.markName(consumer)}, through.UnixMilli()).Err()
	return unavailable(ctx, "marking how far keys are missing", err)
}

// Forget removes a key that is done, so that its function runs again, and reports
// whether there was one. It leaves a running or held key alone.
func (s *Store) Forget(ctx context.Context, key dedup.Key) (bool, error) {
	return s.change(ctx, "forgetting a key", removeScript, key, stateDone)
}

// Settle implements [dedup.Settler].
func (s *Store) Settle(ctx context.Context, key dedup.Key, as dedup.Settlement) (bool, error) {
	if as.Done {
		return s.change(ctx, "settling a key", settleDoneScript, key)
	}
	return s.change(ctx, "settling a key", removeScript, key, stateHeld)
}
