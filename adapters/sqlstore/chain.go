package sqlstore

import (
	"context"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// CanChain implements [engine.Chainer].
func (a *attempt) CanChain() bool {
	_, able := a.driver.Database.(session.Pipeliner)
	return able && a.call.MayPass(a.session)
}

// CommitAndClaim implements [engine.Chainer].
func (a *attempt) CommitAndClaim(ctx context.Context, claim *engine.Claim) (engine.Attempt, error) {
	var next *session.Session
	err := a.commit(ctx, true, func() (_ bool, err error) {
		next, err = a.session.CommitAndClaim(ctx, a.driver.Database.(session.Pipeliner), claim)
		return next != nil, err
	})
	if next == nil {
		return nil, err
	}
	heir := a.driver.newAttempt()
	heir.session = next
	return heir, nil
}

var _ engine.Chainer = (*attempt)(nil)
