package compat

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/awssqs/sqstest"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

var payout = dedup.Key{Consumer: "payouts", ID: "payout"}

// writeWork stores what v1 could not, as an upgrade would find it under way. The paused consumer
// "orders" has a queue, counts, a retrying letter with one waiting behind it, and a discard from
// the console. The consumer "payouts" has a letter with one step that is done and one that is held.
func writeWork(t *testing.T, store testdb.Store) {
	t.Helper()
	sendMessages(t, store, laterEvents, false)

	server, err := sqstest.NewServer(sqstest.Config{})
	require.NoError(t, err)
	defer server.Close()
	_, err = server.CreateQueue("orders.fifo", map[string]string{"FifoQueue": "true"})
	require.NoError(t, err)
	publisher, err := awssqs.NewPublisher(server.Client(), awssqs.PublisherConfig{})
	require.NoError(t, err)
	defer publisher.Close()
	subscriber, err := awssqs.NewSubscriber(server.Client(), awssqs.SubscriberConfig{Logger: silent})
	require.NoError(t, err)
	defer subscriber.Close()
	for _, id := range []string{"applied", "retrying", "waiting", "unwanted"} {
		msg := newEvent(id)
		consumer.SetOrderingKey(msg, "account")
		require.NoError(t, publisher.Publish("orders.fifo", msg))
	}

	line := testworker.NewLine()
	worker := testworker.Start(t, store, consumer.Config{}, consumer.Handler{
		Name: "orders", Topic: "orders.fifo", Subscriber: subscriber,
		Retry: consumer.Retry{MaxAttempts: 1, For: 6 * time.Hour, SlowBackoff: time.Hour},
		Handle: func(msg *message.Message) error {
			if string(msg.Payload) == "applied" {
				return nil
			}
			return errors.New("the bank is down")
		},
	}, consumer.Handler{
		Name: payout.Consumer, Topic: "payouts", Subscriber: line, Steps: true,
		Handle: func(msg *message.Message) error {
			_, err := steps(msg.Context(), func(step, key string) (string, error) {
				if step == "pay" {
					return "", io.ErrUnexpectedEOF
				}
				return key, nil
			})
			return err
		},
	})
	testworker.Until(t, "the payout is parked", func() bool { return line.Deliver(t, newEvent(payout.ID)) })
	testworker.Until(t, "the queue is empty", func() bool { return server.Depth("orders.fifo") == sqstest.Depth{} })
	worker.Stop(t)

	client := newClient(t, store)
	_, err = client.Pause(t.Context(), "orders", "the upgrade")
	require.NoError(t, err)
	unwanted := "/discard?" + url.Values{"consumer": {"orders"}, "id": {lastLetter(t, client)}, "operation": {"SNAPSHOT"}}.Encode()
	pages := newConsole(t, store)
	shown := regexp.MustCompile(`name="shown" value="([^"]*)"`).FindStringSubmatch(visit(t, pages, http.MethodGet, unwanted, nil))
	require.NotNil(t, shown)
	visit(t, pages, http.MethodPost, unwanted, url.Values{"shown": {shown[1]}})
	testworker.Until(t, "it is discarded", func() bool {
		return strings.Contains(visit(t, pages, http.MethodGet, "/replays/SNAPSHOT", nil), "Discarded 1 letter")
	})
}

// checkWork finishes what [writeWork] began. It leaves the ledger alone.
func checkWork(t *testing.T, store testdb.Store) {
	t.Helper()
	backend, client := letters.Of(store), newClient(t, store)
	require.Contains(t, visit(t, newConsole(t, store), http.MethodGet, "/replays/SNAPSHOT", nil), "Discarded 1 letter")

	overview, err := backend.Reports.Overview(t.Context(), letters.Intervals{}, 1)
	require.NoError(t, err)
	orders := overview.Consumers["orders"]
	require.Equal(t, []int64{0, 1, 1}, []int64{orders.Parked, orders.Retrying, orders.Waiting})

	roll, err := backend.Registry.Roll(t.Context())
	require.NoError(t, err)
	recorded := roll.Consumers[slices.IndexFunc(roll.Consumers, func(c letters.Consumer) bool { return c.Name == "orders" })]
	require.True(t, recorded.Keys.Here)
	require.Contains(t, recorded.Queues[0].Name, "orders.fifo")

	pause, err := client.Resume(t.Context(), "orders")
	require.NoError(t, err)
	require.Equal(t, "the upgrade", pause.Reason)

	payouts := deadletter.Selection{Consumer: payout.Consumer}
	for preview, err := range client.Preview(t.Context(), payouts, deadletter.ReplayConfig{}) {
		require.NoError(t, err)
		require.Equal(t, deadletter.ReasonStepHeld, preview.Reason)
	}
	settled, err := backend.Steps.SettleStep(t.Context(), payout, "pay", []byte(`"paid"`))
	require.NoError(t, err)
	require.True(t, settled)

	ran := make(chan string, 10)
	worker := testworker.Start(t, store, consumer.Config{}, consumer.Handler{
		Name:   "orders",
		Handle: func(msg *message.Message) error { ran <- string(msg.Payload); return nil },
	}, consumer.Handler{
		Name: payout.Consumer, Topic: "payouts", Steps: true,
		Handle: func(msg *message.Message) error {
			results, err := steps(msg.Context(), func(step, _ string) (string, error) { return step + " ran again", nil })
			ran <- results
			return err
		},
	})
	require.Equal(t, "retrying", testworker.Receive(t, ran))
	require.Equal(t, "waiting", testworker.Receive(t, ran))
	outcomes, err := client.Replay(t.Context(), payouts, deadletter.ReplayConfig{})
	require.NoError(t, err)
	require.Equal(t, map[deadletter.Outcome]int{deadletter.OutcomeReplayed: 1}, outcomes)
	require.Equal(t, payout.Derive("reserve")+" paid", testworker.Receive(t, ran))
	worker.Stop(t)

	sendMessages(t, store, laterEvents, true)
}

// steps calls api in a step of each kind, and joins their results.
func steps(ctx context.Context, api func(step, key string) (string, error)) (string, error) {
	reserved, err := dedup.Step(ctx, "reserve", func(_ context.Context, key string) (string, error) { return api("reserve", key) })
	if err != nil {
		return "", err
	}
	paid, err := dedup.StepOrHold(ctx, "pay", func(_ context.Context, key string) (string, error) { return api("pay", key) })
	return reserved + " " + paid, err
}

func lastLetter(t *testing.T, client *deadletter.Client) (id string) {
	t.Helper()
	for letter, err := range client.List(t.Context(), deadletter.Selection{Consumer: "orders"}) {
		require.NoError(t, err)
		id = strconv.FormatInt(letter.ID, 10)
	}
	return id
}

func newConsole(t *testing.T, store testdb.Store) http.Handler {
	t.Helper()
	pages, err := console.New(store, func(*http.Request) string { return "on-call" }, console.Config{Logger: silent, StoreTimeout: testworker.Patience})
	require.NoError(t, err)
	t.Cleanup(pages.Close)
	return pages
}

func visit(t *testing.T, pages http.Handler, method, path string, form url.Values) string {
	t.Helper()
	request := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(form.Encode()))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response := httptest.NewRecorder()
	pages.ServeHTTP(response, request)
	require.Less(t, response.Code, http.StatusBadRequest, response.Body.String())
	return response.Body.String()
}
