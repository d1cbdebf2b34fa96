// Package inside answers what a context is inside: transactions, turns in a group, steps and
// leases, each of which is a [Frame]. It refuses the uses of a frame's transaction that
// would commit work twice, commit half of it, or lose it.
package inside

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
)

// Kind is what protects a function's key while it runs.
type Kind uint8

// The kinds of frame.
const (
	Transaction       Kind = iota + 1 // it has claimed the key, or will after the function's steps
	Lease                             // the function's effects are elsewhere
	LeasedTransaction                 // writes that will commit as a lease is completed
	Step                              // a call whose result is recorded, before the transaction opens
)

// Frame is one run of a function under a key. The zero value is ready.
type Frame struct {
	kind   Kind
	holder any // its type is private to the store, which gets it back from Find and Open
	outer  *Frame
	ended  atomic.Bool
	turn   turn
	steps  *stepping // nil unless its function has them

	raw        atomic.Pointer[rawTransaction]
	refusal    atomic.Pointer[error]
	chain      *Chain // may be nil
	statements atomic.Int64
}

// Run calls fn inside f, on behalf of holder. It is called once. Under either kind of
// lease, it fails if fn's result may not be kept; a transaction asks as it commits.
func (f *Frame) Run(ctx context.Context, kind Kind, holder any, fn func(context.Context) error) error {
	f.kind, f.holder, f.outer = kind, holder, innermost(ctx)
	defer f.End()
	ctx = &framed{ctx, f}
	switch kind {
	case Transaction:
		if f.outer == nil {
			f.chain, _ = ctx.Value(chainKey{}).(*Chain)
		}
		return inTransaction(ctx, fn)
	case Lease:
		return inLease(ctx, f, fn)
	case Step:
		return inStep(ctx, f, fn)
	default:
		return inLeasedTransaction(ctx, f, fn)
	}
}

// End hides f from [Open] without waiting for its function to return.
func (f *Frame) End() { f.ended.Store(true) }

// framed is a frame's one value in a context. It answers only for the type of its
// holder, so whoever watches a context can tell a search that failed from a use.
type framed struct {
	context.Context
	frame *Frame
}

type heldBy[T any] struct{}

func (heldBy[T]) matches(f *Frame) bool {
	_, ok := f.holder.(T)
	return ok
}

func (c *framed) Value(key any) any {
	if key, ok := key.(interface{ matches(*Frame) bool }); ok && key.matches(c.frame) {
		return c.frame
	}
	return c.Context.Value(key)
}

func frameOf[T any](ctx context.Context) *Frame {
	f, _ := ctx.Value(heldBy[T]{}).(*Frame)
	return f
}

func innermost(ctx context.Context) *Frame { return frameOf[any](ctx) }

// Find returns the innermost holder that is a T, even if its frame has ended.
func Find[T any](ctx context.Context) (holder T, ok bool) {
	if f := frameOf[T](ctx); f != nil {
		holder, ok = f.holder.(T)
	}
	return holder, ok
}

// Open yields each holder that is a T and whose frame has not ended, innermost first.
func Open[T any](ctx context.Context) iter.Seq[T] {
	return func(yield func(T) bool) {
		for f := frameOf[T](ctx); f != nil; f = f.outer {
			if holder, ok := f.holder.(T); ok && !f.ended.Load() && !yield(holder) {
				return
			}
		}
	}
}

// InTransaction reports whether ctx belongs to a function whose own key is claimed
// in a transaction that commits with its writes.
func InTransaction(ctx context.Context) bool {
	f := innermost(ctx)
	return f != nil && f.kind == Transaction
}

// Leased reports whether ctx belongs to a function whose own key is under a lease.
func Leased(ctx context.Context) bool {
	f := innermost(ctx)
	return f != nil && f.kind != Transaction
}

// UnderHold reports whether a failure in ctx would leave a leased key waiting for a person.
func UnderHold(ctx context.Context) bool {
	for lease := range Open[interface{ Holds() bool }](ctx) {
		if lease.Holds() {
			return true
		}
	}
	return false
}

// ErrAlone ends a call's turn in a group, for a transaction of its own.
var ErrAlone = errors.New("oncemill: the handler cannot share a transaction, and will run again alone")

type turn struct {
	state   atomic.Int32
	cancel  context.CancelCauseFunc // nil unless the frame is a turn
	company Company
}

// Company is the group that a turn is in.
type Company interface {
	// Allows reports whether a member may run sql. It may be called concurrently.
	Allows(sql string) bool
}

const (
	running = iota
	left
	passed
)

// BeginTurn makes f a turn in a group, and returns the context for [Frame.Run]. A turn
// may be cancelled at any moment for its neighbours' sake, so work that must not be
// cut short calls [Leave] first.
func (f *Frame) BeginTurn(ctx context.Context, company Company) (context.Context, context.CancelCauseFunc) {
	f.turn.company = company
	ctx, f.turn.cancel = context.WithCancelCause(ctx)
	return ctx, f.turn.cancel
}

// Share fails, and has the call leave its group, if f is a turn and sql would not mean there what it
// does alone. [Frame.Admit] includes it.
func (f *Frame) Share(sql string) error {
	if f.turn.company == nil || f.turn.company.Allows(sql) {
		return nil
	}
	_ = f.Leave() // even if the turn has just been passed, sql must not run
	return ErrAlone
}

// Pass ends f's turn, and reports false if the call has left the group.
func (f *Frame) Pass() bool { return f.turn.state.CompareAndSwap(running, passed) }

// Left reports whether f is a turn that counts for nothing.
func (f *Frame) Left() bool { return f.turn.state.Load() == left }

// Leave returns [ErrAlone] unless f's turn has been passed. The turn then counts for
// nothing, and its context is cancelled, so that the call does not act on that error.
func (f *Frame) Leave() error {
	if t := &f.turn; t.state.CompareAndSwap(running, left) || t.state.Load() == left {
		t.cancel(ErrAlone)
		return ErrAlone
	}
	return nil
}

// Leave is [Frame.Leave] for the turn that ctx is in, if any.
func Leave(ctx context.Context) error {
	for f := innermost(ctx); f != nil; f = f.outer {
		if f.turn.cancel != nil {
			return f.Leave()
		}
	}
	return nil
}
