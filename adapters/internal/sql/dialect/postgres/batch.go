package postgres

import (
	"context"
	"database/sql"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// AfterBatchClaim gives the handler its own lock_timeout back.
const AfterBatchClaim = `SELECT set_config('lock_timeout', current_setting('oncemill.lock_timeout'), true)`

// BeforeBatchClaim does what the claim of one key does for itself. Its wait for copies is just long
// enough for another replica's batch to commit, since the keys that are free wait too.
func BeforeBatchClaim(o engine.Options) string {
	return `SELECT CASE WHEN set_config('oncemill.lock_timeout', current_setting('lock_timeout'), true) IS NOT NULL
		THEN set_config('lock_timeout', '200ms', true) END, ` + limitIdling(o.IdleTimeout) + `, ` + durably(o)
}

// ClaimBatch implements [session.BatchClaimer].
func (database) ClaimBatch(ctx context.Context, s *session.Session, _ sql.IsolationLevel, claim *engine.BatchClaim) error {
	q := session.Querier{DB: s.Tx}
	if _, err := q.Exec(ctx, engine.Statement{SQL: BeforeBatchClaim(claim.Options)}); err != nil {
		return err
	}
	all := claim.All()
	keys := engine.KeysOf(all)
	all.Args = []any{keys.Consumer, keys.Scope, arrayOf(keys.IDs, appendBytes), arrayOf(keys.Fingerprints, appendBytes), arrayOf(keys.Retentions, appendNumber)}
	if err := q.Query(ctx, all, claim.Answer); err != nil {
		return err
	}
	_, err := q.Exec(ctx, engine.Statement{SQL: AfterBatchClaim})
	return err
}
