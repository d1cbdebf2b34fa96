package sqlstore

import (
	"context"
	"database/sql"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// driver implements [engine.Driver].
type driver struct {
	session.Database
	dialect   engine.Dialect
	isolation sql.IsolationLevel
	sharer    session.Sharer // nil without group commit
}

// unlimitedGroups is how many groups run at once on a pool without a limit, and as many handlers as a
// Worker would run on it. Groups form only from messages that wait, so there has to be a number.
const unlimitedGroups = 16

func (d driver) Capacity() engine.Capacity {
	capacity := d.Database.Capacity()
	if d.sharer != nil && capacity.Connections == 0 {
		capacity.Connections = unlimitedGroups + 1
	}
	return capacity
}

func (d driver) Write(ctx context.Context, fn func(engine.Querier) error) (err error) {
	s, err := d.Begin(ctx, session.Own, engine.Timeout)
	if err != nil {
		return err
	}
	defer func() { s.Close(ctx, err) }()
	if err := fn(session.Querier{DB: s.Tx}); err != nil {
		return err
	}
	return s.Commit(ctx)
}

func (d driver) NewAttempt() engine.Attempt { return d.newAttempt() }

// newAttempt watches a message that runs alone as it would in a group, so that a handler never
// works or fails according to the load.
func (d driver) newAttempt() *attempt {
	lenient, _ := d.Database.(session.Lenient)
	return &attempt{driver: d, lenient: lenient, watched: lenient != nil || d.sharer != nil}
}

// spares returns nil unless sessions go from call to call. Under group commit, the calls that wait join a group.
func (d driver) spares() *session.Spares {
	if chainer, ok := d.Database.(session.Chainer); ok && d.sharer == nil {
		return chainer.Spares()
	}
	return nil
}

func (a *attempt) Begin(ctx context.Context, claim *engine.Claim) (err error) {
	a.call = a.driver.spares().CallOf(ctx)
	s, chained := a.session, a.session != nil
	if chained {
		a.call.Decline()
	} else if s = a.call.Take(ctx); s == nil {
		if s, err = a.driver.Begin(ctx, a.driver.isolation, claim.Wait); err != nil {
			return err
		}
	}

	if err = ctx.Err(); err == nil && !claim.Answered() {
		err = runClaim(ctx, s, claim, chained)
	}
	if err != nil {
		s.Close(ctx, err)
		return err
	}
	a.session, s.Claim = s, claim
	return nil
}

// runClaim leaves out the insert if that has been tried.
func runClaim(ctx context.Context, s *session.Session, claim *engine.Claim, tried bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, claim.Wait+engine.Timeout)
	defer cancel()
	q := session.Querier{DB: s}
	if inserter, ok := s.Database.(session.Inserter); ok {
		err = inserter.Insert(ctx, s, claim)
	} else if !tried {
		err = q.Query(ctx, claim.Insert, claim.Inserted)
	}
	if err == nil && !claim.Answered() {
		err = q.Query(ctx, claim.Lookup(), claim.Found)
	}
	if err == nil && claim.MustCommit() {
		err = s.Commit(ctx)
	}
	return err
}

func (d driver) Blocked(ctx context.Context, tx engine.Attempt) error {
	outer, ours := tx.(*attempt)
	if blocker, ok := d.Database.(session.Blocker); ok && ours {
		return blocker.Blocked(ctx, outer.session)
	}
	return nil
}
