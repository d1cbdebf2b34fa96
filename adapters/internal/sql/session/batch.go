package session

import (
	"context"
	"database/sql"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
)

// BatchClaimer is a [Database] that can claim a batch's keys together. Any other takes them one by one.
type BatchClaimer interface {
	// ClaimBatch comes first in s, which is a handler's session of that isolation.
	ClaimBatch(ctx context.Context, s *Session, isolation sql.IsolationLevel, claim *engine.BatchClaim) error
}

// BatchGuard is a [Lenient] that has to see to each key of a batch, and not only to that of [Session.Claim].
type BatchGuard interface {
	// GuardBatch takes the keys that are claimed.
	GuardBatch(keys []dedup.Key) Lenient
}
