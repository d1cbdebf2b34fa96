package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/wait"
)

// registry returns where the Worker's consumers are recorded, or nil if it has no database.
func (w *Worker) registry() letters.Registry {
	if w.config.Letters != nil {
		return letters.Of(w.config.Letters).Registry
	}
	if keys, ok := w.store.(letters.Holder); ok {
		return letters.Of(keys).Registry
	}
	return nil
}

// vetQueue notes a queue that s is about to read. It refuses another consumer's before
// anything is fetched, since a Worker that restarts in a loop would use up the deliveries
// of the first messages. It is enroll that decides between two which start together.
func (w *Worker) vetQueue(s *subscription, q origin.Queue) error {
	if q.Name == "" || w.registry() == nil {
		return nil
	}
	s.reads = append(s.reads, letters.Queue{Name: q.Name, Server: q.Server, NoParking: w.letters == nil})
	return w.registry().Revise(w.active, func(roll letters.Roll) ([]letters.Consumer, error) {
		_, err := roll.Enroll(w.consumers(letters.Place{}))
		return nil, err
	})
}

// enroll records the Worker's consumers, and returns where their keys are.
func (w *Worker) enroll(ctx context.Context) (keys letters.Place, err error) {
	if w.registry() == nil || len(w.runners) == 0 {
		return keys, nil
	}
	// The heartbeat comes first, so that a rival finds a worker as soon as it finds the record.
	if w.announced = w.letters != nil; w.announced {
		if err := w.announce(ctx); err != nil {
			return keys, err
		}
	}
	if keys, err = letters.Locate(ctx, w.store, true); err != nil {
		return keys, err
	}
	if keys.Kind.InDatabase() {
		if keys.Here, err = w.keysAreHere(ctx); err != nil {
			return keys, err
		}
	}
	for _, r := range w.runners {
		r.keysHere = keys.Here
	}
	if err = w.record(ctx, keys); err == nil {
		w.countFor(keys)
	}
	return keys, err
}

// keysAreHere looks through the store of keys for the heartbeat that has just gone to the
// store of letters. Neither an address nor a stamp would tell a database from its copy.
func (w *Worker) keysAreHere(ctx context.Context) (bool, error) {
	keys, ok := w.store.(letters.Holder)
	if !ok || w.letters == nil || letters.Of(keys).Letters == w.letters {
		return ok, nil
	}
	workers, err := letters.Of(keys).Letters.Workers(ctx)
	return slices.Contains(workers[w.runners[0].Name], w.id), err
}

func (w *Worker) record(ctx context.Context, keys letters.Place) error {
	own := w.consumers(keys)
	return w.registry().Revise(ctx, func(roll letters.Roll) ([]letters.Consumer, error) { return roll.Enroll(own) })
}

func (w *Worker) consumers(keys letters.Place) []letters.Consumer {
	own := make([]letters.Consumer, len(w.runners))
	for i, r := range w.runners {
		own[i] = letters.Consumer{Name: r.Name, Keys: keys, Retention: r.retention(), Queues: r.from.reads}
	}
	return own
}

// retention returns how long the handler's keys last.
func (p *processor) retention() time.Duration {
	retention := 15 * 24 * time.Hour
	if store, ok := p.store.(dedup.RetentionDefaulter); ok {
		retention = store.DefaultRetention()
	}
	queue := origin.Queue{Keeps: cmp.Or(p.queue.Load().Keeps, origin.Assumed(&message.Message{}).Keeps)}
	return cmp.Or(p.Retention, queue.Outlast(retention))
}

func (w *Worker) enrollAgain(ctx context.Context, keys *letters.Place) error {
	if w.registry() == nil {
		return nil
	}
	if !keys.Kind.InDatabase() { // a Redis that was emptied needs a new stamp
		bounded, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		if found, err := letters.Locate(bounded, w.store, true); err == nil {
			*keys = found
		}
	}
	return w.record(ctx, *keys)
}

// renew keeps the record fresh until ctx ends. It stops a Worker that lost a queue to
// another consumer while it was frozen or cut off.
func (w *Worker) renew(ctx context.Context, keys letters.Place) {
	for keys != (letters.Place{}) && wait.Sleep(ctx, letters.Renewal) {
		if err := w.enrollAgain(ctx, &keys); errors.As(err, new(letters.TakenError)) {
			w.fail(fmt.Errorf("consumer: %w", err))
			return
		} else if err != nil && ctx.Err() == nil {
			w.config.Logger.WarnContext(ctx, "oncemill: could not renew the record of consumers", "error", err)
		}
	}
}
