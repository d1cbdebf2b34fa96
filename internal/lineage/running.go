package lineage

import (
	"bytes"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/origin"
)

// running has the context of the handler that each goroutine is in.
//
// A message made by Copy or NewMessage has no context, and nothing in it tells a
// handler's own message from a producer's resend in the same process, which must
// keep its key. Only the goroutine that publishes it does.
var running struct {
	count    atomic.Int64
	contexts sync.Map // of context.Context, by goroutine
}

// Enter records that this goroutine runs the handler or step of ctx, which has a
// parent, until leave is called. It does so only for a message whose queue is known.
func Enter(ctx context.Context) (leave func()) {
	if queue, ok := origin.FromContext(ctx); !ok || queue.Name == "" {
		return func() {}
	}
	self := goroutine()
	running.count.Add(1)
	outer, nested := running.contexts.Swap(self, ctx)
	return func() {
		if nested {
			running.contexts.Store(self, outer)
		} else {
			running.contexts.Delete(self)
		}
		running.count.Add(-1)
	}
}

// caller returns the context of the handler that this goroutine is in, if any.
func caller() context.Context {
	if running.count.Load() > 0 {
		if found, ok := running.contexts.Load(goroutine()); ok {
			return found.(context.Context)
		}
	}
	return context.Background()
}

// handlerOf returns the context of the handler that is publishing msg, if any is.
func handlerOf(msg *message.Message, caller func() context.Context) (context.Context, *Parent) {
	ctx := msg.Context()
	if _, ok := FromContext(ctx); !ok {
		ctx = caller()
	}
	p, _ := FromContext(ctx)
	return ctx, p
}

// goroutine returns the number in the first line of its trace: "goroutine 7 [running]:".
func goroutine() string {
	var trace [32]byte
	return string(bytes.Fields(trace[:runtime.Stack(trace[:], false)])[1])
}
