package consumer

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

// meters returns those of the stores, ending with that of the store which has the record.
func (s *shared) meters() (meters []*letters.Meter) {
	for _, store := range storesThatAre[letters.Holder](s) {
		meters = append(meters, letters.Of(store).Reports.Meter())
	}
	return meters
}

func (s *shared) counter(consumer string, echo bool) *letters.Counter {
	meters := s.meters()
	return meters[len(meters)-1].Counter(consumer, echo)
}

// countFor has the handlers count their events in the record's database, if their keys are
// elsewhere. Otherwise the store does. A store of the user's may be a wrapper of one that does.
func (w *Worker) countFor(keys letters.Place) {
	if keys.Here {
		return
	}
	for _, r := range w.runners {
		counter := w.counter(r.Name, keys.Kind == letters.Custom)
		r.once, r.strict = counting(r.once, counter), counting(r.strict, counter)
	}
}

func counting(once dedup.KeyedFunc, counter *letters.Counter) dedup.KeyedFunc {
	return func(key dedup.Key, msg *message.Message, handler message.HandlerFunc) ([]*message.Message, bool, error) {
		followUps, applied, err := once(key, msg, handler)
		counter.Count(applied, err)
		return followUps, applied, err
	}
}

func (r *runner) hindrance() letters.Hindrance {
	switch {
	case r.gate.isShut(storeDown):
		return letters.StoreDown
	case r.failingReceives().Err != nil:
		return letters.CannotReceive
	case r.breaker.throttles():
		return letters.Throttled
	case r.stuck.Load() > 0:
		return letters.Stuck
	default:
		return ""
	}
}

// noteHindrances tells the meter what holds each handler up. A Worker that has ended has none.
func (w *Worker) noteHindrances(ended bool) {
	if w.registry() == nil {
		return
	}
	for _, r := range w.runners {
		var h letters.Hindrance
		if !ended {
			h = r.hindrance()
		}
		w.counter(r.Name, false).Hinder(h)
	}
}

// watchHindrances saves the counts once ctx has ended. Until then the meters do so by themselves.
func (w *Worker) watchHindrances(ctx context.Context) {
	for wait.Sleep(ctx, pausePoll) {
		w.noteHindrances(false)
	}
	w.noteHindrances(true)
	w.saveCounts(context.WithoutCancel(ctx))
}

func (w *Worker) saveCounts(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	for _, meter := range w.meters() {
		if err := meter.Flush(ctx); err != nil {
			w.config.Logger.DebugContext(ctx, "oncemill: could not save the counts for the console's charts", "error", err)
		}
	}
}

// saveCounts ends a call, after which the process may be frozen for good.
func (e *endpoint) saveCounts(c *call) {
	e.solo.noteHindrances(false)
	e.solo.saveCounts(c.alive)
}

// fileCauses spares the console from working out the causes of old letters at each visit. It
// waits first, so that a deploy has replaced the Workers that store none.
func (w *Worker) fileCauses(ctx context.Context) {
	for pause := letters.Renewal; wait.Sleep(ctx, pause); {
		began := time.Now()
		filed, err := letters.Of(w.config.Letters).Reports.FileCauses(ctx)
		if err == nil && filed == 0 {
			return
		}
		if pause = time.Since(began); err != nil {
			pause = letters.Renewal
		}
	}
}
