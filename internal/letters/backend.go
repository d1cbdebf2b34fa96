package letters

import (
	"context"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/stored"
)

// Backend is what a store with letters offers the Worker, the command and the console,
// beyond what package dedup knows of it.
type Backend struct {
	Letters  Store
	Pool     Pool
	Reports  Reports
	Registry Registry

	// Transactions and Leases are its two kinds of key. Leases may be nil.
	Transactions, Leases dedup.Inspector
	// Steps are those of keys in Transactions.
	Steps Steps
	// Batches claims keys in Transactions.
	Batches Batcher
}

// RunReader finds the steps of keys that have not committed.
type RunReader interface {
	// Runs leaves out the keys that have none.
	Runs(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]stored.Run, error)
}

// Steps is an operator's side of steps.
type Steps interface {
	RunReader
	dedup.Stepper
	// HeldSteps returns the keys, of a consumer or of all for "", that have a [stored.Run.HeldSince].
	HeldSteps(ctx context.Context, consumer string) ([]dedup.HeldKey, error)
}

// Handle is embedded in such a store. It adds nothing to the store's public API.
type Handle struct{ backend Backend }

// Holder is a store that embeds a [Handle], or a user's type that embeds the store.
type Holder interface{ held() Backend }

func (h Handle) held() Backend { return h.backend }

// Hold returns a handle on b.
func Hold(b Backend) Handle { return Handle{b} }

// Of returns the back end of a store.
func Of(holder Holder) Backend { return holder.held() }

// Pool tells a Worker how to use a store's connections.
type Pool interface {
	// Concurrency is how many handlers the store can keep busy, or 0 if it has no limit.
	Concurrency() int
	// Lookahead is how many more calls are worth having in the store's own line, where the
	// commit before each can begin it. The store runs no more at once for that.
	Lookahead() int
	// Appetite is how many of one consumer's it can put to use at the moment. It does not block.
	Appetite(consumer string) int
	// IdleLimit is how long a handler may go without a statement, or 0 for any time.
	IdleLimit() time.Duration
	// CheckWithoutRole is the store's Check for a process that handles no messages, whose
	// role needs rights only on the tables that it uses.
	CheckWithoutRole(ctx context.Context) error
}
