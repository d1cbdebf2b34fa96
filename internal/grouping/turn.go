package grouping

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrAlone ends a call's turn in a group, for a transaction of its own.
var ErrAlone = errors.New("oncemill: the handler cannot share a transaction, and will run again alone")

// Turn is one call's run in a group, which may be cancelled at any moment for its
// neighbours' sake. Work that must not be cut short calls [Leave] first.
type Turn struct {
	state  atomic.Int32
	cancel context.CancelCauseFunc
}

const (
	running = iota
	left
	passed
)

type turnKey struct{}

// Context returns the context for the call, which ends if the call leaves.
func (t *Turn) Context(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, t.cancel = context.WithCancelCause(context.WithValue(ctx, turnKey{}, t))
	return ctx, t.cancel
}

// Pass ends the turn, and reports false if the call has left the group.
func (t *Turn) Pass() bool { return t.state.CompareAndSwap(running, passed) }

// Leave returns [ErrAlone] if ctx is in a turn, which then counts for nothing. It
// cancels the turn's context, so that the call does not act on that error.
func Leave(ctx context.Context) error {
	if t, ok := ctx.Value(turnKey{}).(*Turn); ok && (t.state.CompareAndSwap(running, left) || t.state.Load() == left) {
		t.cancel(ErrAlone)
		return ErrAlone
	}
	return nil
}
