package txguard

import (
	"context"
	"sync/atomic"
)

// Chain spares one handler's chain of middleware a walk of the stack for every statement,
// which takes longer than all else that a guard does. The chain does not change, so a
// statement that comes in the same place with the same SQL has come through the same
// middleware. The zero value is ready.
type Chain struct {
	cleared [32]atomic.Pointer[string] // SQL, by its place in a run
}

type chainKey struct{}

// Context returns the context for the store that will run the chain.
func (c *Chain) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, chainKey{}, c)
}

// leases counts the leases' functions that are running. Any statement may be theirs.
var leases atomic.Int64

// vetCallers is [Guard.callers], unless the answer is known.
func (g *Guard) vetCallers(sql string) (nested bool, misuse error) {
	place := int(g.statements.Add(1)) - 1
	if g.chain == nil || place >= len(g.chain.cleared) || leases.Load() > 0 {
		found := g.callers()
		return found.lease, found.misuse
	}
	cleared := &g.chain.cleared[place]
	if known := cleared.Load(); known != nil && *known == sql {
		return false, nil
	}
	found := g.callers()
	if found == (site{engine: true}) {
		cleared.Store(new(sql))
	}
	return found.lease, found.misuse
}
