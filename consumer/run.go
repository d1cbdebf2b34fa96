package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
)

// grace bounds each wait for something that was told to end at once.
const grace = 2 * time.Second

// life is the course of one Run, or of one call to an Endpoint. It ends in steps.
type life struct {
	// active ends when the Worker is told to stop, or fails: nothing new starts.
	active context.Context
	stop   context.CancelFunc

	// admitted ends when what has got its turn must give up waiting, and a failure may be due
	// to stopping. Under Run that is with active.
	admitted context.Context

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
// subscriptions read one queue, a queue is recorded for a consumer of another name, or a
// Retention is too short for its broker. Later it does if a subscription or a task dies,
// or if handlers outlast DrainTimeout. It waits out an outage of the store.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.begin(); err != nil {
		return err
	}
	defer w.phase.Store(stopped)

	alive, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	w.alive = alive
	w.active, w.stop = context.WithCancel(ctx)
	w.admitted = w.active
	defer w.stop()

	keys, err := w.start()
	if err != nil {
		w.backOut(abort)
		if ctx.Err() != nil {
			return nil // being told to stop is no failure, even this early
		}
		return fmt.Errorf("consumer: starting: %w", err)
	}
	stopBackground := w.startBackground(keys)
	w.phase.Store(running)
	var serving sync.WaitGroup
	for _, s := range w.subscriptions {
		serving.Go(s.serve)
	}
	for _, e := range w.endpoints {
		serving.Go(func() { e.keepUp(&w.life) })
	}

	<-w.active.Done()
	defer time.AfterFunc(w.config.DrainTimeout, abort).Stop()
	serving.Wait()
	stopBackground()
	return w.err()
}

func (w *Worker) begin() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch unused := slices.IndexFunc(w.endpoints, func(e *endpoint) bool { return !e.asked }); {
	case unused >= 0:
		return fmt.Errorf("consumer: handler %q has no Topic and no Subscriber, and nothing has been set up to push to it", w.endpoints[unused].Name)
	case len(w.runners)+len(w.endpoints)+len(w.tasks) == 0:
		return errors.New("consumer: there is nothing to run: call Add first")
	case len(w.upkeep) > 0 && len(w.endpoints) == 0:
		return fmt.Errorf("consumer: upkeep %q would never run, since no handler is pushed to: use AddTask", w.upkeep[0].name)
	case !w.phase.CompareAndSwap(idle, starting):
		return errStarted
	default:
		w.sealed = true
		return nil
	}
}

// start checks the stores, subscribes, and enrolls the consumers.
func (w *Worker) start() (keys letters.Place, err error) {
	if err := w.checkOwn(w.active); err != nil {
		return keys, err
	}
	for _, s := range w.subscriptions {
		if err := s.subscribe(func(q origin.Queue) error { return w.vetQueue(s, q) }); err != nil {
			return keys, err
		}
	}
	for _, r := range w.runners {
		r.warnAboutIdling()
	}
	if keys, err = w.enroll(w.active); err != nil {
		return keys, err
	}
	return keys, w.readPauses(w.active)
}

// backOut undoes a start that failed. It waits until the broker has its messages back,
// since the process is about to exit.
func (w *Worker) backOut(abort func()) {
	w.stop()
	defer time.AfterFunc(w.config.DrainTimeout, abort).Stop()
	var all sync.WaitGroup
	for _, s := range w.subscriptions {
		if s.messages != nil {
			all.Go(func() { _ = s.drain() }) // the reason for backing out matters more
		}
	}
	if w.announced {
		w.withdraw()
	}
	all.Wait()
}

// warnAboutIdling reports what loses no message, but is likely to be regretted.
func (p *processor) warnAboutIdling() {
	if pool := backendOf(p.store).Pool; pool != nil && !isLeased(p.store) && !p.Steps && pool.IdleLimit() > 0 && p.Timeout > pool.IdleLimit() {
		p.log.Warn("oncemill: a handler that goes without a statement for the store's IdleTimeout fails before its own Timeout",
			"timeout", p.Timeout, "idle_timeout", pool.IdleLimit())
	}
}
