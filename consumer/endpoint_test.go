package consumer_test

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/testkit"
)

// function is one process of a handler that is pushed to. Its calls have ten seconds.
type function struct {
	t *testing.T
	*consumer.Worker
	*consumer.Endpoint
}

const callTime = 10 * time.Second

func newFunction(t *testing.T, store dedup.Store, config consumer.Config, h consumer.Handler) function {
	t.Helper()
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	worker, err := consumer.New(store, config)
	require.NoError(t, err)
	if h.Name = cmp.Or(h.Name, "billing"); h.Handle == nil && h.HandleBatch == nil {
		h.Handle = testkit.Apply
	}
	require.NoError(t, worker.Add(h))
	endpoint, err := worker.Endpoint(h.Name)
	require.NoError(t, err)
	return function{t, worker, endpoint}
}

// acks delivers messages, and reports for each whether it may be acked.
func (f function) acks(msgs ...*message.Message) (acked []bool) {
	for _, err := range f.answers(msgs...) {
		acked = append(acked, err == nil)
	}
	return acked
}

func (f function) answers(msgs ...*message.Message) []error { return f.within(callTime, msgs...) }

func (f function) within(limit time.Duration, msgs ...*message.Message) []error {
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	defer cancel()
	answers := f.Deliver(ctx, msgs...)
	require.NoError(f.t, ctx.Err(), "the answer came too late")
	return answers
}

func (f function) upkeep() {
	ctx, cancel := context.WithTimeout(f.t.Context(), callTime)
	defer cancel()
	require.NoError(f.t, f.Upkeep(ctx))
	require.NoError(f.t, ctx.Err(), "the answer came too late")
}

var (
	ordersQueue = origin.Queue{Name: "the queue region/account/orders", System: origin.SQS, Keeps: 28 * 24 * time.Hour}
	lastChance  = origin.Queue{Name: ordersQueue.Name, System: origin.SQS, Keeps: ordersQueue.Keeps, MaxDeliveries: 1}
)

// pushed returns events of a queue. An ID such as a-1 has the ordering key a.
func pushed(q origin.Queue, ids ...string) (msgs []*message.Message) {
	for _, id := range ids {
		delivery := consumer.Delivery{Attempt: 1, BrokerID: id, SentAt: time.Now()}
		if key, _, ordered := strings.Cut(id, "-"); ordered && key != "event" {
			delivery.OrderingKey = key
		}
		msg := testkit.Event(id)
		msg.SetContext(origin.WithQueue(consumer.WithDelivery(context.Background(), delivery), q))
		msgs = append(msgs, msg)
	}
	return msgs
}

// script is a handler that fails the events in broken, and notes the order of the others.
type script struct {
	takes  time.Duration
	broken sync.Map

	mu  sync.Mutex
	ran []string
}

func (s *script) handle(msg *message.Message) error {
	select {
	case <-time.After(s.takes):
	case <-msg.Context().Done():
		return msg.Context().Err()
	}
	if _, broken := s.broken.Load(string(msg.Payload)); broken {
		return errBug
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ran = append(s.ran, string(msg.Payload))
	return testkit.Apply(msg)
}

func breaking(ids ...string) *script {
	s := &script{}
	for _, id := range ids {
		s.broken.Store(id, true)
	}
	return s
}

func TestPushedMessagesRunInParallelButInOrderOfTheirKey(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		s := &script{takes: time.Second}
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{Handle: s.handle})
		began := time.Now()
		require.NotContains(t, f.acks(pushed(ordersQueue, "a-3", "x", "y", "a-1", "b-1", "a-2", "x")...), false)
		require.Equal(t, 3*time.Second, time.Since(began))
		require.Equal(t, []string{"a-1", "a-2", "a-3", "b-1", "x", "y"}, store.Ledger())
		require.Equal(t, []string{"a-3", "a-1", "a-2"}, slices.DeleteFunc(s.ran, func(id string) bool { return id[0] != 'a' }))
	})
}

