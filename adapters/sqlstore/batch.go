package sqlstore

import (
	"context"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// BeginBatch implements [engine.Batcher].
func (d driver) BeginBatch(ctx context.Context, tx engine.Attempt, claim *engine.BatchClaim) error {
	s, err := d.Begin(ctx, d.isolation, claim.Wait)
	if err != nil {
		return err
	}

	bounded, cancel := context.WithTimeout(ctx, engine.Timeout)
	defer cancel()
	if claimer, ok := d.Database.(session.BatchClaimer); ok {
		err = claimer.ClaimBatch(bounded, s, d.isolation, claim)
	} else {
		q := session.Querier{DB: s.Tx}
		err = claim.Each(func(one *engine.Claim) error {
			if err := q.Query(bounded, one.Insert, one.Inserted); err != nil || one.Answered() {
				return err
			}
			return q.Query(bounded, one.Lookup(), one.Found)
		})
	}
	if err != nil {
		s.Close(ctx, err)
		return err
	}
	a := tx.(*attempt)
	a.session, s.Claim = s, claim.Witness()
	if guard, ok := d.Database.(session.BatchGuard); ok {
		a.lenient = guard.GuardBatch(claim.Keys())
	}
	return nil
}

// Lasting implements [engine.Spoilable].
func (a *attempt) Lasting() error { return a.session.Lasting() }
