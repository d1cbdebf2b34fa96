package consumer_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/internal/testkit"
)

// clerk is a batch handler whose calls take a second. It writes each payload, and then does as it is told.
type clerk struct {
	*testing.T
	store *testkit.Memory
	line  *delayingLine
	then  func(context.Context, []*message.Message) error

	mu      sync.Mutex
	calls   []string // the payloads of each, with spaces between
	applied []string
}

func withClerk(t *testing.T, test func(*clerk)) {
	t.Helper()
	inBubble(t, func(t *testing.T, store *testkit.Memory) {
		test(&clerk{T: t, store: store, line: &delayingLine{Line: testkit.NewLine()}})
	})
}

func payloads(msgs []*message.Message) (all []string) {
	for _, msg := range msgs {
		all = append(all, string(msg.Payload))
	}
	return all
}

func (c *clerk) locked(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fn()
}

func (c *clerk) handle(ctx context.Context, msgs []*message.Message) error {
	ids := payloads(msgs)
	c.locked(func() { c.calls = append(c.calls, strings.Join(ids, " ")) })
	time.Sleep(time.Second)
	err := c.store.OnCommit(ctx, func() { c.locked(func() { c.applied = append(c.applied, ids...) }) })
	var then func(context.Context, []*message.Message) error
	if c.locked(func() { then = c.then }); err != nil || then == nil {
		return err
	}
	return then(ctx, msgs)
}

// on has fn answer for the first message of a batch whose payload starts with prefix.
func (c *clerk) on(prefix string, fn func(context.Context, *message.Message) error) {
	c.locked(func() {
		c.then = func(ctx context.Context, msgs []*message.Message) error {
			if i := slices.IndexFunc(payloads(msgs), func(id string) bool { return strings.HasPrefix(id, prefix) }); i >= 0 {
				return fn(ctx, msgs[i])
			}
			return nil
		}
	})
}

func (c *clerk) failOn(prefix string, err error) {
	c.on(prefix, func(context.Context, *message.Message) error { return err })
}

// start runs one batch at a time, unless h says otherwise.
func (c *clerk) start(config consumer.Config, h consumer.Handler) *testkit.Running {
	if h.Subscriber == nil {
		h.Subscriber = c.line
	}
	h.HandleBatch, h.Concurrency = c.handle, max(h.Concurrency, 1)
	return testkit.StartWorker(c.T, c.store, config, h)
}

// pile has msgs wait behind the event "first".
func (c *clerk) pile(msgs ...*message.Message) (sent []*message.Message) {
	c.line.Send(c, testkit.Event("first"), consumer.Delivery{})
	synctest.Wait()
	for _, msg := range msgs {
		sent = append(sent, c.line.Send(c, msg, consumer.Delivery{}))
	}
	return sent
}

func events(ids string) (msgs []*message.Message) {
	for id := range strings.FieldsSeq(ids) {
		msgs = append(msgs, testkit.Event(id))
	}
	return msgs
}

// nacked waits for the answers, and returns the payloads of those that were not acks.
func (c *clerk) nacked(sent []*message.Message) string {
	time.Sleep(10 * time.Second)
	return strings.Join(payloads(slices.DeleteFunc(slices.Clone(sent), func(msg *message.Message) bool { return testkit.Acked(c, msg) })), " ")
}

// batches and ledger leave out the event "first".
func (c *clerk) batches() (calls []string) {
	c.locked(func() {
		calls = slices.DeleteFunc(slices.Clone(c.calls), func(id string) bool { return id == "first" })
	})
	return calls
}

func (c *clerk) ledger() (ids string) {
	c.locked(func() { ids = strings.TrimSpace(strings.Replace(strings.Join(c.applied, " "), "first", "", 1)) })
	return ids
}
