package engine

import (
	"context"
	"errors"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/wait"
)

// When a call is waiting for a slot, the commit before it begins its transaction and claims
// its key, in the same round trip. That is only ever a head start. If anything goes wrong
// with it, the waiting call hears nothing, and begins as it would have.

const (
	// heirPatience is how long a call waits for one particular commit, which may be stuck on a lock.
	heirPatience = 100 * time.Millisecond

	// chainedWait is how long its claim may keep back the answer to that commit. Much
	// less would often fire on the lock for extending the table.
	chainedWait = 5 * time.Millisecond
)

// ErrCannotChain is a transaction that was lost before its commit was sent, because it may not even prepare
// a claim, as under a role that its handler has set. The call runs again, and the store chains no more.
var ErrCannotChain = errors.New("the handler's transaction may not prepare the next claim")

// Chainer is an [Attempt] whose commit can begin another call's transaction.
type Chainer interface {
	Attempt

	// CanChain reports whether the connection may go to another call without passing through its pool.
	CanChain() bool

	// CommitAndClaim is Commit, and its error is that of the commit or else [ErrCannotChain]. If it has also
	// begun a transaction and run the claim's insert there, it returns that as next, with the connection.
	// The caller then ends next, or else calls its Begin with the same claim.
	CommitAndClaim(ctx context.Context, claim *Claim) (next Attempt, err error)
}

// heir is a call that waits for a slot, and what it is left.
type heir struct {
	store *Store
	req   dedup.Request

	tx    Attempt // nil unless its claim has run
	claim *Claim
}

// commit commits tx. If that holds a seat, the next call may get a head start.
func (s *Store) commit(ctx context.Context, tx Attempt) error {
	held := tx.run().seat
	chainer, able := tx.(Chainer)
	if held == nil || !able || s.unchained.Load() || !chainer.CanChain() {
		return tx.Commit(ctx)
	}
	waiting := wait.Reserve(held, heirPatience, func(h *heir) bool { return h.store == s })
	if waiting == nil {
		return tx.Commit(ctx)
	}

	req := waiting.req
	req.Wait = chainedWait
	claim := s.claim(req)
	next, err := chainer.CommitAndClaim(ctx, claim)
	if errors.Is(err, ErrCannotChain) {
		s.unchained.Store(true)
	}
	if next == nil {
		held.Revoke()
	} else if !held.Pass(func() { waiting.tx, waiting.claim = next, claim }) {
		next.End(ctx)
	}
	return err
}

// open returns a transaction in which the call's claim has run: the one that it was left, or a new one.
func (h *heir) open(ctx context.Context) (Attempt, *Claim, error) {
	if tx := h.tx; tx != nil {
		h.tx, tx.run().began = nil, time.Now()
		if tx.Begin(ctx, h.claim) == nil {
			return tx, h.claim, nil
		}
	}
	tx := h.store.driver.NewAttempt()
	claim, err := h.store.begin(ctx, tx, h.req)
	return tx, claim, err
}
