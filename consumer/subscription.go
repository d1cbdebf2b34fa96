package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/origin"
)

// feed is the subscriber that the router sees.
type feed chan *message.Message

func (f feed) Subscribe(context.Context, string) (<-chan *message.Message, error) { return f, nil }

func (feed) Close() error { return nil }

// subscribe opens a subscription that outlasts the Worker's context, so that
// messages can still be acked while it drains.
func (r *runner) subscribe() (err error) {
	var ctx context.Context
	ctx, r.unsubscribe = context.WithCancel(context.WithoutCancel(r.active))
	defer context.AfterFunc(r.active, r.unsubscribe)()
	ctx, subscribed := origin.Subscribing(ctx, r.Name)
	if r.messages, err = r.Subscriber.Subscribe(ctx, r.Topic); err == nil {
		err = r.learnQueue(subscribed())
	}
	if err != nil {
		r.unsubscribe()
	}
	return err
}

// serve runs the handler's messages and replays until the Worker stops, and sees
// them out.
func (r *runner) serve() {
	defer close(r.admitted)
	if r.letters != nil {
		r.unsettled.Go(r.replayMarked)
	}
	if err := r.forward(); err != nil {
		r.fail(fmt.Errorf("consumer: handler %q: the subscription to %q ended: %w", r.Name, r.Topic, err))
	}
	if err := r.drain(); err != nil {
		r.fail(fmt.Errorf("consumer: handler %q: draining: %w", r.Name, err))
	}
}

// forward passes messages to the router as the limits allow. It returns nil when
// the Worker stops.
func (r *runner) forward() error {
	for r.outage.wait(r.active) == nil {
		select {
		case <-r.active.Done():
		case msg, ok := <-r.messages:
			if !ok {
				return r.whyClosed()
			}
			if r.admit(sizeOf(msg)) != nil {
				r.giveBack(msg)
				continue
			}
			r.unsettled.Add(1)
			r.admitted <- msg
		}
	}
	return nil
}

func (r *runner) whyClosed() error {
	if reporter, ok := r.Subscriber.(FailureReporter); ok {
		if err := reporter.Err(r.Topic); err != nil {
			return err
		}
	}
	if r.active.Err() == nil {
		return errors.New("the subscriber closed its channel")
	}
	return nil
}

// drain waits for what is running, and ends the subscription.
func (r *runner) drain() error {
	closed := make(chan struct{})
	giveBackTheRest := sync.OnceFunc(func() {
		go func() {
			defer close(closed)
			for msg := range r.messages {
				r.giveBack(msg)
			}
		}()
	})

	// Any other subscriber would answer a nack by delivering the message again.
	var err error
	if drainer, ok := r.Subscriber.(Drainer); ok {
		giveBackTheRest()
		err = drainer.Drain(r.alive, r.Topic)
	} else if pauser, ok := r.Subscriber.(Pauser); ok {
		pauser.Pause(r.Topic)
	}

	settled := make(chan struct{})
	go func() {
		defer close(settled)
		r.unsettled.Wait()
	}()
	select {
	case <-settled:
	case <-r.alive.Done():
		if !closedWithin(settled, 0) {
			err = fmt.Errorf("handlers were cancelled after DrainTimeout, %v, and their messages given back", r.config.DrainTimeout)
			closedWithin(settled, grace)
		}
	}

	r.unsubscribe()
	giveBackTheRest()
	closedWithin(closed, grace)
	return err
}

func closedWithin(signal <-chan struct{}, d time.Duration) bool {
	select {
	case <-signal:
		return true
	default:
	}
	select {
	case <-signal:
		return true
	case <-time.After(d):
		return false
	}
}

// giveBack nacks a message that another replica may take at once.
func (r *runner) giveBack(msg *message.Message) {
	r.delayAtBroker(msg, 0)
	msg.Nack()
}

func (r *runner) delayAtBroker(msg *message.Message, delay time.Duration) bool {
	delayer, ok := r.Subscriber.(Delayer)
	return ok && delayer.DelayRedelivery(msg, delay)
}
