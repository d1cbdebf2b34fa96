package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
)

// grace bounds each wait for something that was told to end at once.
const grace = 2 * time.Second

// life is the course of one Run, which ends in two steps.
type life struct {
	// active ends when the Worker is told to stop, or fails: nothing new starts.
	active context.Context
	stop   context.CancelFunc

	// alive ends DrainTimeout later: what still runs is cancelled.
	alive context.Context

	failuresMu sync.Mutex
	failures   []error
}

// fail stops the Worker, and adds err to what Run returns.
func (l *life) fail(err error) {
	l.failuresMu.Lock()
	defer l.failuresMu.Unlock()
	l.failures = append(l.failures, err)
	l.stop()
}

func (l *life) err() error {
	l.failuresMu.Lock()
	defer l.failuresMu.Unlock()
	return errors.Join(l.failures...)
}

// Run handles messages until ctx ends. It then stops fetching, lets running
// handlers finish within DrainTimeout, sends their acks, gives the other
// messages back to the broker, and returns nil.
//
// It returns an error at the start if a store or a subscription cannot be used, two
// handlers read one queue, or a Retention is too short for its broker. Later it does
// if a subscription or a task dies, or if handlers outlast DrainTimeout. It waits out
// an outage of the store.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.begin(); err != nil {
		return err
	}
	defer w.phase.Store(stopped)

	alive, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	w.alive = alive
	w.active, w.stop = context.WithCancel(ctx)
	defer w.stop()

	router, err := w.start()
	if err != nil {
		if ctx.Err() != nil {
			return nil // being told to stop is no failure, even this early
		}
		return fmt.Errorf("consumer: starting: %w", err)
	}
	stopBackground := w.startBackground()
	w.phase.Store(running)
	var serving sync.WaitGroup
	for _, r := range w.runners {
		serving.Go(r.serve)
	}

	<-w.active.Done()
	defer time.AfterFunc(w.config.DrainTimeout, abort).Stop()
	serving.Wait()
	_ = router.Close() // it fails only for handlers that serve has reported
	stopBackground()
	return w.err()
}

func (w *Worker) begin() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.runners)+len(w.tasks) == 0:
		return errors.New("consumer: there is nothing to run: call Add first")
	case !w.phase.CompareAndSwap(idle, starting):
		return errStarted
	default:
		return nil
	}
}

// start checks the stores, subscribes, and starts a router that waits for the
// runners to feed it.
//
// The router never sees the real subscribers. It would read from them without
// limit, and closing it would cancel the messages that are still running.
func (w *Worker) start() (*message.Router, error) {
	if err := w.checkQueues(); err != nil {
		return nil, err
	}
	if err := w.check(w.active); err != nil {
		return nil, err
	}
	router, err := message.NewRouter(message.RouterConfig{CloseTimeout: grace}, watermill.NopLogger{})
	if err != nil {
		return nil, err
	}
	for i, r := range w.runners {
		if err := r.subscribe(); err != nil {
			for _, subscribed := range w.runners[:i] {
				subscribed.unsubscribe()
			}
			return nil, fmt.Errorf("handler %q: %w", r.Name, err)
		}
		router.AddConsumerHandler(r.Name, r.Topic, r.admitted, r.handle)
	}

	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.WithoutCancel(w.alive)) }()
	select {
	case <-router.Running():
		return router, nil
	case err := <-ended:
		return nil, err
	}
}
