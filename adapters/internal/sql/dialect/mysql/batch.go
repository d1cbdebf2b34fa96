package mysql

import (
	"context"
	"database/sql"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// ClaimBatch implements [session.BatchClaimer]. It claims as a group does, and so waits for no copy.
func (d *database) ClaimBatch(ctx context.Context, s *session.Session, isolation sql.IsolationLevel, claim *engine.BatchClaim) error {
	all := claim.All()
	c := groupClaim{GroupKeys: engine.KeysOf(all), q: session.Querier{DB: s.Tx}, options: d.options}
	c.table, c.clock, _ = strings.Cut(all.SQL, "\n")
	return c.run(ctx, isolation, claim.Answer)
}
