package sqlstore

import (
	"context"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
	"github.com/oncemill/oncemill/dedup"
)

// call is [engine.Store.Do], which takes a torn key for a duplicate on each of its paths.
func (s *Store) call(ctx context.Context, req dedup.Request, fn engine.Func) (dedup.Record, error) {
	// A copy with steps does not wait for a key's lock, which a spare session keeps for a moment.
	if spares := s.core.Driver().(driver).spares(); spares != nil && req.Steps == nil {
		var call *session.Call
		ctx, call = spares.Enter(ctx)
		defer call.Leave()
	}
	record, err := s.core.Do(ctx, req, fn)
	if engine.IsTorn(record) {
		return dedup.Record{}, engine.ErrTorn
	}
	return record, err
}
