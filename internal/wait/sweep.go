package wait

import (
	"context"
	"time"
)

// PruningRest is the longest pause between two calls of a pruner. It outlasts SQLite's wait between
// two tries for its lock, so other processes get in.
const PruningRest = 100 * time.Millisecond

type sweepKey struct{}

// Sweep calls prune until it removes nothing. In a busy store more has always expired meanwhile, so
// prune should leave what has done so within the last [SweepAge].
func Sweep(ctx context.Context, prune func(context.Context) (int, error)) (total int, err error) {
	ctx = context.WithValue(ctx, sweepKey{}, time.Now())
	for {
		start := time.Now()
		removed, err := prune(ctx)
		if total += removed; err != nil || removed == 0 {
			return total, err
		}
		if !Sleep(ctx, min(time.Since(start), PruningRest)) {
			return total, ctx.Err()
		}
	}
}

// SweepAge returns how long ago the [Sweep] of ctx began, and 0 outside one.
func SweepAge(ctx context.Context) time.Duration {
	if began, sweeping := ctx.Value(sweepKey{}).(time.Time); sweeping {
		return time.Since(began)
	}
	return 0
}