func TestAPushedFailureTakesOnlyTheRestOfItsKeyWithIt(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{Handle: breaking("a-2").handle})
		require.Equal(t, []bool{true, false, true, false}, f.acks(pushed(ordersQueue, "a-1", "a-2", "b-1", "a-3")...))
		require.Equal(t, []string{"a-1", "b-1"}, store.Ledger())

		fair := ordersQueue
		fair.Unordered = true
		require.Equal(t, []bool{false, true}, f.acks(pushed(fair, "a-2", "a-3")...))
	})
}

func TestAnyProcessRunsALineOfPushedLettersInOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		s := breaking("a-1")
		h := consumer.Handler{Handle: s.handle}
		first, second := newFunction(t, store, consumer.Config{}, h), newFunction(t, store, consumer.Config{}, h)
		second.upkeep() // it now believes that no key has letters
		require.Equal(t, []bool{true, true}, first.acks(pushed(lastChance, "a-1", "a-2")...))
		require.Equal(t, []bool{true}, second.acks(pushed(lastChance, "a-3")...))
		require.Empty(t, store.Ledger())

		s.broken.Clear()
		time.Sleep(time.Minute)
		require.Empty(t, store.Ledger(), "something ran between calls")
		newFunction(t, store, consumer.Config{}, h).upkeep()
		require.Equal(t, []string{"a-1", "a-2", "a-3"}, s.ran)
		require.Empty(t, openLetters(t, store))
	})
}

func TestAHandlerTooSlowForItsCallIsParked(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{Handle: (&script{takes: time.Hour}).handle, Retry: consumer.Retry{MaxAttempts: 3}})
		require.Equal(t, []bool{false}, f.acks(pushed(ordersQueue, "x")...))
		require.Equal(t, []bool{true}, f.acks(pushed(lastChance, "x")...))
		time.Sleep(time.Minute)
		f.acks(pushed(ordersQueue)...) // its share ends long before the letter does
		l := onlyLetter(t, store)
		require.Equal(t, deadletter.StateParked, l.State)
		require.Equal(t, 3, l.Attempts)
		require.Contains(t, l.LastError, "ran past its timeout of 8s")
	})
}

func TestWhatACallHasNoTimeForGoesBackOrIsStored(t *testing.T) {
	for name, q := range map[string]origin.Queue{"back": ordersQueue, "stored": lastChance} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, store *testkit.Memory) {
				h := consumer.Handler{Handle: (&script{takes: 1100 * time.Millisecond}).handle, Concurrency: 1, Retry: consumer.Retry{MaxAttempts: 1}}
				f := newFunction(t, store, consumer.Config{}, h)
				acked := slices.DeleteFunc(f.acks(pushed(q, eventIDs(10)...)...), func(ok bool) bool { return !ok })
				require.Len(t, store.Ledger(), 6)
				require.Len(t, openLetters(t, store), len(acked)-6)
				if name == "back" {
					require.Len(t, acked, 6)
					require.NotContains(t, f.acks(pushed(q, eventIDs(10)...)...), false)
				} else {
					require.Len(t, acked, 10)
					time.Sleep(time.Second)
					f.upkeep()
				}
				require.Equal(t, eventIDs(10), store.Ledger())
			})
		})
	}
}

func TestAHandlerThatIgnoresItsContextCostsOnlyItsOwnAnswer(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{Handle: func(msg *message.Message) error {
			if string(msg.Payload) == "deaf" {
				time.Sleep(10 * time.Minute)
			}
			return testkit.Apply(msg)
		}})
		require.Equal(t, []bool{false, true}, f.acks(pushed(ordersQueue, "deaf", "x")...))
		time.Sleep(2 * time.Minute)
		require.True(t, f.Stuck())
		require.ErrorContains(t, f.Upkeep(t.Context()), "ignores its context")
		time.Sleep(time.Hour)
		require.False(t, f.Stuck())
		require.Equal(t, []string{"x"}, store.Ledger())
	})
}

