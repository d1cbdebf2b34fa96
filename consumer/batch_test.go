package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/testkit"
)

func TestBatchesAreWhatWaitsInOrderAndWithinLimits(t *testing.T) {
	initial := func(msg *message.Message) (string, error) { return string(msg.Payload[:1]), nil }
	name := func(msg *message.Message) string { return string(msg.Payload[:1]) }
	many := strings.Join(numbered("e", 300), " ")
	for title, test := range map[string]struct {
		consumer.Handler
		send string
		want []string
	}{
		"by default": {consumer.Handler{}, many, []string{many[:256*7-1], many[256*7:]}},
		"count":      {consumer.Handler{MaxBatch: 2}, "a b c", []string{"a b", "c"}},
		"bytes":      {consumer.Handler{MaxBatchBytes: 50}, "a b c over-the-limit d", []string{"a b", "c", "over-the-limit", "d"}},
		"scope":      {consumer.Handler{Scope: initial}, "a1 b1 a2 b2", []string{"a1 a2", "b1 b2"}},
		"copies":     {consumer.Handler{}, "a first b a c", []string{"a b c"}},
		"order":      {consumer.Handler{OrderingKey: name}, "a1 a2 b1 c1", []string{"a1 b1 c1", "a2"}},
	} {
		t.Run(title, func(t *testing.T) {
			withClerk(t, func(c *clerk) {
				c.start(consumer.Config{}, test.Handler)
				require.Empty(c, c.nacked(c.pile(events(test.send)...)))
				require.Equal(c, test.want, c.batches())
				require.Equal(c, strings.Join(test.want, " "), c.ledger())
			})
		})
	}
}

func TestALoneMessageWaitsForNoBatch(t *testing.T) {
	withClerk(t, func(c *clerk) {
		c.start(consumer.Config{}, consumer.Handler{})
		began := time.Now()
		require.True(c, c.line.Deliver(c, testkit.Event("a")))
		require.Equal(c, time.Second, time.Since(began))
	})
}

func TestBatchesOfOneEntityDoNotOverlap(t *testing.T) {
	withClerk(t, func(c *clerk) {
		c.start(consumer.Config{}, consumer.Handler{Concurrency: 4, Entity: func(msg *message.Message) string { return string(msg.Payload[:1]) }})
		require.Empty(c, c.nacked(c.pile(events("f1 b f2")...)))
		require.Equal(c, []string{"b", "f1 f2"}, c.batches())
	})
}

func TestAConflictInABatchIsParkedAlone(t *testing.T) {
	withClerk(t, func(c *clerk) {
		c.start(consumer.Config{}, consumer.Handler{})
		msgs := events("a a first b")
		msgs[1].Payload, msgs[2].Payload = []byte("other"), []byte("another")
		require.Empty(c, c.nacked(c.pile(msgs...)))
		require.Equal(c, []string{"a b"}, c.batches())
		require.Len(c, openLetters(c.T, c.store), 2)
	})
}

func TestCopiesInProgressElsewhereCostABatchOneWait(t *testing.T) {
	withClerk(t, func(c *clerk) {
		for _, id := range []string{"a", "b", "d"} {
			go c.store.Do(c.Context(), dedup.Request{Key: dedup.Key{Consumer: "billing", ID: id}}, func(ctx context.Context) (dedup.Result, error) { //nolint:errcheck,unparam // it never ends
				<-ctx.Done()
				return dedup.Result{}, ctx.Err()
			})
		}
		c.start(consumer.Config{}, consumer.Handler{})
		sent, began := c.pile(events("a b c d")...), time.Now()
		require.False(c, testkit.Acked(c, sent[3]))
		require.Less(c, time.Since(began), 13*time.Second)
		require.Equal(c, "a b d", c.nacked(sent))
		require.Equal(c, []string{"c"}, c.batches())
	})
}

