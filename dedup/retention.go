package dedup

import (
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/origin"
)

// defaultRetention outlasts the queue of msg, the message that ctx belongs to.
func defaultRetention(ctx context.Context, store Store, msg *message.Message) time.Duration {
	queue := origin.Assumed(msg)
	if reader, known := origin.FromContext(ctx); known {
		queue = reader.Queue
	}
	if store, ok := store.(RetentionDefaulter); ok {
		return queue.Outlast(store.DefaultRetention())
	}
	return queue.Outlast(defaultLeaseRetention)
}

// admit applies what the subscriber has said of a message's queue. It returns the context
// for the claim, or why the consumer must not take this queue's messages.
func (m *middleware) admit(ctx context.Context, consumer string) (context.Context, error) {
	queue, known := origin.FromContext(ctx)
	if !known {
		return ctx, nil
	}
	err := queue.Serve(message.HandlerNameFromCtx(ctx), consumer)
	if err == nil && !m.config.AllowShortRetention {
		err = queue.CheckRetention(m.config.Retention)
	}
	if err != nil {
		return ctx, fmt.Errorf("dedup: %w", err)
	}
	if m.config.Key != nil {
		ctx = lineage.WithKeyRule(ctx, m.config.Key, m.config.Scope)
	}
	return ctx, nil
}
