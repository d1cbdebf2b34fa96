package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/telemetry"
)

// member is one attempt of a message or letter at a batch handler. Its goroutine is the one that
// takes it through the processor, and there follows the orders of its batch's leader.
type member struct {
	// These are set before it joins.
	pass
	req    dedup.Request
	size   int64
	alone  bool      // it may kill the process
	probe  bool      // the breaker has let it through
	orders chan bool // true to take its seat, and false once final is set

	// The batcher's lock guards these.
	state     state
	interrupt context.CancelFunc // while it is claiming

	// These are the leader's until its final order.
	most     int // the largest batch that it may be in
	ranAlone bool
	seat     *seat // in the latest round
	final    order
}

type state uint8

const (
	outside  state = iota
	expected       // its place is reserved
	waiting        // in line
	taken          // into a batch, of which another part may be running
	claiming
	begun // its batch's handler has
)

// order is a member's final one.
type order struct {
	record dedup.Record
	err    error
}

func calledOff(why error) order { return order{err: telemetry.CalledOffError{Err: why}} }

func (m *member) entity() entity { return entity{m.req.Key.Scope, m.req.Entity} }

// errThrottled has a message wait for the breaker, as it would for the end of a pause.
var errThrottled = fmt.Errorf("%w, since nearly all of its messages fail", errPaused)

// refusal says why m may not start now, or returns nil.
func (m *member) refusal() error {
	if timeout, _ := m.timeoutIn(m.ctx); timeout <= 0 {
		return errNoTime
	}
	if m.breaker.tripped() && !m.probe {
		return errThrottled
	}
	return m.gate.refusal(m.active)
}

// enlist returns the member for a job, which may have one already.
func (s pass) enlist(j job, alone bool) *member {
	m := j.place
	if m == nil {
		m = &member{}
	} else if alone {
		s.batcher.cancel(m) // it is about to wait for all the slots
	}
	m.pass, m.size, m.most, m.orders = s, sizeOf(j.msg), largestBatch, make(chan bool, 1)
	m.alone = alone
	return m
}

type memberKey struct{}

// claimInBatch is [pass.claim] for a batch handler.
func (s pass) claimInBatch(j job) (ran bool, err error) {
	m, also := j.place, j.also
	defer s.batcher.cancel(m)
	if err := s.lastLook(j); err != nil {
		return false, err
	}
	m.probe, m.ranAlone = s.breaker.tripped(), false
	return j.run(context.WithValue(s.ctx, memberKey{}, m), func(msg *message.Message) error {
		r, txCtx := m.seat.round, msg.Context() // the handler may give msg another
		if err := r.attend(m, msg); err != nil || also == nil {
			return err
		}
		r.writing.Lock()
		defer r.writing.Unlock()
		return also(txCtx, msg)
	})
}

// Do implements [dedup.Store], for the context of [pass.claimInBatch].
func (b *batcher) Do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	m := ctx.Value(memberKey{}).(*member)
	m.req = req
	b.join(m)
	for stopping := m.active.Done(); ; {
		select {
		case more := <-m.orders:
			if !more {
				b.batches.Meter().Count(req.Key, m.final.record, m.final.err)
				return m.final.record, m.final.err
			}
			m.seat.takePart(ctx, fn)
		case <-stopping:
			if stopping = nil; b.withdraw(m) {
				return dedup.Record{}, calledOff(m.active.Err()).err
			}
		}
	}
}

// takePart runs the middleware's function, which comes to [round.attend] unless it fails first.
func (s *seat) takePart(ctx context.Context, fn func(context.Context) (dedup.Result, error)) {
	defer s.round.leaving.Done()
	s.blend = blend{s.round.ctx, ctx}
	s.err = guard(func() error {
		_, err := fn(s)
		return err
	})
	if s.msg == nil {
		s.round.coming.Done()
	}
}

// Value tells the middleware that the handler will not run on the member's goroutine.
func (s *seat) Value(key any) any {
	if key == (lineage.Elsewhere{}) && s.msg == nil {
		return key
	}
	return s.blend.Value(key)
}

var errRolledBack = errors.New("consumer: the message's batch has failed")

// attend hands a member's message over, and waits for the handler to return.
func (r *round) attend(m *member, msg *message.Message) error {
	m.seat.msg = withContext(cqrs.CtxWithOriginalMessage(msg.Context(), msg), msg)
	r.coming.Done()
	select {
	case <-r.handled:
	case <-m.ctx.Done():
		r.interrupt()
		<-r.handled
	}
	if r.failed {
		return errRolledBack
	}
	return nil
}

// blend ends with its first context, and has the values of both. The first one's hide the other's.
type blend struct {
	context.Context
	values context.Context
}

func (b *blend) Value(key any) any {
	if value := b.Context.Value(key); value != nil {
		return value
	}
	return b.values.Value(key)
}