func TestACallWaitsOutAnOutageForAsLongAsItCan(t *testing.T) {
	inBubble(t, func(t *testing.T, memory *testkit.Memory) {
		store := &failable{Memory: memory}
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{})
		store.down.Store(true)
		require.ErrorIs(t, f.answers(pushed(ordersQueue, "x")...)[0], dedup.ErrUnavailable)
		require.Equal(t, http.StatusServiceUnavailable, testkit.Probe(f.Readiness()))

		store.down.Store(false)
		require.Equal(t, []bool{true}, f.acks(pushed(ordersQueue, "x")...))
		require.Equal(t, http.StatusOK, testkit.Probe(f.Readiness()))

		store.down.Store(true)
		require.Equal(t, []bool{false}, f.acks(pushed(ordersQueue, "7")...))
		time.AfterFunc(3*time.Second, func() { store.down.Store(false) })
		require.Equal(t, []bool{true}, f.acks(pushed(ordersQueue, "y")...))
		require.Equal(t, []string{"x", "y"}, memory.Ledger())
		require.Empty(t, openLetters(t, memory))
	})
}

func TestAPausedHandlerStoresWhatIsPushed(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		s := &script{}
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{Handle: s.handle})
		bare := newFunction(t, store, consumer.Config{NoParking: true}, consumer.Handler{})
		f.upkeep()
		setPaused(t, store, letters.Pause{At: time.Now()})
		time.Sleep(2 * time.Second)
		require.Equal(t, []bool{true, true}, f.acks(pushed(ordersQueue, "a-1", "a-2")...))
		require.ErrorContains(t, bare.answers(pushed(ordersQueue, "x")...)[0], "paused")
		f.upkeep()
		require.Empty(t, store.Ledger())

		setPaused(t, store, letters.Pause{})
		time.Sleep(2 * time.Second)
		f.upkeep()
		require.Equal(t, []string{"a-1", "a-2"}, s.ran)
	})
}

func TestAThrottledHandlerStoresWhatIsPushedAndTriesLittle(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		var calls atomic.Int64
		s := breaking(eventIDs(500)...)
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{Handle: func(msg *message.Message) error {
			calls.Add(1)
			time.Sleep(5 * time.Millisecond)
			return s.handle(msg)
		}})
		require.NotContains(t, f.acks(pushed(lastChance, eventIDs(400)...)...), false)
		require.NotContains(t, f.acks(pushed(ordersQueue, eventIDs(500)[400:]...)...), false)
		require.Less(t, calls.Load(), int64(50))

		s.broken.Clear()
		time.Sleep(time.Minute)
		f.upkeep()
		require.Equal(t, eventIDs(500), store.Ledger())
	})
}

func TestARenamedHandlerIsRefusedItsPushes(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		old := newFunction(t, store, consumer.Config{}, consumer.Handler{})
		old.acks(pushed(ordersQueue, "x")...)
		time.Sleep(time.Hour)
		old.upkeep() // with no word of the queue

		renamed := newFunction(t, store, consumer.Config{}, consumer.Handler{Name: "billing-v2"})
		renamed.upkeep()
		for range 2 {
			require.ErrorContains(t, renamed.answers(pushed(ordersQueue, "x")...)[0], `recorded for consumer "billing"`)
		}
		require.Equal(t, []string{"x"}, store.Ledger())
	})
}

func TestPushesAreRefusedToAShortRetention(t *testing.T) {
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		f := newFunction(t, store, consumer.Config{}, consumer.Handler{Retention: time.Hour})
		require.ErrorContains(t, f.answers(pushed(ordersQueue, "x")...)[0], "AllowShortRetention")
		require.Empty(t, openLetters(t, store))
	})
}

func TestOnlyAHandlerWithoutASubscriptionHasAnEndpoint(t *testing.T) {
	worker := testkit.NewWorker(t, testkit.NewMemory(), consumer.Config{}, consumer.Handler{})
	_, err := worker.Endpoint("billing")
	require.ErrorContains(t, err, "leave both out")
	_, err = worker.Endpoint("biling")
	require.ErrorContains(t, err, `no handler "biling"`)
	require.ErrorContains(t, worker.Add(consumer.Handler{Name: "billing", Handle: testkit.Apply}), "two handlers are named")
}
