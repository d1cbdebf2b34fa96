package consumer

import (
	"context"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/txstore"
)

// warnAboutSettings reports what loses no message, but is likely to be regretted.
func (w *Worker) warnAboutSettings(ctx context.Context) {
	_, leased := w.store.(dedup.Settler) // its handlers hold no connection
	for _, r := range w.runners {
		if !leased {
			r.warnAboutIdling(ctx)
		}
	}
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
