package deadletter_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testworker"
)

// byOrder is a consumer whose key rule has changed since its letters were parked.
var byOrder = consumer.Handler{Key: dedup.FromMetadata("order")}

func forOrder(order string, msg *message.Message) *message.Message {
	msg.Metadata.Set("order", order)
	return msg
}

func TestAfterAChangeOfRuleAReplayAndAResendAreOneEvent(t *testing.T) {
	f := onSQLite(t)
	failed, conflict := forOrder("1", testworker.Event("failed")), forOrder("2", withPayload("reused", "conflict"))
	f.park(failed)
	f.process(withPayload("reused", "first"), conflict)

	worker := f.worker(byOrder)
	assert.Equal(t, outcomes{"replayed": 1, "conflict": 1}, f.replay(deadletter.ReplayConfig{}))
	assert.Equal(t, outcomes{"replayed": 1}, f.replay(deadletter.ReplayConfig{NewKey: true}))
	worker.Stop(t)

	f.deliver(byOrder, failed, conflict)
	assert.Equal(t, []string{"conflict", "failed", "first"}, f.db.Ledger(t))
}

func TestAfterAChangeOfRuleAResendWithAnotherPayloadIsAConflict(t *testing.T) {
	f := onSQLite(t)
	f.park(forOrder("1", testworker.Event("7")))
	f.deliver(byOrder, forOrder("1", withPayload("7", "corrected")))
	f.worker(byOrder)
	assert.Equal(t, outcomes{"conflict": 1}, f.replay(deadletter.ReplayConfig{}))
	assert.Equal(t, []string{"corrected"}, f.db.Ledger(t))
}

func TestAfterAChangeOfRuleTheOldKeyStillCounts(t *testing.T) {
	f, msg := onSQLite(t), forOrder("1", testworker.Event("7"))
	f.park(msg)
	got := f.replay(deadletter.ReplayConfig{OnNoWorker: func(string) {
		f.processBare(msg)
		f.worker(byOrder)
	}})
	assert.Equal(t, outcomes{"already-processed": 1}, got)
	assert.Equal(t, []string{"7"}, f.db.Ledger(t))
}

func TestMiddlewareInsideTheHandlerSeesTheKeyOfAReplay(t *testing.T) {
	f, other := onSQLite(t), onSQLite(t)
	once, err := dedup.Middleware(other.store, dedup.Config{Consumer: "billing"})
	require.NoError(t, err)
	inner := once(func(msg *message.Message) ([]*message.Message, error) { return nil, testworker.Apply(msg) })
	h := consumer.Handler{Handle: func(msg *message.Message) error { _, err := inner(msg); return err }}

	const edited = `{"deduplication_id":"k"}`
	f.park(message.NewMessage("u", []byte(`{"deduplication_id":"another"}`)))
	require.NoError(t, f.Edit(t.Context(), 1, []byte(edited)))
	f.deliver(h, withPayload("k", "first"), withPayload("k", "conflict"))

	f.worker(h)
	require.Equal(t, outcomes{"replayed": 2}, f.replay(deadletter.ReplayConfig{NewKey: true}))
	assert.ElementsMatch(t, []string{"first", "conflict", edited}, other.db.Ledger(t))
}
