package consumer

import (
	"cmp"
	"context"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/txstore"
)

// warnAboutSettings reports what is allowed, but likely to be regretted.
func (w *Worker) warnAboutSettings(ctx context.Context) {
	if w.letters == nil && !w.config.NoParking {
		w.config.Logger.WarnContext(ctx, "oncemill: the store cannot hold dead letters, so a failing message is retried until the broker gives up; "+
			"set Config.Letters, or NoParking if that is meant")
	}
	_, leased := w.store.(dedup.Settler) // its handlers hold no connection
	if pool := capacityOf(w.store); !leased && groupedStore(w.store) == nil &&
		!pool.OneWriter && pool.Connections > 0 && w.config.Concurrency >= pool.Connections {
		w.config.Logger.WarnContext(ctx, "oncemill: handlers can take every connection, leaving none for parking and health checks",
			"concurrency", w.config.Concurrency, "connections", pool.Connections)
	}

	readers := map[string]string{}
	for _, r := range w.runners {
		r.warnAboutRetention(ctx)
		if !leased {
			r.warnAboutIdling(ctx)
		}

		// A broker that can delay one reader's message lends each to one reader.
		if _, competes := r.Subscriber.(Delayer); !competes {
			continue
		}
		if other, ok := readers[r.Topic]; ok {
			r.log.WarnContext(ctx, "oncemill: two handlers read one queue, so each gets only some of its messages; give each a queue of its own",
				"other", other, "topic", r.Topic)
		}
		readers[r.Topic] = r.Name
	}
}

func (r *runner) warnAboutRetention(ctx context.Context) {
	reporter, ok := r.Subscriber.(RetentionReporter)
	if !ok {
		return
	}
	keys := cmp.Or(r.Retention, defaultRetention(r.store))
	switch messages, err := reporter.Retention(ctx, r.Topic); {
	case err != nil && ctx.Err() == nil:
		r.log.InfoContext(ctx, "oncemill: could not ask the broker how long it keeps messages", "error", err)
	case err == nil && messages > keys:
		r.log.WarnContext(ctx, "oncemill: the broker keeps messages longer than the store keeps keys, so a late copy can be applied again; raise Retention",
			"messages", messages, "keys", keys)
	}
}

// defaultRetention is how long store keeps the keys of a handler that does not say.
func defaultRetention(store dedup.Store) time.Duration {
	if store, ok := store.(dedup.RetentionDefaulter); ok {
		return store.DefaultRetention()
	}
	return txstore.DefaultRetention
}

func (r *runner) warnAboutIdling(ctx context.Context) {
	holder, ok := r.store.(txstore.Holder)
	if !ok {
		return
	}
	if db := txstore.Of(holder); db.Schema().Dialect() == txstore.Postgres && r.Timeout > db.IdleTimeout() {
		r.log.WarnContext(ctx, "oncemill: a handler that goes without a statement for the store's IdleTimeout fails before its own Timeout",
			"timeout", r.Timeout, "idle_timeout", db.IdleTimeout())
	}
}
