package mysql

import (
	"context"
	"database/sql"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// ClaimBatch implements [session.BatchClaimer]. It claims as a group does, and so waits for no copy.
func (d *database) ClaimBatch(ctx context.Context, s *session.Session, isolation sql.IsolationLevel, claim *engine.BatchClaim) error {
	return d.groupClaim(s, claim.All()).run(ctx, isolation, claim.Answer)
}
