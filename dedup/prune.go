package dedup

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/oncemill/oncemill/internal/wait"
)

// Pruner is a store whose expired keys stay until they are removed.
type Pruner interface {
	// Prune removes as much of what has expired as it can in a moment, and returns how much.
	// It returns 0 without waiting if another replica is pruning.
	Prune(ctx context.Context) (int, error)
}

// PrunerConfig configures [RunPruner]. The zero value works.
type PrunerConfig struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Interval is the mean pause after nothing was left to remove, for a store in which few keys
	// expire. Where many do, it is a second. The default, used unless it is positive, is one minute.
	Interval time.Duration

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

const (
	// busyInterval follows a round that removed manyKeys, so that a busy store's keys go as they expire.
	busyInterval = time.Second
	manyKeys     = 1000
)

// RunPruner removes expired keys until ctx ends. Start it in every replica:
//
//	go dedup.RunPruner(ctx, store, dedup.PrunerConfig{})
//
// It logs failures and tries again after the interval.
func RunPruner(ctx context.Context, store Pruner, config PrunerConfig) {
	if config.Interval <= 0 {
		config.Interval = time.Minute
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())

	for pause := busyInterval; ; {
		switch removed, err := catchUp(ctx, store); {
		case ctx.Err() != nil:
			return
		case err != nil:
			config.Logger.WarnContext(ctx, "oncemill: could not remove expired keys", "error", err)
			pause = config.Interval
		case removed >= manyKeys:
			pause = busyInterval
		default:
			pause *= 2
		}
		pause = min(pause, config.Interval)
		if !wait.Sleep(ctx, pause/2+rand.N(pause)) {
			return
		}
	}
}

// catchUp prunes until a call finds much less than an earlier one did. It cannot wait for one
// that finds nothing, since in a busy store more has always expired meanwhile.
func catchUp(ctx context.Context, store Pruner) (total int, err error) {
	for most := 0; ; {
		start := time.Now()
		removed, err := store.Prune(ctx)
		total, most = total+removed, max(most, removed)
		if err != nil || removed <= most/4 || !wait.Sleep(ctx, min(time.Since(start), wait.PruningRest)) {
			return total, err
		}
	}
}
