package consumer_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/deduptest"
	"github.com/oncemill/oncemill/internal/testkit"
)

// flood is a subscriber that keeps 512 events in flight, until it has sent them all.
type flood struct {
	left    atomic.Int64
	senders sync.WaitGroup
	started chan struct{}
}

func (s *flood) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	out, payload := make(chan *message.Message), fmt.Appendf(nil, `{"account":7,"cents":500,"memo":%q}`, strings.Repeat("x", 165))
	context.AfterFunc(ctx, func() { close(out) })
	for range 512 {
		s.senders.Go(func() {
			for n := s.left.Add(-1); n >= 0; n = s.left.Add(-1) {
				msg := message.NewMessage(eventID(int(n)), payload)
				msg.Metadata["account"] = "7"
				out <- msg
				<-msg.Acked()
			}
		})
	}
	close(s.started)
	return out, nil
}

func (*flood) Close() error { return nil }

// BenchmarkMessage is the cost of a message whose handler does nothing, with that of its subscriber and
// of the store in memory.
func BenchmarkMessage(b *testing.B) {
	nothing := func(*message.Message) error { return nil }
	worker := func(h consumer.Handler) func(*testing.B, *flood) {
		return func(b *testing.B, from *flood) {
			b.Helper()
			h.Subscriber = from
			testkit.RunWorker(b, testkit.NewWorker(b, deduptest.NewMemoryStore(), consumer.Config{Concurrency: 512}, h))
		}
	}
	for _, c := range []struct {
		name  string
		start func(*testing.B, *flood)
	}{
		{"router", func(b *testing.B, from *flood) {
			b.Helper()
			router := message.NewDefaultRouter(watermill.NopLogger{})
			router.AddConsumerHandler("billing", "orders", from, nothing).
				AddMiddleware(must(dedup.Middleware(deduptest.NewMemoryStore(), dedup.Config{Consumer: "billing"})))
			ended := make(chan error)
			go func() { ended <- router.Run(b.Context()) }()
			b.Cleanup(func() { require.NoError(b, <-ended) })
		}},
		{"worker", worker(consumer.Handler{Handle: nothing})},
		{"batches", worker(consumer.Handler{HandleBatch: func(context.Context, []*message.Message) error { return nil }})},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			from := &flood{started: make(chan struct{})}
			from.left.Store(int64(b.N))
			c.start(b, from)
			<-from.started
			from.senders.Wait()
			b.StopTimer()
		})
	}
}
