package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/lineage"
)

var errAbandoned = errors.New("consumer: the handler ended its goroutine")

// A batch waits for copies that are in progress elsewhere as long as one message would, and then
// briefly for each. A frozen replica may hold all of its keys.
const copyWait, leastCopyWait = 10 * time.Second, 50 * time.Millisecond

// serve gives each member of a batch its final order. The parts of one that fails run in turn, so
// the messages that are not blamed commit in their order.
func (b *batcher) serve(batch []*member) {
	parts := [][]*member{batch} // the next is last
	defer func() {
		for _, part := range parts {
			b.dismiss(part, errAbandoned)
		}
	}()
	for patience := copyWait; len(parts) > 0; {
		last := len(parts) - 1
		t, began := b.begin(parts[last]), time.Now()
		parts[last] = t.members
		next, outage := t.run(max(patience, leastCopyWait))
		if t.seats == nil { // the handler has not run
			patience -= time.Since(began)
		}
		slices.Reverse(next)
		if parts = append(parts[:last], next...); outage != nil {
			// Each would wait for a store that hangs. They have not run, so they pay nothing.
			b.dismiss(slices.Concat(parts...), outage)
			parts = nil
		}
	}
}

// dismiss gives a final order to the members that have not left.
func (b *batcher) dismiss(members []*member, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range members {
		m.dismiss(order{err: err})
	}
}

// dismiss needs the batcher's lock.
func (m *member) dismiss(final order) {
	if m.state != outside {
		m.state, m.final = outside, final
		m.orders <- false
	}
}

// trial is a batch, or a part of one, in one call of the store.
type trial struct {
	*batcher
	members []*member

	// ctx has no values but the store's, so that none can hide a message's.
	ctx       context.Context
	interrupt context.CancelFunc

	// These are of the latest round.
	seats    []seat
	timedOut bool
	took     time.Duration
}

// begin dismisses the members that may no longer start.
func (b *batcher) begin(part []*member) *trial {
	t := &trial{batcher: b, members: make([]*member, 0, len(part))}
	t.ctx, t.interrupt = context.WithCancel(context.Background())
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range part {
		if m.state == outside {
			continue
		}
		if err := m.refusal(); err != nil {
			m.dismiss(calledOff(err))
			continue
		}
		m.state, m.interrupt, t.members = claiming, t.interrupt, append(t.members, m)
	}
	return t
}

