package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
	"github.com/oncemill/oncemill/dedup"
)

// ClaimBatch implements [session.BatchClaimer]. It claims as a group does, and so waits for no copy.
func (d *database) ClaimBatch(ctx context.Context, s *session.Session, isolation sql.IsolationLevel, claim *engine.BatchClaim) error {
	return d.groupClaim(s, claim.All()).run(ctx, isolation, claim.Answer)
}

// GuardBatch implements [session.BatchGuard].
func (d *database) GuardBatch(keys []dedup.Key) session.Lenient { return batchGuard{d, keys} }

// batchGuard has all of a batch's keys torn while a statement runs that may commit them.
type batchGuard struct {
	*database
	keys []dedup.Key
}

func (g batchGuard) Mark(ctx context.Context, s *session.Session, effect session.Effect) error {
	if effect == session.Opaque {
		if err := g.setResults(ctx, s, []byte(engine.TornResult)); err != nil {
			return err
		}
	}
	return g.database.Mark(ctx, s, effect)
}

// Audit leaves the marks after an error, which only a rollback to before them gets past.
func (g batchGuard) Audit(ctx context.Context, s *session.Session, effect session.Effect, failure error) error {
	if err := g.database.Audit(ctx, s, effect, failure); err != nil || effect != session.Opaque {
		return err
	}
	return g.setResults(ctx, s, nil)
}

func (g batchGuard) setResults(ctx context.Context, s *session.Session, result []byte) error {
	args, ids := []any{g.keys[0].Consumer, []byte(g.keys[0].Scope), result}, make([]string, len(g.keys))
	for i, key := range g.keys {
		args = append(args, []byte(key.ID))
		ids[i] = fmt.Sprint("$", len(args))
	}
	_, err := session.Querier{DB: s.Tx}.Exec(ctx, bind(engine.Statement{
		SQL:  "UPDATE " + keyTable(g.options) + " FORCE INDEX (PRIMARY) SET result = $3 WHERE consumer = $1 AND scope = $2 AND id IN (" + strings.Join(ids, ", ") + ")",
		Args: args,
	}))
	return err
}
