package pgxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/postgres"
	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// maxChain is how long a connection goes from one message to the next before its pool gets it
// back. Only then can the pool retire it, or a pooler give its server to another client.
const maxChain = 250 * time.Millisecond

// hasHooks reports a pool that prepares or cleans a connection for each caller, as by
// setting its tenant. No message may get a connection that was prepared for another.
func hasHooks(pool *pgxpool.Pool) bool {
	config := pool.Config()
	return config.PrepareConn != nil || config.BeforeAcquire != nil || config.AfterRelease != nil //nolint:staticcheck // pools still honour BeforeAcquire
}

// CanChain implements [engine.Chainer].
func (a *attempt) CanChain() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.trouble.Exposed && time.Since(a.acquired) < maxChain && !a.driver.hooked()
}

// CommitAndClaim implements [engine.Chainer].
func (a *attempt) CommitAndClaim(ctx context.Context, claim *engine.Claim) (engine.Attempt, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.shutOut(); err != nil {
		return nil, err
	}

	batch := batchOf(a.queue)
	batch.Queue(postgres.CommitAndBegin)
	batch.Queue(claim.SQL(postgres.LockKeys))
	queueQuery(batch, claim.Insert, claim.Inserted)

	results := a.sendBatch(ctx, batch)
	refused, err := confirm(results, a.queue, true)
	unconfirmed := err == nil && waitWasCanceled(a.conn.Conn()) // before a notice from the claim can hide it
	claimed := results.Close() == nil
	switch {
	case postgres.MayNotPrepare(err, claim):
		return nil, engine.ErrCannotChain
	case err != nil:
		return nil, a.committed(ctx, refused, err)
	case unconfirmed:
		return nil, vet(ctx, a.conn.Conn(), postgres.ErrWaitCanceled)
	case !claimed || a.trouble.Exposed:
		return nil, nil // End rolls back what was begun
	}
	next := &attempt{driver: a.driver, conn: a.conn, raw: a.raw, acquired: a.acquired, chained: true}
	a.conn = nil
	return next, nil
}

var _ engine.Chainer = (*attempt)(nil)
