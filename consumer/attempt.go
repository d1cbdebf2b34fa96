package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/telemetry"
	"github.com/oncemill/oncemill/internal/wire"
)

var (
	errCrashed = dedup.Permanent(errors.New("consumer: the process died while this message ran alone"))

	errLateSuccess = errors.New("it returned nil, but may have been cut short")

	errFollowUps = dedup.Permanent(errors.New("consumer: the event was processed by a handler that returned follow-up messages, " +
		"which a Worker cannot publish: replay it to a router that can, or discard it"))
)

// job is a message or a letter, with its key.
type job struct {
	msg  *message.Message // a copy, so that no change reaches the broker or a dead letter
	key  dedup.Key
	once dedup.KeyedFunc

	opened *wire.Memo // what finding the key has shown of msg; may be nil
	place  *member    // in the line for batches; may be nil

	// suspect is set, to where crashes are counted, if msg may kill the process.
	suspect letters.Count
	crashed bool // it has; its key is still claimed, since it may have committed first

	// before may call a try off at the last moment. also runs once the handler has
	// succeeded, in its transaction. Both may be nil.
	before func() error
	also   func(context.Context, *message.Message) error
}

// attempt gives a job one try, waiting out any outage of the store. With a nil
// error, ran tells a commit from a duplicate.
func (s pass) attempt(j job) (ran bool, err error) {
	alone := j.suspect.Key.ID != ""
	if s.batcher != nil {
		j.place = s.enlist(j, alone)
	}
	if s.batcher != nil && !alone { // its batch takes the slot
		ran, err = s.try(j, false)
	} else {
		err = s.limits.run(s.active, alone, func() (err error) {
			ran, err = s.try(j, alone)
			return err
		})
	}
	if err == nil && ran {
		s.noteSuccess()
	}
	return ran, err
}

func (s pass) try(j job, alone bool) (ran bool, err error) {
	if alone && s.letters != nil {
		defer s.survived(j.suspect.Key) // after an error too, which may be only a lost reply

		err := s.withLetters(func() (err error) {
			j.crashed, err = s.letters.ExpectCrash(s.ctx, j.suspect)
			return err
		})
		if err != nil {
			return false, err
		}
	}
	err = s.persist(func() (bool, error) {
		var err error
		if j.place == nil {
			ran, err = s.claim(j)
			return ran, s.blameStore(err)
		}
		ran, err = s.claimInBatch(j)
		return ran && j.place.ranAlone, s.blameStore(err) // a neighbour may have cost it the connection
	})
	return ran, err
}

// survived is recorded even past the deadline for draining, or a shutdown would
// look like a crash.
func (s pass) survived(key dedup.Key) {
	if err := s.withLetters(func() error { return s.letters.Survived(context.WithoutCancel(s.ctx), key) }); err != nil {
		s.log.Warn("oncemill: could not clear a message of suspicion, so its next delivery may be parked", "error", err)
	}
}

// claim runs the handler, unless the key is taken, and commits.
func (s pass) claim(j job) (ran bool, err error) {
	if err := s.lastLook(j); err != nil {
		return false, err
	}

	// Until the handler starts, the message is only waiting, for a connection or
	// for another copy, and need not be drained.
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	started := context.AfterFunc(s.active, cancel)
	defer started()

	begun := false // the store may run it again
	return j.run(ctx, func(msg *message.Message) error {
		if !begun && s.gate.isShut(paused) { // since it began to wait in the store
			return telemetry.CalledOffError{Err: errPaused}
		}
		begun = true
		started()
		txCtx := msg.Context()
		timeout, fair := s.timeoutIn(txCtx)
		err := s.call(txCtx, timeout, fair, func(ctx context.Context) error {
			msg.SetContext(cqrs.CtxWithOriginalMessage(ctx, msg))
			return s.Handle(msg)
		})
		switch {
		case err != nil:
			return handlerError{err}
		case j.also != nil:
			return j.also(txCtx, msg)
		default:
			return nil
		}
	})
}

// lastLook may call a try off. The wait for a slot, or for the store, may have been long.
func (s pass) lastLook(j job) error {
	if err := s.gate.refusal(s.active); err != nil || j.before == nil {
		return err
	}
	return j.before()
}

// run takes the job through the middleware.
func (j job) run(ctx context.Context, handle message.NoPublishHandlerFunc) (ran bool, err error) {
	if j.opened != nil {
		ctx = j.opened.In(ctx)
	}
	crashed := j.crashed // or all of j would move to the heap
	err = guard(func() error {
		followUps, applied, err := j.once(j.key, withContext(ctx, j.msg), func(msg *message.Message) ([]*message.Message, error) {
			if ran = true; crashed {
				return nil, handlerError{errCrashed}
			}
			return nil, handle(msg)
		})
		if err != nil {
			return err
		}
		// The store may have rolled a run back, and then found that a copy had got in.
		if ran = applied; len(followUps) > 0 {
			return errFollowUps
		}
		return nil
	})
	return ran, err
}

// call runs a handler within a timeout from [processor.timeoutIn].
func (p *processor) call(ctx context.Context, timeout time.Duration, fair bool, handle func(context.Context) error) error {
	if timeout <= 0 {
		return errNoTime
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer p.unwatchCall(p.watchCall(max(timeout+p.Timeout, timeout))) // the sum may overflow

	err := guard(func() error { return handle(ctx) })
	if err == nil && inside.InTransaction(ctx) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errLateSuccess
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		if !fair {
			err = errors.Join(errNoTime, err)
		}
		// With the cause wrapped, the store does not take the connection that
		// was closed to interrupt a statement for an outage.
		return fmt.Errorf("consumer: the handler ran past its timeout of %v (%w): %w", timeout, ctx.Err(), err)
	}
	return err
}

// guard turns a panic in users' code into an error, with the stack after its
// first line.
func guard(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	return fn()
}
