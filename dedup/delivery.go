package dedup

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/envelope"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/telemetry"
	"github.com/oncemill/oncemill/internal/wire"
)

// delivery is one message on its way through the middleware.
type delivery struct {
	next      message.HandlerFunc
	logger    *slog.Logger
	timeout   time.Duration
	telemetry *telemetry.Delivery
	key       Key
	branch    string // see branchFor

	// msg is the handler's to change. arrived is a copy that it never sees, so
	// that a rolled-back run leaves no trace for the next run, or for middleware
	// further out that retries or parks the message.
	msg      *message.Message
	arrived  *message.Message
	contents envelope.Contents
	dirty    bool

	followUps []*message.Message
}

func newDelivery(next message.HandlerFunc, msg *message.Message, config Config) *delivery {
	arrived := &message.Message{}
	copyInto(arrived, msg)
	arrived.SetContext(msg.Context())
	timeout := cmp.Or(config.Timeout, defaultTimeout(msg.Context()))
	return &delivery{next: next, logger: config.Logger, timeout: timeout, msg: msg, arrived: arrived, contents: envelope.Open(arrived)}
}

// run calls the handler. The store may call it more than once.
func (d *delivery) run(ctx context.Context) (Result, error) {
	ctx = lineage.WithParent(ctx, &lineage.Parent{
		Consumer: d.key.Consumer,
		Scope:    d.key.Scope,
		ID:       d.key.ID,
		Branch:   d.branch,
		Message:  d.arrived,
		Contents: d.contents,

		Replayable: true,
	})

	defer lineage.Enter(ctx)()
	defer d.telemetry.Handled(ctx, time.Now())
	returned, err := d.call(ctx)
	if err != nil {
		return Result{}, err
	}

	d.msg.SetContext(d.arrived.Context()) // the handler may have returned msg itself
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
		d.reset(ctx)
		d.dirty = true
		wire.RemovePoisonMarks(d.msg.Metadata) // so that hiddenFailure sees only new ones
		return d.next(d.msg)
	})
	if err != nil {
		return nil, err
	}
	return returned, hiddenFailure(d.msg)
}

// reset puts the message back as it arrived, but for its context.
func (d *delivery) reset(ctx context.Context) {
	if d.dirty {
		copyInto(d.msg, d.arrived)
		d.dirty = false
	}
	d.msg.SetContext(ctx)
}

// finish hands the message back. The handler's changes to it stay only if its
// work was committed.
func (d *delivery) finish(committed bool) {
	if committed {
		d.dirty = false
	}
	d.reset(d.arrived.Context())
}

func copyInto(dst, src *message.Message) {
	dst.UUID, dst.Metadata, dst.Payload = src.UUID, maps.Clone(src.Metadata), bytes.Clone(src.Payload)
}
