package sqlstore

import (
	"context"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
)

// call is [engine.Store.Do], which takes a torn key for a duplicate on each of its paths.
func (s *Store) call(ctx context.Context, req dedup.Request, fn engine.Func) (dedup.Record, error) {
	record, err := s.core.Do(ctx, req, fn)
	if engine.IsTorn(record) {
		return dedup.Record{}, engine.ErrTorn
	}
	return record, err
}