func TestOnlyTheCulpritOfABatchPays(t *testing.T) {
	type fault = func(context.Context, *message.Message) error
	var (
		returns = func(err error) fault { return func(context.Context, *message.Message) error { return err } }
		halved  = []string{"a b 7 d e", "a b", "7 d e", "7", "d e"}
		named   = []string{"a b 7 d e", "a b d e", "7"}
	)
	for title, test := range map[string]struct {
		fault  fault
		calls  []string
		letter deadletter.State // or else it is nacked, with one attempt counted
	}{
		"an error":               {returns(errBug), halved, ""},
		"a panic":                {func(context.Context, *message.Message) error { panic("oh") }, halved, ""},
		"permanent":              {returns(errFatal), halved, deadletter.StateParked},
		"retry after":            {returns(dedup.RetryAfter(errBug, time.Hour)), halved, deadletter.StateRetrying},
		"another store's outage": {returns(dedup.ErrUnavailable), halved, ""},
		"a stranger named":       {returns(consumer.Blame(testkit.Event("a"), errBug)), halved, ""},
		"named":                  {func(_ context.Context, msg *message.Message) error { return consumer.Blame(msg, errBug) }, named, ""},
		"nacked":                 {func(_ context.Context, msg *message.Message) error { msg.Nack(); return nil }, named, ""},
		"named inside a mark": {func(_ context.Context, msg *message.Message) error {
			return dedup.Permanent(consumer.Blame(msg, errBug))
		}, named, deadletter.StateParked},
		"a timeout": {func(_ context.Context, msg *message.Message) error {
			<-msg.Context().Done()
			return consumer.Blame(msg, errBug)
		}, []string{"a b 7 d e", "a", "b", "7", "d", "e"}, ""},
	} {
		t.Run(title, func(t *testing.T) {
			withClerk(t, func(c *clerk) {
				c.on("7", test.fault)
				metrics := testkit.NewMetrics()
				c.start(consumer.Config{MeterProvider: metrics}, consumer.Handler{Timeout: 2 * time.Second})
				nacked := c.nacked(c.pile(events("a b 7 d e")...))

				require.Equal(c, test.calls, c.batches())
				require.Equal(c, "a b d e", c.ledger())
				counts := metrics.Counts(c)
				require.Equal(c, []int{5, 1}, []int{counts["oncemill.messages{billing,processed}"], counts["oncemill.messages{billing,failed}"]})
				if test.letter != "" {
					require.Empty(c, nacked)
					require.Equal(c, test.letter, onlyLetter(c.T, c.store).State)
					return
				}
				require.Equal(c, "7", nacked)
				require.Equal(c, 1, countedFailures(c.T, c.store))
			})
		})
	}
}

// On PostgreSQL, every statement fails after the first that does.
func TestANamedMessagePaysOnlyIfItFailsAlone(t *testing.T) {
	for send, calls := range map[string][]string{
		"a b 7 d": {"a b 7 d", "a b", "7", "d"},
		"7 a b d": {"7 a b d", "7", "a", "b", "d"},
	} {
		withClerk(t, func(c *clerk) {
			c.then = func(_ context.Context, msgs []*message.Message) (err error) {
				for _, msg := range msgs {
					if err != nil || string(msg.Payload) == "7" {
						err = errors.Join(err, consumer.Blame(msg, errFatal))
					}
				}
				slices.Reverse(msgs)
				return errors.Join(err, consumer.Blame(msgs[0], nil))
			}
			c.start(consumer.Config{}, consumer.Handler{})
			require.Empty(c, c.nacked(c.pile(events(send)...)))
			require.Equal(c, calls, c.batches())
			require.Equal(c, "a b d", c.ledger())
			require.Equal(c, "7", string(onlyLetter(c.T, c.store).Payload))
		})
	}
}

func TestBatchesShrinkToFitTheTimeoutAndGrowBack(t *testing.T) {
	withClerk(t, func(c *clerk) {
		c.then = func(_ context.Context, msgs []*message.Message) error {
			if msgs[0].Payload[0] == 's' {
				time.Sleep(time.Duration(len(msgs)) * 4 * time.Second)
			}
			return nil
		}
		c.start(consumer.Config{}, consumer.Handler{Timeout: 10 * time.Second, MaxBatch: 4})
		c.pile(events("s1 s2 s3 s4 s5 s6 s7 s8 a b c d e f")...)
		time.Sleep(time.Hour)
		require.Equal(c, []string{"s1 s2 s3 s4", "s1", "s2", "s3", "s4", "s5 s6", "s7 s8", "a b", "c d e f"}, c.batches())
	})
}

