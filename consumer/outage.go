package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oncemill/oncemill/dedup"
)

// outageRetry paces the calls to a store that is down.
var outageRetry = Retry{Backoff: 100 * time.Millisecond, MaxBackoff: 2 * time.Second}

// maxStrikes is how often a message may find a working store unavailable before
// that counts as its own failure. Otherwise one that kills its connection would
// stop the Worker for good.
const maxStrikes = 5

// handlerError marks what a handler returned, as it passes through the store.
type handlerError struct{ error }

func (e handlerError) Unwrap() error { return e.error }

// isOutage is errors.Is for [dedup.ErrUnavailable], but passes over a handler's error.
// That may speak of another store, which other handlers do not need.
//
//nolint:errorlint // errors.Is cannot leave out a branch
func isOutage(err error) bool {
	if matcher, ok := err.(interface{ Is(error) bool }); ok && matcher.Is(dedup.ErrUnavailable) {
		return true
	}
	switch err := err.(type) {
	case handlerError:
		return false
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(err.Unwrap(), isOutage)
	case interface{ Unwrap() error }:
		return isOutage(err.Unwrap())
	default:
		return err == dedup.ErrUnavailable
	}
}

// persist calls op until it gets past an outage of the store, or the Worker
// stops. The message stays in hand meanwhile: a nack would use up the broker's
// count of deliveries. op reports whether the store was working when it began.
func (w *Worker) persist(op func() (reached bool, err error)) error {
	for tries, strikes := 1, 0; ; tries++ {
		reached, err := op()
		if !isOutage(err) {
			return err
		}
		if reached {
			strikes++
		}
		if strikes == maxStrikes || !w.awaitStore(tries, err) {
			return err
		}
	}
}

// blameStore makes an outage of a handler's timeout, or of its word that some store
// is unavailable, if the Worker's own is not answering either.
func (w *Worker) blameStore(err error) error {
	suspect := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, dedup.ErrUnavailable)
	if !suspect || isOutage(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(w.active, checkTimeout)
	defer cancel()
	if w.check(ctx) == nil || w.active.Err() != nil {
		return err
	}
	return fmt.Errorf("%w: %w", dedup.ErrUnavailable, err)
}

// withLetters is persist for a call to the letter store.
func (w *Worker) withLetters(op func(context.Context) error) error {
	return w.persist(func() (bool, error) {
		err := op(w.alive)
		return err != nil && w.lettersWork(), err
	})
}

// lettersWork tries a write, since a database whose standby has stalled, or whose
// disk is full, still passes its check.
func (w *Worker) lettersWork() bool {
	ctx, cancel := context.WithTimeout(w.active, checkTimeout)
	defer cancel()
	return w.letters.Heartbeat(ctx, w.id, []string{w.runners[0].Name}) == nil
}

// awaitStore keeps the Worker from fetching until the stores pass their checks,
// and reports false if it stops first.
func (w *Worker) awaitStore(tries int, cause error) bool {
	w.outage.join(func() {
		w.config.Logger.Error("oncemill: the store is unavailable; fetching is paused", "error", cause)
		w.eachPauser(Pauser.Pause)
	})
	defer w.outage.leave(func() {
		if w.active.Err() == nil {
			w.config.Logger.Info("oncemill: fetching resumes")
			w.eachPauser(Pauser.Resume)
		}
	})

	for ; sleep(w.active, outageRetry.delay(tries)); tries++ {
		if w.check(w.active) == nil {
			return true
		}
	}
	return false
}

func (w *Worker) eachPauser(do func(p Pauser, topic string)) {
	for _, r := range w.runners {
		if pauser, ok := r.Subscriber.(Pauser); ok {
			do(pauser, r.Topic)
		}
	}
}

// outage lasts while any message is waiting for the store.
type outage struct {
	mu      sync.Mutex
	waiting int
	over    chan struct{} // nil between outages
}

// join calls begin if the outage is new.
func (o *outage) join(begin func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiting++; o.waiting == 1 {
		o.over = make(chan struct{})
		begin()
	}
}

// leave calls end if that ends the outage.
func (o *outage) leave(end func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiting--; o.waiting == 0 {
		close(o.over)
		o.over = nil
		end()
	}
}

// wait blocks during an outage, and fails once ctx has ended.
func (o *outage) wait(ctx context.Context) error {
	o.mu.Lock()
	over := o.over
	o.mu.Unlock()
	if over != nil {
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
