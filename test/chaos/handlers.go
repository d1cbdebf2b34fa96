//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/tidwall/gjson"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
)

// A worker's orders: the next handler to have written signals its own process.
const (
	dieInHandler    order = "die"
	freezeInHandler order = "freeze"
)

const intoLedger = `INSERT INTO ledger (event)`

var (
	errPassing = errors.New("a passing failure")
	errDown    = errors.New("the dependency is down")
	errParks   = dedup.Permanent(errors.New("a failure that a replay cures"))
	errDoomed  = dedup.Permanent(errors.New("a failure that nothing cures"))
)

// handlers is the application. It is the same under every guard.
type handlers struct {
	*child
	dialect    *dialect
	dependency dependency
	outbox     message.Publisher
	trap       atomic.Int32 // a signal, or 0

	randomMu sync.Mutex
	random   *rand.Rand
}

type subscriber interface {
	message.Subscriber
	consumer.Pauser
	consumer.Drainer
	consumer.Delayer
	consumer.FailureReporter
}

// live marks the contexts of a subscriber's messages, which a letter's is otherwise like.
type live struct{ subscriber }

func (l live) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return l.subscriber.Subscribe(context.WithValue(ctx, live{}, true), topic)
}

func handler(topic string, from subscriber, handle func(context.Context, event) error) consumer.Handler {
	h := consumer.Handler{
		Name: topic, Topic: topic, Subscriber: live{from}, Handle: consumer.JSON(handle),
		Entity:  func(msg *message.Message) string { return gjson.GetBytes(msg.Payload, "Account").Raw },
		Timeout: handlerTimeout,
		Retry: consumer.Retry{
			MaxAttempts: 3, Backoff: 100 * time.Millisecond, MaxBackoff: time.Second, MaxDeliveries: 20,
			For: 6 * time.Hour, SlowBackoff: time.Second,
		},
	}
	// The other handlers keep order in the default way.
	switch topic {
	case fifoSQS.topic(receipts):
		h.BlockOrderingKey = true
	case pubSub.topic(receipts):
		h.MaxWaiting = 2
	}
	return h
}

// inBatches applies events in the order of their accounts, so that replicas do not deadlock. It names
// half of those that fail, and leaves the others to be found.
func (h *handlers) inBatches(handle func(context.Context, event) error) func(context.Context, []*message.Message) error {
	return consumer.JSONBatch(func(_ context.Context, events []event, msgs []*message.Message) error {
		if len(events) > 1 {
			h.count(batched, 1)
		}
		order := make([]int, len(events))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(events[a].Account, events[b].Account) })
		for _, i := range order {
			err := handle(msgs[i].Context(), events[i])
			if err == nil {
				continue
			}
			if len(events) > 1 {
				h.count(batchFailed, 1)
			}
			if events[i].ID%2 == 0 {
				return consumer.Blame(msgs[i], err)
			}
			return err
		}
		return nil
	})
}

// exec runs a statement at once.
func (h *handlers) exec(ctx context.Context, query string, args ...any) (err error) {
	if tx, ok := pgxstore.TxFromContext(ctx); ok {
		_, err = tx.Exec(ctx, query, args...)
	} else {
		_, err = sqlstore.Tx(ctx).ExecContext(ctx, h.dialect.bind(query), args...)
	}
	return err
}

// queue leaves a statement for later if the store can. Otherwise it is as careless of a failure as
// a handler can be, which the store has to notice.
func (h *handlers) queue(ctx context.Context, query string, args ...any) {
	if _, ok := pgxstore.TxFromContext(ctx); ok {
		pgxstore.Queue(ctx, query, args...)
	} else {
		_ = h.exec(ctx, query, args...)
	}
}

// credit fails only after its writes.
func (h *handlers) credit(ctx context.Context, e event) error {
	h.queue(ctx, intoLedger+` VALUES ($1)`, e.ID)
	if e.FollowUp {
		followUp := e.message()
		followUp.SetContext(ctx)
		if err := h.outbox.Publish(e.Route.topic(receipts), followUp); err != nil {
			return err
		}
	}

	// Most statements go with the commit. One that is run here sends all before it.
	const update = `UPDATE balances SET cents = cents + $1 WHERE account = $2`
	if e.Fate == succeeds && e.ID%8 != 0 && h.trap.Load() == 0 {
		h.queue(ctx, update, e.Cents, e.Account)
		return h.callDependency(ctx, e)
	}
	if err := h.exec(ctx, update, e.Cents, e.Account); err != nil {
		return err
	}
	return h.meetFate(ctx, e)
}

func (h *handlers) receive(ctx context.Context, e event) error {
	h.queue(ctx, `INSERT INTO receipts (event) VALUES ($1)`, e.ID)
	return h.callDependency(ctx, e)
}

// fail marks a run that fails, which would otherwise pass for a success if it
// were committed.
func (h *handlers) fail(ctx context.Context, e event, err error) error {
	h.queue(ctx, `INSERT INTO failed_runs (event) VALUES ($1)`, e.ID)
	return err
}

func (h *handlers) callDependency(ctx context.Context, e event) error {
	if h.dependency.isDown() {
		return h.fail(ctx, e, errDown)
	}
	return nil
}

func (h *handlers) meetFate(ctx context.Context, e event) error {
	switch f, isLive := e.Fate, ctx.Value(live{}) != nil; {
	case f == succeeds:
		h.springTrap()
	case f == doomed:
		return h.fail(ctx, e, errDoomed)
	case f == parks && (isLive || h.tossCoin()):
		return h.fail(ctx, e, errParks)
	case f == errs && h.tossCoin():
		h.count(erred, 1)
		return h.fail(ctx, e, errPassing)
	case f == panics && h.tossCoin():
		h.count(panicked, 1)
		panic(h.fail(ctx, e, errPassing))
	}
	return h.callDependency(ctx, e)
}

func (h *handlers) tossCoin() bool {
	h.randomMu.Lock()
	defer h.randomMu.Unlock()
	return h.random.IntN(2) == 0
}

func (h *handlers) takeOrders() {
	signals := map[order]syscall.Signal{dieInHandler: syscall.SIGKILL, freezeInHandler: syscall.SIGSTOP}
	for o := range h.orders {
		h.trap.Store(int32(signals[o]))
	}
}

func (h *handlers) springTrap() {
	if signal := h.trap.Swap(0); signal != 0 {
		h.count(trapped, 1)
		h.report()
		_ = syscall.Kill(os.Getpid(), syscall.Signal(signal))
		time.Sleep(tick) // another thread may take the signal, and this one must not commit first
	}
}
