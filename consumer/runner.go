package consumer

import (
	"context"
	"maps"
	"slices"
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
	crew      wait.Crew

	watching sync.Once
	lifeline context.Context // ends with alive, and has no values that could hide a message's
	mu       sync.Mutex
	settling map[*loan]struct{}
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

// errand is one message on its way to one handler's answer.
type errand struct {
	*loan
	ctx    context.Context
	values blend // under ctx

	notNow  error
	place   *member
	probe   permit
	hasTurn bool
}

func (r *runner) newErrand(l *loan) *errand {
	r.watching.Do(r.watchLife)
	// A subscriber that closes cancels its messages, which is no failure of theirs.
	e := &errand{loan: l, values: blend{r.lifeline, l.msg.Context()}}
	e.ctx = r.arrive(&e.values, r.Topic)
	return e
}

// watchLife cancels the messages that are being settled when draining has taken too long, and gives them back.
func (r *runner) watchLife() {
	var cut func()
	r.lifeline, cut = context.WithCancel(context.Background())
	r.settling = map[*loan]struct{}{}
	context.AfterFunc(r.alive, func() {
		cut()
		r.mu.Lock()
		late := slices.Collect(maps.Keys(r.settling))
		r.mu.Unlock()
		for _, l := range late {
			r.from.giveBack(l.msg)
		}
	})
}

func (r *runner) setSettling(l *loan, settling bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if settling {
		r.settling[l] = struct{}{}
	} else {
		delete(r.settling, l)
	}
}

// inLane settles a message that has room, after the earlier ones of its ordering key. It does not
// block. A message that waits for those gives up its turn meanwhile, so that other keys go on.
func (r *runner) inLane(l *loan, notNow error, hasTurn bool, p permit) {
	e := r.newErrand(l)
	e.notNow, e.hasTurn, e.probe = notNow, hasTurn, p

	var lane string
	if line, loose, _ := r.lineOf(e.ctx, l.msg); loose { // the processor meets any error again
		lane = line
	}
	ahead, leave := r.lanes.join(lane)
	if ahead == nil && hasTurn {
		e.place = r.batcher.reserve()
	}
	r.unsettled.Add(1)
	r.crew.Go(func() {
		defer r.unsettled.Done()
		defer r.limits.letGo(l.size)
		defer leave()
		if ahead != nil {
			r.endTurn(e)
			select {
			case <-ahead:
			case <-r.alive.Done():
				l.answer(decision{})
				return
			}
			e.hasTurn = hasTurn && r.limits.turns.take(r.active) == nil
		}
		r.settle(e)
	})
}

func (r *runner) endTurn(e *errand) {
	if e.hasTurn {
		e.hasTurn = false
		r.limits.turns.end()
	}
}

// leave gives back a message that the Worker has stopped short of. One that the broker would
// not deliver again is stored instead, or its successors would overtake it.
func (r *runner) leave(l *loan) {
	delivery, _ := DeliveryFromContext(l.msg.Context())
	if reader, known := origin.FromContext(l.msg.Context()); known && r.from.rescues && reader.Spent(delivery.Attempt) {
		r.settle(r.newErrand(l))
	} else {
		l.answer(decision{})
	}
}

// settle takes a message to the handler's answer.
func (r *runner) settle(e *errand) {
	var answer decision
	r.setSettling(e.loan, true)
	defer func() {
		r.setSettling(e.loan, false)
		r.endTurn(e)
		e.answer(answer)
	}()

	r.instruments.Consumed(e.ctx, r.Name, 1)
	d := r.decide(r.active, e.ctx, e.msg, e.notNow, e.place)
	if !d.failed {
		r.breaker.refund(e.probe)
	}
	// Once the Worker stops, processing runs nothing and keeps nothing.
	for ; d.keep; d = r.process(r.active, e.ctx, e.msg) {
		if r.endTurn(e); wait.Sleep(r.active, d.after) && r.gate.wait(r.active, true) == nil {
			r.breaker.await(r.active, true)
			e.hasTurn = r.limits.turns.take(r.active) == nil
		}
	}

	if d.ack && d.after > 0 {
		r.endTurn(e)
		d = decision{ack: wait.Sleep(r.alive, d.after)}
	}
	answer = d
}