func TestTheBreakerStopsTheHalvingOfABatchThatAllFails(t *testing.T) {
	withClerk(t, func(c *clerk) {
		c.failOn("e", errBug)
		c.start(consumer.Config{}, consumer.Handler{})
		sent := c.pile(events(strings.Join(numbered("e", 200), " "))...)
		time.Sleep(50 * time.Second)
		c.failOn("e", nil)
		time.Sleep(time.Minute)

		nacked := len(strings.Fields(c.nacked(sent)))
		require.InDelta(c, 23, nacked, 4, "those that tripped it, and the probes")
		require.Len(c, strings.Fields(c.ledger()), 200-nacked)
		require.True(c, slices.ContainsFunc(c.batches()[45:], func(ids string) bool { return len(strings.Fields(ids)) > 100 }), "the rest wait, and share a batch again")
	})
}

// cutOff is a store that loses its connection at the end of any batch with one key.
type cutOff struct {
	letters.Batcher
	id string
}

func (s cutOff) DoBatch(ctx context.Context, reqs []dedup.Request, fn letters.BatchFunc) ([]dedup.Record, error) {
	return s.Batcher.DoBatch(ctx, reqs, func(ctx context.Context, claimed []int) error {
		err := fn(ctx, claimed)
		if !slices.ContainsFunc(reqs, func(r dedup.Request) bool { return r.Key.ID == s.id }) {
			return err
		}
		return errors.Join(dedup.ErrOutcomeUnknown, err)
	})
}

func TestAMessageThatCutsOffItsBatchCostsTheOthersNothing(t *testing.T) {
	withClerk(t, func(c *clerk) {
		backend := letters.Of(c.store)
		backend.Batches = cutOff{backend.Batches, "7"}
		c.store.Handle = letters.Hold(backend)
		c.start(consumer.Config{}, consumer.Handler{})
		sent := c.pile(events("7 " + strings.Join(numbered("e", 100), " "))...)
		time.Sleep(time.Hour)
		require.Equal(c, "7", c.nacked(sent))
		require.ElementsMatch(c, numbered("e", 100), strings.Fields(c.ledger()))
	})
}

func TestAnOutageBringsNoMessageItsNeighboursMark(t *testing.T) {
	withClerk(t, func(c *clerk) {
		backend := letters.Of(c.store)
		backend.Batches = cutOff{backend.Batches, "7"}
		c.store.Handle = letters.Hold(backend)
		c.on("7", func(_ context.Context, msg *message.Message) error {
			for _, mark := range []string{middleware.ReasonForPoisonedKey, middleware.PoisonedTopicKey, middleware.PoisonedHandlerKey, middleware.PoisonedSubscriberKey} {
				msg.Metadata.Set(mark, "bad")
			}
			return nil
		})
		c.start(consumer.Config{}, consumer.Handler{})
		c.pile(events("a 7 b")...)
		time.Sleep(time.Hour)
		require.ElementsMatch(c, []string{"a", "b"}, strings.Fields(c.ledger()))
	})
}

func TestLettersAndTheirLinesRunInBatches(t *testing.T) {
	withClerk(t, func(c *clerk) {
		q := newQueue(origin.Queue{})
		c.failOn("x", errFatal)
		c.start(consumer.Config{}, consumer.Handler{Subscriber: q})
		q.send("xa/1", "xa/2", "xb", "xc", "xd", "y/1", "y/2")
		time.Sleep(time.Minute)
		require.Equal(c, "y/1 y/2", c.ledger())
		require.Equal(c, byState{deadletter.StateParked: 4, deadletter.StateWaiting: 1}, states(c.T, c.store))

		c.failOn("xc", errBug)
		outcomes := replayAll(c.T, c.store)
		time.Sleep(time.Minute)
		require.Equal(c, 1, outcomes[deadletter.OutcomeFailed])
		require.Equal(c, "xc", string(onlyLetter(c.T, c.store).Payload))
		require.ElementsMatch(c, strings.Fields("y/1 y/2 xa/1 xa/2 xb xd"), strings.Fields(c.ledger()))
		require.Less(c, strings.Index(c.ledger(), "xa/1"), strings.Index(c.ledger(), "xa/2"))
	})
}

