package engine

import (
	"context"
	"iter"
	"runtime"
	"sync"
	"weak"

	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/wait"
)

// A handler holds a connection for as long as it runs. If handlers could hold them
// all, those that also use the pool would wait for each other for ever, and nothing
// could be parked or checked. So a pool has one slot fewer than it has connections,
// and each transaction for handlers takes one.

// pools has the slots of each pool, which any number of stores may share. An entry goes
// with the last of them, so it keeps no pool alive.
var pools = struct {
	sync.Mutex
	slots map[Pool]weak.Pointer[wait.Slots]
}{slots: map[Pool]weak.Pointer[wait.Slots]{}}

func slotsFor(pool Pool) *wait.Slots {
	pools.Lock()
	defer pools.Unlock()
	if slots := pools.slots[pool].Value(); slots != nil {
		return slots
	}
	slots := wait.NewSlots(0)
	pools.slots[pool] = weak.Make(slots)
	runtime.AddCleanup(slots, func(pool Pool) {
		pools.Lock()
		defer pools.Unlock()
		if pools.slots[pool].Value() == nil {
			delete(pools.slots, pool)
		}
	}, pool)
	return slots
}

// slotsOf returns 0 if there is no need to count. A pool of one has none to spare.
func slotsOf(capacity Capacity) int {
	if capacity.Connections == 0 || capacity.OneWriter {
		return 0
	}
	return max(capacity.Connections-1, 1)
}

// takeSlot waits for the consumer's turn, or until ctx ends.
func (s *Store) takeSlot(ctx context.Context, consumer string) (free func(), err error) {
	held, err := s.takeSeat(ctx, consumer, nil)
	if held == nil {
		return func() {}, err
	}
	return held.Free, err
}

// takeSeat is takeSlot for a call that may be given a head start. It returns nil if there is no need to count.
func (s *Store) takeSeat(ctx context.Context, consumer string, h *heir) (*wait.Seat, error) {
	limit := slotsOf(s.driver.Capacity())
	if limit == 0 || s.insidePool(ctx) {
		return nil, nil //nolint:nilnil // no seat is needed
	}
	slots := s.slots()
	slots.Resize(limit) // database/sql lets it change
	return slots.Sit(ctx, consumer, h)
}

// insidePool reports whether ctx is in another store's transaction on the same pool.
// Such a call is what the free connection is for: its caller has a slot, and would
// never give it up.
func (s *Store) insidePool(ctx context.Context) bool {
	for tx := range begun(ctx) {
		if s.sharesPool(tx) {
			return true
		}
	}
	return false
}

// begun yields the transactions around ctx that hold a connection.
func begun(ctx context.Context) iter.Seq[Attempt] {
	return func(yield func(Attempt) bool) {
		for tx := range inside.Open[Attempt](ctx) {
			if tx.run().Begun() && !yield(tx) {
				return
			}
		}
	}
}

func (s *Store) sharesPool(tx Attempt) bool {
	return tx.run().store.driver.Capacity().Pool == s.driver.Capacity().Pool
}
