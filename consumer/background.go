package consumer

import (
	"context"
	"fmt"
	"sync"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

// startBackground starts all that runs beside the handlers, and returns a
// function that stops it and waits.
func (w *Worker) startBackground(keys letters.Place) (stop func()) {
	ctx, cancel := context.WithCancel(w.alive)
	var all sync.WaitGroup

	if len(w.runners) > 0 {
		g := w.newGauges(keys.Kind.InDatabase())
		all.Go(func() { g.watch(ctx) })
	}
	for _, pruner := range storesThatAre[dedup.Pruner](&w.shared) {
		all.Go(func() { dedup.RunPruner(ctx, pruner, dedup.PrunerConfig{Logger: w.config.Logger}) })
	}
	all.Go(func() { w.renew(ctx, keys) })
	all.Go(func() { w.watchPauses(ctx) })
	all.Go(func() { w.watchHindrances(ctx) })
	if w.announced {
		all.Go(func() { w.fileCauses(ctx) })
		all.Go(func() {
			w.heartbeat(ctx)
			w.withdraw()
		})
	}
	for _, t := range w.tasks {
		all.Go(func() {
			if err := guard(func() error { return t.run(ctx) }); err != nil && ctx.Err() == nil {
				w.fail(fmt.Errorf("consumer: task %q: %w", t.name, err))
			}
		})
	}
	return func() {
		cancel()
		all.Wait()
	}
}

// storesThatAre returns those of the key store and the letter store that are a T,
// once each.
func storesThatAre[T any](w *shared) []T {
	var found []T
	if store, ok := w.store.(T); ok {
		found = append(found, store)
	}
	if store, ok := w.config.Letters.(T); ok {
		if keys, ok := w.store.(letters.Holder); !ok || letters.Of(keys).Letters != w.letters {
			found = append(found, store)
		}
	}
	return found
}

const heartbeatPace = letters.HeartbeatLife * 3 / 10

// heartbeat tells operators that a replay has someone to run it, and other
// workers that this one's letters are not abandoned.
func (w *Worker) heartbeat(ctx context.Context) {
	for wait.Sleep(ctx, heartbeatPace) {
		if err := w.announce(ctx); err != nil && ctx.Err() == nil {
			w.config.Logger.WarnContext(ctx, "oncemill: could not announce the worker", "error", err)
		}
	}
}

func (w *Worker) withdraw() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.alive), grace)
	defer cancel()
	if err := w.letters.Leave(ctx, w.id); err != nil {
		w.config.Logger.DebugContext(ctx, "oncemill: could not withdraw the worker, whose entry will expire", "error", err)
	}
}

func (w *Worker) announce(ctx context.Context) error {
	names := make([]string, len(w.runners))
	for i, r := range w.runners {
		names[i] = r.Name
	}
	return w.letters.Heartbeat(ctx, w.id, names)
}