// run returns the parts that are still to be tried, in order, and any outage of the store.
func (t *trial) run(wait time.Duration) (next [][]*member, outage error) {
	defer t.interrupt()
	if len(t.members) == 0 {
		return nil, nil
	}
	reqs := make([]dedup.Request, len(t.members))
	for i, m := range t.members {
		reqs[i] = m.req
		reqs[i].Wait = wait
	}
	var records []dedup.Record
	err := guard(func() (err error) {
		records, err = t.batches.DoBatch(t.ctx, reqs, t.round)
		return err
	})
	if t.timedOut || err == nil && t.seats != nil && t.took < t.Timeout/4 {
		t.resize(len(t.members), t.timedOut)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.members {
		m.state, m.ranAlone = taken, len(t.members) == 1
	}
	switch {
	case err == nil:
		for i, m := range t.members {
			if !records[i].ProcessedAt.IsZero() {
				m.dismiss(order{record: records[i]})
			}
		}
		return slices.Collect(slices.Chunk(t.undecided(), 1)), nil
	case t.seats == nil && t.ctx.Err() != nil: // by a member that may no longer start
		return [][]*member{t.members}, nil
	case isOutage(err):
		// They wait it out and come back, to smaller batches in case one of them is the cause.
		err = impersonal(err)
		for _, m := range t.members {
			m.most = max(len(t.members)/2, 1)
			m.dismiss(order{err: err})
		}
		return nil, err
	default:
		return t.failed(err), nil
	}
}

// failed gives err only to a member that has run alone. In company, its failure may rest on a
// neighbour's writes, which are gone now, or on a transaction that a neighbour has aborted.
func (t *trial) failed(err error) (next [][]*member) {
	n := len(t.members)
	if n == 1 {
		t.members[0].dismiss(order{err: err})
		return nil
	}
	if _, lasting := errors.AsType[letters.LastingError](err); lasting {
		for _, seat := range t.seats {
			seat.member.dismiss(order{err: err})
		}
		return [][]*member{t.undecided()}
	}
	if t.timedOut || t.seats == nil && errors.Is(err, dedup.ErrInProgress) { // each halving could cost the same wait again
		return slices.Collect(slices.Chunk(t.members, 1))
	}
	if next = t.apart(err); next != nil {
		return next
	}
	return [][]*member{t.members[:n/2], t.members[n/2:]}
}

// apart returns a part for each member that err names and one for the rest, or nil if it names none.
// One that had an unnamed member before it comes after the rest, and so meets that one's writes.
func (t *trial) apart(err error) [][]*member {
	named := map[*message.Message]bool{}
	blamed(err, named)

	var first, last []*member
	for i, seat := range t.seats {
		switch {
		case !named[seat.msg]:
		case i == len(first):
			first = append(first, seat.member)
		default:
			last = append(last, seat.member)
		}
	}
	if first == nil && last == nil {
		return nil
	}
	rest := slices.DeleteFunc(t.members, func(m *member) bool { return slices.Contains(first, m) || slices.Contains(last, m) })
	return slices.AppendSeq(append(slices.Collect(slices.Chunk(first, 1)), rest), slices.Chunk(last, 1))
}

// impersonal returns an outage without the marks of a handler's error inside it. They are one message's,
// and could have another acked as poisoned, or delayed.
func impersonal(outage error) error {
	if _, marked := errors.AsType[handlerError](outage); !marked {
		return outage
	}
	return fmt.Errorf("%w: %s", dedup.ErrUnavailable, outage.Error())
}

func (t *trial) undecided() []*member {
	return slices.DeleteFunc(t.members, func(m *member) bool { return m.state != taken })
}

// round is one call of the handler. The store makes another after a conflict.
type round struct {
	ctx       context.Context // has the transaction and the timeout
	interrupt context.CancelFunc

	coming, leaving sync.WaitGroup // the members, into the handler and out of the middleware's function
	handled         chan struct{}
	failed          bool       // set before that is closed
	writing         sync.Mutex // a transaction takes one statement at a time
}

// seat is a member's place in a round, and its context there.
type seat struct {
	blend
	member *member
	round  *round
	msg    *message.Message // the handler's copy
	err    error
}

// round is the function that the store calls, in its transaction.
func (t *trial) round(ctx context.Context, claimed []int) error {
	if t.seats == nil && t.gate.isShut(paused) { // since it began to wait in the store
		t.interrupt()
		return t.ctx.Err()
	}
	t.mu.Lock()
	for _, m := range t.members {
		m.state = begun
	}
	t.mu.Unlock()

	t.seats = make([]seat, len(claimed))
	timeout, fair := t.Timeout, true
	for i, place := range claimed {
		m := t.members[place]
		own, ownIsFair := m.timeoutIn(m.ctx)
		t.seats[i].member, timeout, fair = m, min(timeout, own), fair && ownIsFair
	}

	began := time.Now()
	err := t.call(ctx, timeout, fair, t.handle)
	t.took = time.Since(began)
	if t.timedOut = timeout > 0 && t.took >= timeout; err != nil {
		return handlerError{err}
	}
	return nil
}

// handle has each member go into the middleware's function, which brings its message to the handler,
// and see that through afterwards. What fails there is that member's fault.
func (t *trial) handle(ctx context.Context) error {
	r := &round{ctx: ctx, interrupt: t.interrupt, handled: make(chan struct{}), failed: true}
	r.coming.Add(len(t.seats))
	r.leaving.Add(len(t.seats))
	for i := range t.seats {
		seat := &t.seats[i]
		seat.round, seat.member.seat = r, seat
		seat.member.orders <- true
	}
	r.coming.Wait()

	var failures []error
	func() {
		defer r.leaving.Wait()
		defer close(r.handled)
		if msgs := t.messages(); len(msgs) == len(t.seats) {
			failures = append(failures, t.invoke(ctx, msgs))
			r.failed = failures[0] != nil
		}
	}()
	for _, seat := range t.seats {
		if seat.err != nil && !errors.Is(seat.err, errRolledBack) {
			failures = append(failures, Blame(seat.msg, seat.err))
		}
	}
	return errors.Join(failures...)
}

func (t *trial) messages() []*message.Message {
	msgs := make([]*message.Message, 0, len(t.seats))
	for i := range t.seats {
		if msg := t.seats[i].msg; msg != nil {
			msgs = append(msgs, msg)
		}
	}
	return msgs
}

// invoke gives the handler a context with the values of Run's, or of a call's, and of no one message.
func (t *trial) invoke(ctx context.Context, msgs []*message.Message) (err error) {
	values, end := t.instruments.StartBatch(t.arrive(t.members[0].active, t.Topic), t.Name, msgs)
	defer func() { end(err != nil) }()
	lineage.RunBatch(&blend{ctx, values}, msgs, func(ctx context.Context) {
		err = guard(func() error { return t.HandleBatch(ctx, msgs) })
	})
	return err
}
