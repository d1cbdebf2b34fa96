package pgxstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/postgres"
	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// BeginBatch implements [engine.Batcher], in one round trip.
func (driver) BeginBatch(ctx context.Context, tx engine.Attempt, claim *engine.BatchClaim) error {
	return tx.(*attempt).begin(ctx, engine.Timeout, func(batch *pgx.Batch) {
		batch.Queue(postgres.BeforeBatchClaim(claim.Options))
		queueQuery(batch, claim.All(), claim.Answer)
		batch.Queue(postgres.AfterBatchClaim)
	})
}
