// Package txguard refuses uses of a handler's transaction that would commit work
// twice, commit half of it, or lose it.
package txguard

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrNested is for a write that the handler's next run would skip, since the inner
// store keeps its key when the transaction rolls back. No refusal is permanent, so
// that no store remembers a fault of the program as the answer for a key.
var ErrNested = errors.New("oncemill: a function under a lease, or under another store's key, wrote to the transaction " +
	"or the outbox around it, and that write would be lost if the handler ran again: return a result, and write after dedup.Do")

var errCommit = errors.New("oncemill: the handler sent COMMIT, which would keep its key with only a part of its work: " +
	"return nil to commit, and use Begin for a savepoint")

// Guard watches one run of a function under a key. The zero value is ready.
type Guard struct {
	outer   *Guard
	leased  bool
	raw     atomic.Pointer[rawTransaction]
	refusal atomic.Pointer[error]

	chain      *Chain // may be nil
	statements atomic.Int64
}

type guardKey struct{}

func innermost(ctx context.Context) *Guard {
	g, _ := ctx.Value(guardKey{}).(*Guard)
	return g
}

// Context returns the context for the function, and is called once.
func (g *Guard) Context(ctx context.Context) context.Context {
	if g.outer = innermost(ctx); g.outer == nil && !g.leased {
		g.chain, _ = ctx.Value(chainKey{}).(*Chain)
	}
	return context.WithValue(ctx, guardKey{}, g)
}

// Admit returns an error if its caller may not run sql in g's transaction. What is
// no plain query, the empty string included, counts as a write.
//
// It goes by both the context and the call stack. A closure can hand in a context
// from further out, and a new goroutine starts with an empty stack.
func (g *Guard) Admit(ctx context.Context, sql string) error {
	nested, err := g.vetCallers(sql)
	switch {
	case err != nil:
	case commits(sql):
		err = errCommit
	case (nested || g.surrounds(innermost(ctx))) && !onlyReads(sql):
		err = ErrNested
	default:
		return nil
	}
	g.refuse(err)
	return err
}

func (g *Guard) refuse(err error) { g.refusal.CompareAndSwap(nil, &err) }

// Expose is Admit for a caller that gets the raw transaction and no error.
func (g *Guard) Expose() { _ = g.Admit(context.Background(), "") }

func (g *Guard) surrounds(inner *Guard) bool {
	return inner != nil && (inner.outer == g || g.surrounds(inner.outer))
}

// Refusal returns an error if the function's work may not be kept, whatever it did
// with the error of Admit. That goes for a refusal further out too: with the inner
// key kept, the next run would skip the refused write, and commit.
func (g *Guard) Refusal() error {
	for ; g != nil; g = g.outer {
		if err := g.refusal.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// RefusalAround returns the [Guard.Refusal] of the function that ctx belongs to.
func RefusalAround(ctx context.Context) error { return innermost(ctx).Refusal() }

// InTransaction reports whether ctx belongs to a function whose own key is claimed
// in a transaction that is open while it runs.
func InTransaction(ctx context.Context) bool {
	g := innermost(ctx)
	return g != nil && !g.leased
}

// Leased reports whether ctx belongs to a function whose own key is under a lease.
func Leased(ctx context.Context) bool {
	g := innermost(ctx)
	return g != nil && g.leased
}

// InLease runs a lease's function under g, and fails if its result may not be kept.
func InLease(ctx context.Context, g *Guard, fn func(context.Context) error) error {
	leases.Add(1)
	defer leases.Add(-1)
	g.leased = true
	ctx = g.Context(ctx)
	look := g.outer.watchRaw(ctx)
	if err := fn(ctx); err != nil {
		return err
	}
	look()
	return g.Refusal()
}

// InLeasedTransaction runs, under g, the function of a lease whose writes commit with
// its key. It fails if they may not.
func InLeasedTransaction(ctx context.Context, g *Guard, fn func(context.Context) error) error {
	g.leased = true
	if err := fn(g.Context(ctx)); err != nil {
		return err
	}
	return g.Refusal()
}
