// Package testworker is testkit's Workers on a real database and a real clock.
package testworker

import (
	"cmp"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// Patience is [testkit.Patience].
const Patience = testkit.Patience

// Running is [testkit.Running].
type Running = testkit.Running

// Line is [testkit.Line].
type Line = testkit.Line

// These are testkit's.
var (
	Run     = testkit.RunWorker
	NewLine = testkit.NewLine
	Event   = testkit.Event
	Acked   = testkit.Acked
	Probe   = testkit.Probe
	Until   = testkit.Until
)

// Receive is [testkit.Receive].
func Receive[T any](tb testing.TB, from <-chan T) T {
	tb.Helper()
	return testkit.Receive(tb, from)
}

// Start is [testkit.StartWorker]. A handler defaults to [Apply], and to delays of a few milliseconds.
func Start(tb testing.TB, store dedup.Store, config consumer.Config, handlers ...consumer.Handler) *Running {
	tb.Helper()
	return testkit.StartWorker(tb, store, config, withDefaults(handlers)...)
}

// New is like [Start], but leaves running it to the test.
func New(tb testing.TB, store dedup.Store, config consumer.Config, handlers ...consumer.Handler) *consumer.Worker {
	tb.Helper()
	return testkit.NewWorker(tb, store, config, withDefaults(handlers)...)
}

func withDefaults(handlers []consumer.Handler) (all []consumer.Handler) {
	for _, h := range handlers {
		if h.Retry.Backoff = cmp.Or(h.Retry.Backoff, time.Millisecond); h.Handle == nil && h.HandleBatch == nil {
			h.Handle = Apply
		}
		all = append(all, h)
	}
	return all
}

// Apply is the plainest handler: it adds the payload to the ledger.
func Apply(msg *message.Message) error { return testdb.Write(msg.Context(), string(msg.Payload)) }
