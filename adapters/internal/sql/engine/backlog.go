package engine

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"
)

const (
	// largeBatch spreads a round trip over enough rows that a slow link or a busy process cannot
	// hold pruning back.
	largeBatch = 2000

	// stint is how long a transaction goes on with a backlog, and so how long a late copy of an
	// expired key may wait. shortStint is for where all handlers wait meanwhile.
	stint      = 500 * time.Millisecond
	shortStint = 150 * time.Millisecond

	// slotPatience gives up on handlers so slow that small batches keep up with them.
	slotPatience = 2 * time.Second

	// unlimitedPasses is how many may run at once on a pool without a limit.
	unlimitedPasses = 8
)

// pruneBacklog works on tables for a stint. Each of its passes waits for a slot as if it were a consumer. So it leaves
// the free connection free, and the more there is to remove, the less room there is to add.
func (s *Store) pruneBacklog(ctx context.Context, tables []expiring, began time.Time) (removed int, err error) {
	capacity := s.driver.Capacity()
	limit, most := stint, cmp.Or(slotsOf(capacity), unlimitedPasses)
	if capacity.OneWriter || most == 1 {
		limit, most = shortStint, 1
	}
	free, ok := s.slotForPass(ctx, 0, slotPatience)
	if !ok {
		return 0, ctx.Err()
	}

	var (
		table  = tables[0].table
		before = s.storedBookmark(table)
		work   = pass{tables: tables, batch: largeBatch, until: time.Now().Add(limit)}
		done   = make([]pruning, min(1+before.helpers, most))
		errs   = make([]error, len(done))
		others sync.WaitGroup
	)
	for i := 1; i < len(done); i++ {
		others.Go(func() {
			if free, ok := s.slotForPass(ctx, i, limit/2); ok {
				defer free()
				done[i], errs[i] = s.prune(ctx, work)
			}
		})
	}
	first := work
	first.locks = true
	done[0], errs[0] = s.prune(ctx, first)
	free()
	others.Wait()

	if after := s.storedBookmark(table); !after.from.IsZero() {
		gain := float64(after.from.Sub(before.from)) / float64(time.Since(began))
		after.helpers = helpersAfter(len(done)-1, len(done[0].tables) > 0, gain)
		s.bookmarks.Store(table, after)
	}
	for _, p := range done {
		removed += p.removed
	}
	return removed, errors.Join(errs...)
}

// helpersAfter takes a stint's gain: how many seconds' worth of expiries it has removed in each second.
// Where a key costs as much to remove as to add, one connection cannot keep up with several.
func helpersAfter(helpers int, behind bool, gain float64) int {
	switch {
	case !behind, gain > 4:
		return max(helpers-1, 0)
	case gain < 1.5: // the rest between two stints takes up the margin
		return helpers + 1
	default:
		return helpers
	}
}

// slotForPass uses names that no consumer can have.
func (s *Store) slotForPass(ctx context.Context, n int, patience time.Duration) (free func(), ok bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	free, err := s.takeSlot(ctx, "\x00pruning "+strconv.Itoa(n))
	return free, err == nil
}
