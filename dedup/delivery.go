package dedup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/telemetry"
	"github.com/oncemill/oncemill/internal/wire"
)

// delivery is one message on its way through the middleware.
type delivery struct {
	next      message.HandlerFunc
	timeout   time.Duration
	telemetry *telemetry.Delivery
	key       Key
	branch    string // see branchFor

	// Each run of the handler gets a copy of msg. So it cannot ack before the commit,
	// and a rolled-back run leaves no trace for the next run, or for middleware
	// further out that retries or parks the message.
	msg      *message.Message
	handled  *message.Message // the latest run's
	contents wire.Contents

	followUps []*message.Message
}

// run calls the handler. The store may call it more than once.
func (d *delivery) run(ctx context.Context) (Result, error) {
	newKey := lineage.NewKeyOf(d.msg, d.key.ID)
	if outer, ok := lineage.FromContext(ctx); ok {
		newKey = cmp.Or(outer.NewKey, newKey)
	}
	ctx = lineage.WithParent(ctx, &lineage.Parent{
		Consumer: d.key.Consumer,
		Scope:    d.key.Scope,
		ID:       d.key.ID,
		Branch:   d.branch,
		Message:  &message.Message{UUID: d.msg.UUID, Metadata: d.msg.Metadata, Payload: d.msg.Payload},
		Contents: d.contents,

		Replayable: true,
		NewKey:     newKey,
	})

	defer d.telemetry.Handled(ctx, time.Now())
	returned, err := d.call(ctx)
	if err = cmp.Or(err, newKey.Err()); err != nil {
		return Result{}, err
	}

	d.handled.SetContext(d.msg.Context()) // the handler may have returned it
	d.followUps = nil
	for i, msg := range returned {
		if msg == nil {
			return Result{}, fmt.Errorf("dedup: message %d of those that the handler returned is nil", i)
		}
		// It is published later, when a context from the handler may have ended.
		followUp := lineage.FollowUp(ctx, msg)
		followUp.SetContext(context.WithoutCancel(followUp.Context()))
		d.followUps = append(d.followUps, followUp)
	}
	return Result{Value: stored.EncodeMessages(d.followUps)}, nil
}

// call runs the handler within its timeout, and finds out whether it failed.
func (d *delivery) call(ctx context.Context) ([]*message.Message, error) {
	returned, err := within(ctx, d.timeout, func(ctx context.Context) ([]*message.Message, error) {
		d.handled = d.copy(ctx)
		wire.RemovePoisonMarks(d.handled.Metadata) // so that hiddenFailure sees only new ones
		delete(d.handled.Metadata, wire.NewKey)    // so that no follow-up inherits it
		return d.next(d.handled)
	})
	if err != nil {
		return nil, err
	}
	return returned, hiddenFailure(d.handled)
}

func (d *delivery) copy(ctx context.Context) *message.Message {
	msg := message.NewMessageWithContext(ctx, d.msg.UUID, bytes.Clone(d.msg.Payload))
	maps.Copy(msg.Metadata, d.msg.Metadata)
	return msg
}

// keepChanges shows middleware further out what the handler did to its message.
func (d *delivery) keepChanges() {
	d.msg.UUID, d.msg.Metadata, d.msg.Payload = d.handled.UUID, d.handled.Metadata, d.handled.Payload
}

// NoTimeout is the Timeout that lets a handler hold its key, and its connection to
// the store, for as long as it likes.
const NoTimeout time.Duration = math.MaxInt64

var errOverdue = errors.New("dedup: the function ran past its timeout")

// defaultTimeout yields to a deadline that the caller has chosen.
func defaultTimeout(ctx context.Context) time.Duration {
	if _, bounded := ctx.Deadline(); bounded {
		return NoTimeout
	}
	return time.Minute
}

// within calls a user's function with a context that ends after timeout. A success after that
// may be half done, so it is a failure where it can be rolled back.
func within[T any](ctx context.Context, timeout time.Duration, fn func(context.Context) (T, error)) (value T, err error) {
	if timeout != NoTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errOverdue)
		defer cancel()
	}
	lineage.Run(ctx, func() { value, err = fn(ctx) })
	if timeout == NoTimeout || !errors.Is(context.Cause(ctx), errOverdue) {
		return value, err
	}
	switch overdue := fmt.Errorf("%w of %v (%w)", errOverdue, timeout, ctx.Err()); {
	case err != nil:
		return value, interruptedError{overdue, err}
	case inside.InTransaction(ctx):
		return value, overdue
	default:
		return value, nil
	}
}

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
