package wait

import (
	"context"
	"time"
)

type watchKey struct{}

type watch struct {
	limit   time.Duration
	stalled func()
}

// WithWatch returns a context under which any one call to a store may take limit, however
// many calls there are. A call that takes longer has stalled called, in another goroutine.
func WithWatch(ctx context.Context, limit time.Duration, stalled func()) context.Context {
	return context.WithValue(ctx, watchKey{}, watch{limit, stalled})
}

// Watch marks the start of a call to a store, and returns what marks its end.
func Watch(ctx context.Context) (done func() bool) {
	if w, _ := ctx.Value(watchKey{}).(watch); w.stalled != nil {
		return time.AfterFunc(w.limit, w.stalled).Stop
	}
	return func() bool { return false }
}

// Aside bounds calls to a store that the caller can do without. They end after the watch's
// limit, or after otherwise if ctx has none, and do not count as a stall.
func Aside(ctx context.Context, otherwise time.Duration) (context.Context, context.CancelFunc) {
	if w, watched := ctx.Value(watchKey{}).(watch); watched {
		ctx, otherwise = WithWatch(ctx, w.limit, nil), w.limit
	}
	return context.WithTimeout(ctx, otherwise)
}
