package txguard

import (
	"context"
	"sync"
)

// rawTransaction is one whose handler can run statements that no guard sees.
type rawTransaction struct {
	mu      sync.Mutex // leases may run at once, and a connection does not
	changes func(context.Context) (int64, error)
}

// Watch is for a transaction that has handed out a way around [Guard.Admit]. From
// then on, a lease's function is refused if changes, the count of rows that the
// transaction has written, moves while it runs.
func (g *Guard) Watch(changes func(context.Context) (int64, error)) {
	g.raw.CompareAndSwap(nil, &rawTransaction{changes: changes})
}

// count fails if the transaction has, or is busy with open rows. It can take no
// write then.
func (r *rawTransaction) count(ctx context.Context) (n int64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n, err := r.changes(ctx)
	return n, err == nil
}

// watchRaw returns a function that refuses g, and each guard around it, if its raw
// transaction has been written to since this call.
func (g *Guard) watchRaw(ctx context.Context) (look func()) {
	if g == nil {
		return func() {}
	}
	outer := g.outer.watchRaw(ctx)
	raw := g.raw.Load()
	if raw == nil {
		return outer
	}
	before, counted := raw.count(ctx)
	return func() {
		if after, ok := raw.count(ctx); counted && ok && after != before {
			g.refuse(ErrNested)
		}
		outer()
	}
}