func TestDrainingFinishesABatchAndGivesTheLineBack(t *testing.T) {
	withClerk(t, func(c *clerk) {
		worker := c.start(consumer.Config{}, consumer.Handler{MaxBatch: 2})
		sent := c.pile(events("a b c")...)
		time.Sleep(1500 * time.Millisecond)
		worker.Stop(c)
		require.Equal(c, "c", c.nacked(sent))
		require.Equal(c, "a b", c.ledger())
	})
	withClerk(t, func(c *clerk) {
		c.on("7", func(ctx context.Context, _ *message.Message) error { <-ctx.Done(); return ctx.Err() })
		worker := c.start(consumer.Config{}, consumer.Handler{})
		sent := c.pile(events("7 b")...)
		time.Sleep(3 * time.Second)
		worker.Cancel()
		require.ErrorContains(c, worker.Wait(c), "DrainTimeout")
		require.Equal(c, "7 b", c.nacked(sent))
		require.Equal(c, []string{"7 b"}, c.batches())
		require.Zero(c, countedFailures(c.T, c.store))
	})
}

func TestNoBatchStartsAfterAPause(t *testing.T) {
	withClerk(t, func(c *clerk) {
		c.on("first", func(context.Context, *message.Message) error { time.Sleep(5 * time.Second); return nil })
		c.start(consumer.Config{}, consumer.Handler{})
		sent := c.pile(events("a b")...)
		setPause(c.T, c.store, letters.Pause{At: time.Now(), By: "ann"})
		time.Sleep(time.Minute)
		require.Empty(c, c.batches())
		setPause(c.T, c.store, letters.Pause{})
		require.Empty(c, c.nacked(sent))
	})
}

func TestAMessageThatNeverStartsHasNotFailed(t *testing.T) {
	for name, stop := range map[string]func(*clerk, *testkit.Running){
		"a drain": func(c *clerk, worker *testkit.Running) { worker.Stop(c) },
		"a pause": func(c *clerk, _ *testkit.Running) { setPause(c.T, c.store, letters.Pause{At: time.Now(), By: "ann"}) },
	} {
		t.Run(name, func(t *testing.T) {
			withClerk(t, func(c *clerk) {
				c.on("first", func(context.Context, *message.Message) error { time.Sleep(5 * time.Second); return nil })
				metrics := testkit.NewMetrics()
				worker := c.start(consumer.Config{MeterProvider: metrics}, consumer.Handler{})
				c.pile(events("a b")...)
				synctest.Wait()
				stop(c, worker)
				time.Sleep(time.Minute)
				counts := metrics.Counts(c)
				require.Equal(c, []int{1, 0}, []int{counts["oncemill.messages{billing,processed}"], counts["oncemill.messages{billing,failed}"]})
			})
		})
	}
}

func TestASuspectIsABatchOfItsOwn(t *testing.T) {
	withClerk(t, func(c *clerk) {
		c.start(consumer.Config{}, consumer.Handler{})
		sent := append(c.pile(events("a")...), c.line.Send(c, testkit.Event("suspect"), consumer.Delivery{Attempt: 16}))
		require.Empty(c, c.nacked(append(sent, c.line.Send(c, testkit.Event("b"), consumer.Delivery{}))))
		require.ElementsMatch(c, []string{"a b", "suspect"}, c.batches())
	})
}

func TestAPushedCallIsOneBatchIfItHasRoom(t *testing.T) {
	for room, batches := range map[int]int{0: 1, 2: 2} {
		withClerk(t, func(c *clerk) {
			f := newFunction(c.T, c.store, consumer.Config{MaxInFlight: room}, consumer.Handler{HandleBatch: c.handle, Concurrency: 1})
			require.Equal(c, []bool{true, true, true}, f.acks(events("a b c")...))
			require.Len(c, c.batches(), batches)
			require.ElementsMatch(c, []string{"a", "b", "c"}, strings.Fields(c.ledger()))
		})
	}
}

