package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/grouping"
	"github.com/oncemill/oncemill/dedup"
)

// maxReruns is how often a handler may lose its work to a neighbour before it
// gets a transaction of its own.
const maxReruns = 2

var errPanicked = errors.New("oncemill: the function panicked")

type group = grouping.Group[*member]

// member is one call of Do, for one stay in the line. Its function runs in its
// own goroutine, on the orders of the group's leader.
type member struct {
	ctx context.Context
	req dedup.Request

	// engaged is set by whoever comes first: the scheduler or a leader, who must
	// then give orders up to a final one, or the caller, who leaves.
	engaged atomic.Bool

	// orders has the kind of each, once the rest is in turn or final.
	orders chan orderKind
	turn   turn
	final  order

	// These are the leader's until its final order.
	ran         bool
	record      dedup.Record
	unconfirmed bool // the key is a copy's, which is yet to commit or which the standby may lack
}

type turn struct {
	ctx     context.Context
	tx      Attempt
	results chan<- result
}

type order struct {
	kind orderKind
	seat *group // for runAlone
	err  error  // for settle
}

type orderKind uint8

// All orders but the first are final.
const (
	takeTurn    orderKind = iota // run the function in the group's transaction
	settle                       // return err, or else the record
	runAlone                     // use this seat for a transaction of your own
	rejoin                       // get in line again
	rejoinAlone                  // and stay out of groups
)

// result is what a member's function returned.
type result struct {
	dedup.Result
	err error
}

// engage reports whether the member can be given orders.
func (m *member) engage() bool { return m.ran || m.engaged.CompareAndSwap(false, true) }

// dismiss gives the final order, and reports false if the member has left.
func (m *member) dismiss(final order) bool {
	if !m.engage() {
		return false
	}
	m.final = final
	m.orders <- final.kind
	return true
}

// sharing is retrying for a store with group commit.
func (s *Store) sharing(ctx context.Context, req dedup.Request, fn Func) outcome {
	if s.groups.Waiting() == 0 { // or else the next to take a seat does it
		s.fit()
	}
	lane := grouping.Lane{Consumer: req.Key.Consumer, Scope: req.Key.Scope}
	for stays, runs, alone := 0, 0, false; ctx.Err() == nil; stays++ {
		m := &member{ctx: ctx, req: req, orders: make(chan orderKind, 2)}
		if !s.groups.Add(lane, grouping.Call[*member]{Value: m, Entity: req.Entity, Alone: alone}, stays > 0) {
			return s.retrying(ctx, req, fn)
		}

		first, ok := m.await()
		if !ok {
			break
		}
		if first == takeTurn {
			runs++
			m.perform(s, fn)
		}
		switch next := m.final; next.kind {
		case settle:
			return outcome{record: m.record, err: next.err}
		case runAlone:
			return s.alone(ctx, *next.seat, req, fn)
		default:
			alone = next.kind == rejoinAlone || runs >= maxReruns
		}
	}
	return outcome{err: unavailable(ctx, "waiting for a transaction", ctx.Err())}
}

// await returns the first order, or false if the context ended before it.
func (m *member) await() (orderKind, bool) {
	select {
	case first := <-m.orders:
		return first, true
	case <-m.ctx.Done():
		if m.engaged.CompareAndSwap(false, true) {
			return 0, false
		}
		return <-m.orders, true
	}
}

// perform takes a turn, and waits for the final order.
func (m *member) perform(s *Store, fn Func) {
	r := result{err: errPanicked}
	defer func() {
		m.turn.results <- r
		if <-m.orders != settle {
			// The run does not count, and a panic may be a neighbour's doing.
			_ = recover()
		}
	}()
	r.Result, r.err = s.call(m.turn.ctx, m.turn.tx, fn)
}

func (s *Store) alone(ctx context.Context, seat group, req dedup.Request, fn Func) outcome {
	s.fit()
	var report grouping.Report
	defer func() { s.groups.Done(seat, report) }()
	out := s.retrying(ctx, req, func(ctx context.Context) (dedup.Result, error) {
		began := time.Now()
		defer func() { report.Calls, report.Spent = 1, time.Since(began) }()
		return fn(ctx)
	})
	if out.err == nil {
		report.Ending = grouping.Committed
	}
	return out
}
