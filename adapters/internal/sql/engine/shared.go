package engine

import (
	"context"
	"math"

	"github.com/oncemill/oncemill/adapters/internal/sql/grouping"
)

// Sharer is a [Driver] whose transactions can serve several
// handlers in turn.
type Sharer interface {
	// BeginShared is like [Driver.Begin]. It runs setup and then claim, and calls
	// each for the rows of claim.
	BeginShared(ctx context.Context, setup []Statement, claim Statement, each func(Row) error) (Shared, error)
}

// Shared is a transaction that handlers take turns in. One goroutine calls its
// methods, and End exactly once, last. Turns count from 0.
type Shared interface {
	// Turn returns the transaction as the current turn's handler has it. The turn after
	// the last handler's commits.
	Turn() Attempt

	// Pass shuts that handler out for good, and begins the next turn. It fails if
	// the transaction is not fit to go on.
	Pass() error

	// End is [Attempt.End].
	End(ctx context.Context) (Ending, Trouble)
}

// Trouble is what went wrong in a shared transaction that might not have in a
// handler's own, even if the handler recovered from it.
type Trouble struct {
	// Refused is true if a queued statement failed. RefusedTurn is then a guess
	// at whose it was, which is right if the server failed to execute it.
	Refused     bool
	RefusedTurn int

	// Contended is true if any statement met [Contention].
	Contended bool

	// Exposed is true if the current handler took hold of the raw connection,
	// which it could use out of turn.
	Exposed bool
}

// Share turns on group commit, for a dialect with [SQL.Group]. It must come before any other call.
func (s *Store) Share(sharer Sharer, maxGroup int) {
	s.sharer, s.maxGroup, s.patience = sharer, maxGroup, patience
	s.groups = grouping.New(slotsOf(s.driver.Capacity()), maxGroup, s.seat)
}

// Concurrency implements [letters.Pool]. Under group commit it is enough to fill the groups.
func (s *Store) Concurrency() int {
	capacity := s.driver.Capacity()
	switch {
	case capacity.OneWriter:
		return 1
	case s.groups != nil:
		return min(2*slotsOf(capacity)*s.maxGroup, 1024)
	default:
		return slotsOf(capacity)
	}
}

// Lookahead implements [letters.Pool]. With one slot, messages run in the order in which they
// came, and two that were on their way could swap.
func (s *Store) Lookahead() int {
	if slots := slotsOf(s.driver.Capacity()); slots > 1 && s.groups == nil {
		return slots
	}
	return 0
}

// Appetite implements [letters.Pool].
func (s *Store) Appetite(consumer string) int {
	if s.groups == nil {
		return math.MaxInt
	}
	return s.groups.Appetite(consumer)
}

// fit gives groups as many seats as the pool has slots, which database/sql lets change.
func (s *Store) fit() { s.groups.Fit(slotsOf(s.driver.Capacity())) }

// seat starts a group. A call on its own runs as it would without group commit.
func (s *Store) seat(g group) {
	if len(g.Calls) > 1 {
		go s.lead(g)
		return
	}
	if !g.Calls[0].Value.dismiss(order{kind: runAlone, seat: &g}) {
		go s.groups.Done(g, grouping.Report{})
	}
}
