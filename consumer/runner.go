package consumer

import (
	"context"
	"log/slog"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
)

// runner is a Handler at work.
type runner struct {
	Handler
	*Worker
	log *slog.Logger

	rule    dedup.Config
	once    message.HandlerMiddleware
	replays replayChains
	tally   tally
	turns   turns

	queue       origin.Queue // known once it has subscribed
	messages    <-chan *message.Message
	unsubscribe context.CancelFunc
	admitted    feed
	unsettled   sync.WaitGroup
}

func newRunner(w *Worker, h Handler) (*runner, error) {
	h = h.withDefaults(w.config)
	if err := h.validate(w.config); err != nil {
		return nil, err
	}
	r := &runner{
		Handler:  h,
		Worker:   w,
		log:      w.config.Logger.With("consumer", h.Name),
		rule:     h.dedupConfig(w.config),
		admitted: make(feed),
	}
	r.turns.limit = func() int { return h.Concurrency }
	if grouped := groupedStore(w.store); grouped != nil {
		r.turns.limit = func() int { return min(h.Concurrency, grouped.Appetite(h.Name)) }
	}

	var err error
	if r.once, err = dedup.Middleware(w.store, r.rule); err != nil {
		return nil, err
	}
	if r.replays, err = newReplayChains(w.store, r.rule); err != nil {
		return nil, err
	}
	for _, chain := range []*message.HandlerMiddleware{&r.once, &r.replays.scoped, &r.replays.unscoped} {
		*chain = r.fromQueue(*chain)
	}
	return r, nil
}

// admit waits until a message or letter of this size may start. The caller then
// owes a turn and the room that it holds.
func (r *runner) admit(size int64) error {
	if err := r.outage.wait(r.active); err != nil {
		return err
	}
	if err := r.turns.take(r.active); err != nil {
		return err
	}
	if err := r.limits.hold(r.active, size); err != nil {
		r.turns.end()
		return err
	}
	return nil
}

// keyOf applies the handler's key functions. If they fail, the key has no ID.
func (r *runner) keyOf(msg *message.Message) (key dedup.Key, err error) {
	err = guard(func() (err error) {
		key, err = r.rule.KeyOf(msg)
		return err
	})
	key.Consumer = r.Name
	return key, err
}

// countedAs returns the key under which the failures of msg are counted.
func countedAs(key dedup.Key, msg *message.Message) dedup.Key {
	if key.ID == "" {
		key.ID = string(letters.CopyDigest(key.Consumer, msg))
	}
	return key
}
