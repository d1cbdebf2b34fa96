package dedup_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
)

type prunerFunc func() (int, error)

func (f prunerFunc) Prune(context.Context) (int, error) { return f() }

func TestRunPruner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const (
			work = time.Second
			rest = 100 * time.Millisecond
		)
		calls := []struct {
			removed int
			err     error
			pause   time.Duration // the mean
		}{
			{40_000, nil, rest}, {20_000, nil, rest},
			{3000, nil, time.Second}, // that is what expired meanwhile
			{10, nil, rest}, {10, nil, rest}, {0, nil, 2 * time.Second},
			{0, nil, 4 * time.Second}, {0, nil, 8 * time.Second}, {0, nil, 16 * time.Second}, {0, nil, 32 * time.Second},
			{0, nil, time.Minute}, {0, nil, time.Minute},
			{1000, nil, rest}, {0, nil, time.Second},
			{0, errDeclined, time.Minute},
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var (
			log    testkit.Log
			starts []time.Time
		)
		dedup.RunPruner(ctx, prunerFunc(func() (int, error) {
			if starts = append(starts, time.Now()); len(starts) > len(calls) {
				stop()
				return 0, ctx.Err()
			}
			time.Sleep(work)
			return calls[len(starts)-1].removed, calls[len(starts)-1].err
		}), dedup.PrunerConfig{Logger: log.Logger()})

		for i, call := range calls {
			require.WithinDuration(t, starts[i].Add(work+call.pause), starts[i+1], call.pause/2, "after call %d", i)
		}
		require.Regexp(t, `^[^\n]*could not remove expired keys" error=declined\n$`, log.String())
	})
}
