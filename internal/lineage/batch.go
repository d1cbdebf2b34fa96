package lineage

import (
	"context"
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/wire"
)

// A follow-up's key is derived from its parent's, and from its place among that one's follow-ups. So it
// is the same however a batch is cut, if it is published in its parent's context. A batch is no parent:
// what is published in the batch's own context has to bring a key.

var errNoParent = errors.New("the message needs a key derived from that of the message it follows, and a batch has many: " +
	"call SetContext on it with that message's Context")

// batch is the messages of one call of a batch handler.
type batch struct {
	first context.Context
	taken func() map[string]bool // the IDs that could be copied from them
}

type batchKey struct{}

// RunBatch is [Run] for a handler of msgs, each of which has a [Parent] in its own context.
func RunBatch(ctx context.Context, msgs []*message.Message, fn func(context.Context)) {
	own := make([]context.Context, len(msgs)) // the handler may change its messages
	for i, msg := range msgs {
		own[i] = msg.Context()
	}
	b := &batch{first: own[0]}
	b.taken = sync.OnceValue(func() map[string]bool {
		taken := map[string]bool{"": true}
		for _, ctx := range own {
			if p, ok := FromContext(ctx); ok {
				for _, id := range append(identity.Inheritable(p.Message, p.Contents), p.ID) {
					taken[id] = true
				}
			}
		}
		return taken
	})
	ctx = context.WithValue(ctx, batchKey{}, b)
	run(ctx, b.first, func() { fn(ctx) })
}

// InBatch reports whether ctx is a batch's own, and not that of one of its messages.
func InBatch(ctx context.Context) bool { return batchOf(ctx) != nil }

func batchOf(ctx context.Context) *batch {
	b, _ := ctx.Value(batchKey{}).(*batch)
	if _, hasParent := FromContext(ctx); hasParent {
		return nil
	}
	return b
}

// CheckOrphan fails for a message that is published in a batch's context without a key of its own.
func CheckOrphan(ctx context.Context, child *message.Message) error {
	b := batchOf(ctx)
	if b == nil {
		return nil
	}
	if own, err := identity.Default(child, wire.Open(child)); err != nil || b.taken()[own.ID] {
		return errNoParent
	}
	return nil
}

// checkReturn is [CheckOrphan] for a message without a parent that may come back to the batch's queue.
// A Key function might not tell it from any of the batch's, so it needs a parent if that is sure.
func checkReturn(ctx context.Context, to Destination, child *message.Message) error {
	b := batchOf(ctx)
	if b == nil {
		return nil
	}
	from, known := origin.FromContext(b.first)
	if !known {
		return nil
	}
	switch may, sure := to.Feeds(from.Queue); {
	case sure && b.first.Value(keyRuleKey{}) != nil:
		return errNoParent
	case may:
		return CheckOrphan(ctx, child)
	default:
		return nil
	}
}
