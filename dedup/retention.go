package dedup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/origin"
)

// defaultRetention outlasts the queue of the message that ctx belongs to. If that is
// unknown it is zero, which leaves it to the store.
func defaultRetention(ctx context.Context, store Store) time.Duration {
	queue, known := origin.FromContext(ctx)
	if !known {
		return 0
	}
	if store, ok := store.(RetentionDefaulter); ok {
		return queue.Outlast(store.DefaultRetention())
	}
	return queue.Outlast(defaultLeaseRetention)
}

// admit applies what the subscriber has said of a message's queue. It returns the context
// and the retention for the claim, or why the consumer must not take this queue's messages.
func (m *middleware) admit(ctx context.Context, consumer string) (context.Context, time.Duration, error) {
	queue, known := origin.FromContext(ctx)
	if !known {
		return ctx, m.config.Retention, nil
	}
	err := queue.Serve(message.HandlerNameFromCtx(ctx), consumer)
	if err == nil && !m.config.AllowShortRetention {
		err = queue.CheckRetention(m.config.Retention)
	}
	if err != nil {
		return ctx, 0, fmt.Errorf("dedup: %w", err)
	}
	if m.config.Key != nil {
		ctx = lineage.WithKeyRule(ctx, m.config.Key, m.config.Scope)
	}
	return ctx, cmp.Or(m.config.Retention, defaultRetention(ctx, m.store)), nil
}