func TestEachMessageOfABatchHasItsOwnContext(t *testing.T) {
	withClerk(t, func(c *clerk) {
		var keys []string
		c.then = func(ctx context.Context, msgs []*message.Message) error {
			for _, ctx := range []context.Context{ctx, msgs[0].Context(), msgs[len(msgs)-1].Context()} {
				key, _ := dedup.KeyFromContext(ctx)
				_, err := dedup.Do(ctx, testkit.NewMemory(), dedup.Request{Key: dedup.Key{Consumer: "pay", ID: "x"}}, func(context.Context) (int, error) { return 1, nil })
				if err != nil && !dedup.IsPermanent(err) {
					key.ID += "refused"
				}
				keys = append(keys, key.ID)
			}
			return c.store.OnCommit(msgs[len(msgs)-1].Context(), func() {})
		}
		spans := tracetest.NewSpanRecorder()
		config := consumer.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
		require.Equal(c, []bool{true, true}, newFunction(c.T, c.store, config, consumer.Handler{HandleBatch: c.handle}).acks(events("a b")...))
		require.Equal(c, []string{"refused", "a", "b"}, keys)
		require.Len(c, spans.Ended(), 3)
		require.Equal(c, "batch billing", spans.Ended()[0].Name())
		require.Len(c, spans.Ended()[0].Links(), 2)
	})
}

// loop is a broker's publisher whose messages come back.
type loop struct{}

func (loop) Feeds(origin.Queue) (may, sure bool) { return true, true }

func (loop) Rekey(msg *message.Message, _ origin.Queue, id string) { dedup.SetKey(msg, id) }

func TestWhatABatchSendsBackIsNeverTakenForADuplicate(t *testing.T) {
	withClerk(t, func(c *clerk) {
		var keys []string
		c.on("b", func(ctx context.Context, msg *message.Message) error {
			inBatch := msg.Copy()
			inBatch.SetContext(ctx)
			for _, back := range []*message.Message{msg.Copy(), inBatch, testkit.Event("own"), msg} {
				err := lineage.Publish(loop{}, []*message.Message{back}, func(sent []*message.Message) error {
					keys = append(keys, must(dedup.DefaultKey(sent[0])))
					return nil
				})
				if err != nil {
					keys = append(keys, "refused")
				}
			}
			_, err := dedup.Do(msg.Context(), testkit.NewMemory(), dedup.Request{Key: dedup.Key{Consumer: "pay", ID: "p"}}, func(context.Context) (int, error) {
				return 0, lineage.Publish(loop{}, []*message.Message{msg.Copy()}, func(sent []*message.Message) error {
					keys = append(keys, must(dedup.DefaultKey(sent[0])))
					return nil
				})
			})
			return err
		})
		msgs := events("a b")
		for _, msg := range msgs {
			msg.SetContext(origin.WithQueue(c.Context(), origin.Queue{Name: "orders"}))
		}
		require.Equal(c, []bool{true, true}, newFunction(c.T, c.store, consumer.Config{}, consumer.Handler{HandleBatch: c.handle}).acks(msgs...))
		require.Equal(c, []string{
			"refused", "refused", "own",
			identity.Derive("follow-up", "billing", "", "b", "back.0"), identity.Derive("follow-up", "pay", "", "p", "back.0"),
		}, keys)
	})
}

func TestAddRefusesABatchHandlerThatCannotWork(t *testing.T) {
	memory, batch := testkit.NewMemory(), func(context.Context, []*message.Message) error { return nil }
	for want, test := range map[string]struct {
		store dedup.Store
		consumer.Handler
	}{
		"needs a store of transactions":      {struct{ dedup.Store }{memory}, consumer.Handler{HandleBatch: batch}},
		"only one of Handle and HandleBatch": {memory, consumer.Handler{HandleBatch: batch, Handle: testkit.Apply}},
		"only one of Steps and HandleBatch":  {memory, consumer.Handler{HandleBatch: batch, Steps: true}},
		"MaxBatchBytes need HandleBatch":     {memory, consumer.Handler{Handle: testkit.Apply, MaxBatch: 2}},
		"MaxBatch is 1025":                   {memory, consumer.Handler{HandleBatch: batch, MaxBatch: 1025}},
		"MaxBatchBytes is -1":                {memory, consumer.Handler{HandleBatch: batch, MaxBatchBytes: -1}},
	} {
		test.Name = "billing"
		require.ErrorContains(t, must(consumer.New(test.store, consumer.Config{Letters: memory})).Add(test.Handler), want)
	}
}
