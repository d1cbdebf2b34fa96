package dedup

import (
	"bytes"
	"context"
	"errors"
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

const defaultTimeout = time.Minute

var errOverdue = errors.New("dedup: the handler ran past its Timeout")

// delivery is one message on its way through the middleware.
type delivery struct {
	next      message.HandlerFunc
	logger    *slog.Logger
	timeout   time.Duration // none, unless positive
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
	d := &delivery{next: next, logger: config.Logger, timeout: config.Timeout, msg: msg, arrived: arrived, contents: envelope.Open(arrived)}
	if _, bounded := msg.Context().Deadline(); d.timeout == 0 && !bounded {
		d.timeout = defaultTimeout
	}
	return d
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
	if d.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, d.timeout, errOverdue)
		defer cancel()
	}
	d.reset(ctx)
	d.dirty = true
	wire.RemovePoisonMarks(d.msg.Metadata) // so that hiddenFailure sees only new ones

	returned, err := d.next(d.msg)
	switch {
	case err == nil:
		return returned, hiddenFailure(d.msg)
	case errors.Is(context.Cause(ctx), errOverdue):
		return nil, fmt.Errorf("%w of %v (%w): %w", errOverdue, d.timeout, ctx.Err(), err)
	default:
		return nil, err
	}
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
