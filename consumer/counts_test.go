package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
)

// metered is reports that show what their meter has saved, and have letters without a cause.
type metered struct {
	letters.Reports
	meter          *letters.Meter
	saved, unfiled atomic.Int64
}

func (r *metered) Meter() *letters.Meter { return r.meter }

func (r *metered) FileCauses(context.Context) (int, error) {
	n := min(r.unfiled.Load(), letters.PageSize)
	r.unfiled.Add(-n)
	return int(n), nil
}

func withMeter(store *testkit.Memory) (consumer.Config, *metered) {
	reports := &metered{Reports: letters.Of(store).Reports}
	reports.meter = letters.NewMeter(func(_ context.Context, readings []letters.Reading, _ []letters.TroubleReading) error {
		for _, r := range readings {
			reports.saved.Store(r.Processed)
		}
		return nil
	})
	return consumer.Config{Letters: store.With(letters.Backend{Reports: reports})}, reports
}

func TestCountsAreSavedWhenAWorkerEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		config, reports := withMeter(store)
		line := testkit.NewLine()
		worker := testkit.StartWorker(t, testkit.NewMemory(), config, consumer.Handler{Subscriber: line})
		require.True(t, line.Deliver(t, testkit.Event("a")))
		require.Zero(t, reports.saved.Load(), "no message waits for its count")
		worker.Stop(t)
		require.EqualValues(t, 1, reports.saved.Load())
	})
}

func TestCountsAreSavedWhenAPushedCallEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		config, reports := withMeter(store)
		worker, err := consumer.New(testkit.NewMemory(), config)
		require.NoError(t, err)
		require.NoError(t, worker.Add(consumer.Handler{Name: "billing", Handle: testkit.Apply}))
		endpoint, err := worker.Endpoint("billing")
		require.NoError(t, err)
		for i, id := range []string{"a", "b"} {
			require.Equal(t, []error{nil}, endpoint.Deliver(t.Context(), testkit.Event(id)))
			require.EqualValues(t, i+1, reports.saved.Load())
		}
	})
}

func TestTheOverviewLearnsThatAWorkerCannotReceive(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		line := &reading{Line: testkit.NewLine()}
		testkit.StartWorker(t, store, consumer.Config{}, consumer.Handler{Subscriber: line})
		for _, c := range []struct {
			err  error
			want letters.Hindrance
		}{{errBug, letters.CannotReceive}, {nil, ""}} {
			line.failFor(time.Minute, c.err)
			time.Sleep(letters.FlushEvery)
			o, err := letters.Of(store).Reports.Overview(t.Context(), letters.Intervals{}, 0)
			require.NoError(t, err)
			require.Equal(t, c.want, o.Of("billing").Hindrance)
		}
	})
}

func TestAWorkerFilesTheCausesOfOldLetters(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		config, reports := withMeter(store)
		reports.unfiled.Store(5 * letters.PageSize)
		testkit.StartWorker(t, store, config, consumer.Handler{})
		time.Sleep(time.Minute)
		require.Zero(t, reports.unfiled.Load())
	})
}
