package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/internal/wait"
)

// seated is a store whose calls wait for one of three slots, as in a SQL store.
type seated struct {
	*testkit.Memory
	letters.Handle
	slots *wait.Slots
}

type seatedPool struct{ smallPool }

func (seatedPool) Lookahead() int { return 3 }

type seatedBatches struct {
	letters.Batcher
	slots *wait.Slots
}

func withSeats(store *testkit.Memory) seated {
	slots, b := wait.NewSlots(3), letters.Of(store)
	b.Pool, b.Batches = seatedPool{smallPool{b.Pool}}, seatedBatches{b.Batches, slots}
	return seated{store, letters.Hold(b), slots}
}

func (s seated) Do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	free, err := s.slots.Take(ctx, req.Key.Consumer, false)
	if err != nil {
		return dedup.Record{}, err
	}
	defer free()
	return s.Memory.Do(ctx, req, fn)
}

func (s seatedBatches) DoBatch(ctx context.Context, reqs []dedup.Request, fn letters.BatchFunc) ([]dedup.Record, error) {
	free, err := s.slots.Take(ctx, reqs[0].Key.Consumer, false)
	if err != nil {
		return nil, err
	}
	defer free()
	return s.Batcher.DoBatch(ctx, reqs, fn)
}

func TestALeasedStoreRunsNoMoreAtOnceForItsPoolsLookahead(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		leased := struct {
			*testkit.Memory
			dedup.Settler
		}{Memory: store.With(letters.Backend{Pool: letters.Of(withSeats(store)).Pool})}
		quick := &backlog{takes: quickRun}
		testkit.StartWorker(t, leased, consumer.Config{}, quick.handler("quick"))
		assert.InDelta(t, 3, slotsUsed(20*quickRun, quick)[0], 0.3)
	})
}

func TestNothingThatWaitedInTheStoreStartsAfterAPause(t *testing.T) {
	for name, h := range map[string]consumer.Handler{
		"a message": {Handle: testkit.Apply},
		"a batch":   {HandleBatch: func(context.Context, []*message.Message) error { return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, memory *testkit.Memory) {
				store, line, metrics := withSeats(memory), testkit.NewLine(), testkit.NewMetrics()
				h.Subscriber = line
				testkit.StartWorker(t, store, consumer.Config{MeterProvider: metrics}, h)
				outcomes := func() []int {
					time.Sleep(time.Minute)
					counts := metrics.Counts(t)
					return []int{counts["oncemill.messages{billing,processed}"], counts["oncemill.messages{billing,failed}"]}
				}

				free, err := store.slots.Take(t.Context(), "another", true)
				require.NoError(t, err)
				msg := line.Send(t, testkit.Event("7"), consumer.Delivery{})
				time.Sleep(time.Second)
				setPause(t, store, letters.Pause{At: time.Now(), By: "ann"})
				time.Sleep(5 * time.Second)
				free()
				assert.Equal(t, []int{0, 0}, outcomes())

				setPause(t, store, letters.Pause{})
				assert.True(t, testkit.Acked(t, msg))
				assert.Equal(t, []int{1, 0}, outcomes())
			})
		})
	}
}

func TestAHandlerThatTurnsSlowHoldsUpAQuickOneForOneRun(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		var slow atomic.Bool
		line, hog := testkit.NewLine(), consumer.Handler{Name: "hog", Subscriber: &backlog{}, Handle: func(*message.Message) error {
			if time.Sleep(quickRun); slow.Load() {
				time.Sleep(slowRun)
			}
			return nil
		}}
		testkit.StartWorker(t, withSeats(store), consumer.Config{}, hog, consumer.Handler{Subscriber: line})
		require.True(t, line.Deliver(t, testkit.Event("before")))
		time.Sleep(3 * quickRun)

		slow.Store(true)
		time.Sleep(slowRun + 5*quickRun)
		began := time.Now()
		require.True(t, line.Deliver(t, testkit.Event("after")))
		assert.Zero(t, time.Since(began))
	})
}
