package postgres

import "github.com/oncemill/oncemill/adapters/internal/sql/engine"

var _ engine.IndexForcer = Dialect{}

// ForceIndexes implements [engine.IndexForcer]. Statistics are from before a backlog expired, and a plan
// that expects a few rows would read and sort all of it for every batch.
func (Dialect) ForceIndexes() string {
	return `SELECT set_config('enable_sort', 'off', true), set_config('enable_seqscan', 'off', true),
		set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)`
}
