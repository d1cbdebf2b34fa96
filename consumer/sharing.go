package consumer

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/wait"
)

// This file gives each message of a subscription to all of its handlers.
//
// The broker has one copy for them all. To leave that at the broker for one handler would
// hold the others up, use up their deliveries, and have them see it again. So a handler that
// shares steps aside: what it would leave at the broker becomes a letter of its own.

// errSetAside is stored as the error of a letter that has yet to have its first attempt.
var errSetAside = errors.New("consumer: not tried yet: the handler was paused or throttled")

// subscriptionOf returns the one for p's subscriber and topic, which it adds if need be.
func (w *Worker) subscriptionOf(p *processor) *subscription {
	for _, s := range w.subscriptions {
		if s.topic == p.Topic && reflect.ValueOf(p.Subscriber).Comparable() && s.subscriber == p.Subscriber {
			return s
		}
	}
	s := newSubscription(p.Subscriber, p.Topic, &w.life)
	w.subscriptions = append(w.subscriptions, s)
	return s
}

// join adds a handler, before the Worker runs.
func (s *subscription) join(p *processor) *runner {
	joined := newRunner(p, s)
	s.runners = append(s.runners, joined)
	for _, r := range s.runners {
		r.stepsAside = len(s.runners) > 1 && r.letters != nil
	}
	return joined
}

// countShut follows the handlers' gates. The subscription's own is shut while no message
// could be settled, or all would only be stored.
func (s *subscription) countShut(shut bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if shut {
		s.shut++
	} else {
		s.shut--
	}
	s.gate.set(handlersShut, s.shut == len(s.runners) || s.shut > 0 && !s.runners[0].stepsAside)
}

// deal blocks until each handler has begun on msg, so the slowest sets the pace.
func (s *subscription) deal(msg *message.Message) {
	l := s.borrow(msg)
	for _, r := range s.runners {
		switch {
		case s.offer(r, l):
		case r.stepsAside && r.startAside(l):
		default:
			s.unsettled.Go(func() { r.leave(l) })
		}
	}
}

// offer waits for a handler to start a message. It gives up when the Worker stops, or once
// the handler lags behind another.
func (s *subscription) offer(r *runner, l *loan) (started bool) {
	if !r.stepsAside {
		return r.start(s.active, l)
	}
	if s.lags(r) {
		return false
	}
	ctx, giveUp := context.WithCancel(s.active)
	defer giveUp()
	go func() {
		defer giveUp()
		for watching := true; watching; {
			watching = wait.Sleep(ctx, probePace) && !s.lags(r)
		}
	}()
	return r.start(ctx, l)
}

// lags reports whether r would hold up a handler that has less trouble. If all have the
// same, messages stay at the broker, as for a lone one.
func (s *subscription) lags(r *runner) bool {
	own := r.trouble()
	return own > 0 && slices.ContainsFunc(s.runners, func(other *runner) bool { return other.trouble() < own })
}

func (r *runner) trouble() int {
	switch {
	case r.gate.isShut(paused):
		return 2
	case r.breaker.tripped():
		return 1
	default:
		return 0
	}
}

// loan is a delivery that waits for the answers of its handlers.
type loan struct {
	from *subscription
	msg  *message.Message
	size int64

	mu         sync.Mutex
	unanswered int
	refused    bool
	after      time.Duration
}

func (s *subscription) borrow(msg *message.Message) *loan {
	return &loan{from: s, msg: msg, size: sizeOf(msg), unanswered: len(s.runners)}
}

// answer is called once for each handler. The last call tells the broker: an ack if all
// gave one, or else a nack with the longest delay, which it may have to wait out.
func (l *loan) answer(d decision) {
	l.mu.Lock()
	l.unanswered--
	l.refused, l.after = l.refused || !d.ack, max(l.after, d.after)
	last := l.unanswered == 0
	l.mu.Unlock()

	switch {
	case !last:
	case !l.refused:
		l.msg.Ack()
	default:
		if !l.from.delayAtBroker(l.msg, l.after) {
			wait.Sleep(l.from.active, l.after)
		}
		l.msg.Nack()
	}
}

// setAside decides on a message without running it.
func (p *processor) setAside(active, ctx context.Context, msg *message.Message) decision {
	return p.decide(active, ctx, msg, errSetAside, nil)
}

// untried reports whether the coming run of a letter is the first that its message has had.
func (d *due) untried() bool { return d.Waits || d.LastError == errSetAside.Error() }
