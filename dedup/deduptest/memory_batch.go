package deduptest

import (
	"bytes"
	"cmp"
	"context"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/letters"
)

// batches implements [letters.Batcher], out of the public API.
type batches struct{ *MemoryStore }

func (s batches) Meter() *letters.Meter { return s.db.counts.Meter() }

func (s batches) DoBatch(ctx context.Context, reqs []dedup.Request, fn letters.BatchFunc) ([]dedup.Record, error) {
	if len(reqs) == 1 {
		record, err := s.do(ctx, reqs[0], func(ctx context.Context) (dedup.Result, error) { return dedup.Result{}, fn(ctx, []int{0}) })
		return []dedup.Record{record}, err
	}

	var (
		records = make([]dedup.Record, len(reqs))
		tx      = &transaction{db: s.db}
		claimed []int
		at      = now()
	)
	keep := func(req dedup.Request) keptKey {
		return keptKey{fingerprint: bytes.Clone(req.Fingerprint), processedAt: at, expiresAt: at.Add(cmp.Or(req.Retention, defaultRetention))}
	}
	for i, req := range reqs {
		if err := req.Key.Validate(); err != nil {
			return nil, err
		}
		if !s.db.claims.TryLock(req.Key) {
			continue
		}
		defer s.db.claims.Unlock(req.Key)
		err := s.db.step(ctx, func() {
			if kept, known := s.db.keys[req.Key]; known {
				records[i] = kept.record(true)
			} else {
				records[i], claimed = dedup.Record{ProcessedAt: at}, append(claimed, i)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if len(claimed) == 0 {
		return records, nil
	}

	tx.changes = append(tx.changes, func() {
		for _, i := range claimed[1:] {
			s.db.keys[reqs[i].Key] = keep(reqs[i])
		}
	})
	err := tx.frame.Run(ctx, inside.Transaction, tx, func(ctx context.Context) error { return fn(ctx, claimed) })
	if err = cmp.Or(err, tx.frame.Refusal()); err != nil {
		return nil, err
	}
	tx.commit(reqs[claimed[0]].Key, keep(reqs[claimed[0]]))
	return records, nil
}
