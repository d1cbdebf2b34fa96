package session

import (
	"context"
	"database/sql"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// BatchClaimer is a [Database] that can claim a batch's keys together. Any other takes them one by one.
type BatchClaimer interface {
	// ClaimBatch comes first in s, which is a handler's session of that isolation.
	ClaimBatch(ctx context.Context, s *Session, isolation sql.IsolationLevel, claim *engine.BatchClaim) error
}
