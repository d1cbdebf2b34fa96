package consumer

import (
	"context"
	"sync"

	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/wait"
)

// runner feeds a processor with the messages of its subscription, and with its letters.
type runner struct {
	*processor
	*life

	from      *subscription
	unsettled *sync.WaitGroup // the subscription's
	hand      *hand
	lanes     lanes
}

func newRunner(p *processor, from *subscription) *runner {
	r := &runner{processor: p, life: from.life, from: from, unsettled: &from.unsettled, hand: newHand()}
	r.gate.moved = from.countShut
	return r
}

// start blocks until the limits let the handler begin on a message, and reports false if ctx ends first.
func (r *runner) start(ctx context.Context, l *loan) bool {
	p := r.breaker.await(ctx, false)
	if r.admit(ctx, l.size, true) != nil {
		r.breaker.refund(p)
		return false
	}
	r.inLane(l, nil, true, p)
	return true
}

// startAside has a message stored and not run, unless the Worker stops first. That takes
// no turn, since calls that hang may have them all.
func (r *runner) startAside(l *loan) bool {
	if r.limits.hold(r.active, l.size) != nil {
		return false
	}
	r.inLane(l, errSetAside, false, permit{})
	return true
}

// inLane settles a message that has room, after the earlier ones of its ordering key. It does not
// block. A message that waits for those gives up its turn meanwhile, so that other keys go on.
func (r *runner) inLane(l *loan, notNow error, hasTurn bool, p permit) {
	var lane string
	if line, loose, _ := r.lineOf(r.arrive(l.msg.Context(), r.Topic), l.msg); loose { // the processor meets any error again
		lane = line
	}
	ahead, leave := r.lanes.join(lane)
	var place *member
	if ahead == nil && hasTurn {
		place = r.batcher.reserve()
	}
	r.unsettled.Go(func() {
		defer r.limits.letGo(l.size)
		defer leave()
		if ahead != nil {
			if hasTurn {
				r.limits.turns.end()
			}
			select {
			case <-ahead:
			case <-r.alive.Done():
				l.answer(decision{})
				return
			}
			hasTurn = hasTurn && r.limits.turns.take(r.active) == nil
		}
		endTurn := func() {}
		if hasTurn {
			endTurn = sync.OnceFunc(r.limits.turns.end)
		}
		r.settle(l, notNow, place, endTurn, p)
	})
}

// leave gives back a message that the Worker has stopped short of. One that the broker would
// not deliver again is stored instead, or its successors would overtake it.
func (r *runner) leave(l *loan) {
	delivery, _ := DeliveryFromContext(l.msg.Context())
	if reader, known := origin.FromContext(l.msg.Context()); known && r.from.rescues && reader.Spent(delivery.Attempt) {
		r.settle(l, nil, nil, func() {}, permit{})
	} else {
		l.answer(decision{})
	}
}

// settle takes a message to the handler's answer.
func (r *runner) settle(l *loan, notNow error, place *member, endTurn func(), p permit) {
	var answer decision
	defer func() {
		endTurn()
		l.answer(answer)
	}()

	// A subscriber that closes cancels its messages, which is no failure of theirs.
	ctx, cancel := context.WithCancel(context.WithoutCancel(l.msg.Context()))
	defer cancel()
	defer context.AfterFunc(r.alive, func() {
		cancel()
		r.from.giveBack(l.msg)
	})()

	r.instruments.Consumed(r.arrive(ctx, r.Topic), r.Name, 1)
	d := r.decide(r.active, ctx, l.msg, notNow, place)
	if !d.failed {
		r.breaker.refund(p)
	}
	// Once the Worker stops, processing runs nothing and keeps nothing.
	for ; d.keep; d = r.process(r.active, ctx, l.msg) {
		if endTurn(); wait.Sleep(r.active, d.after) && r.gate.wait(r.active, true) == nil {
			if r.breaker.await(r.active, true); r.limits.turns.take(r.active) == nil {
				endTurn = sync.OnceFunc(r.limits.turns.end)
			}
		}
	}

	if d.ack && d.after > 0 {
		endTurn()
		d = decision{ack: wait.Sleep(r.alive, d.after)}
	}
	answer = d
}
