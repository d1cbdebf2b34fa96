package pgxstore

import (
	"context"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/postgres"
	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// driver implements [engine.Driver].
type driver struct {
	pool   *pgxpool.Pool
	config *Config
	hooked func() bool // see hasHooks
}

func (d driver) Capacity() engine.Capacity {
	stat := d.pool.Stat()
	return engine.Capacity{Pool: d.pool, Connections: int(stat.MaxConns()), Idle: int(stat.IdleConns())}
}

func (d driver) Read(ctx context.Context, fn func(engine.Querier) error) error {
	return d.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return vet(ctx, conn.Conn(), fn(querier{conn.Conn()}))
	})
}

func (d driver) Write(ctx context.Context, fn func(engine.Querier) error) error {
	return d.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(pgx.Tx) error {
			return fn(querier{conn.Conn()})
		})
		return vet(ctx, conn.Conn(), err)
	})
}

// vet takes the error of an exchange that ends in a commit, and returns the one that
// counts. If the connection is spoiled it closes it, so that the pool drops it.
func vet(ctx context.Context, conn *pgx.Conn, err error) error {
	if err == nil && waitWasCanceled(conn) {
		err = postgres.ErrWaitCanceled
	}
	closeIfSpoiled(ctx, conn, err)
	return err
}

func waitWasCanceled(conn *pgx.Conn) bool {
	return postgres.WaitWasCanceled(reflect.ValueOf(conn.PgConn().Frontend()))
}

func closeIfSpoiled(ctx context.Context, conn *pgx.Conn, err error) {
	if postgres.Spoils(err) {
		ctx, cancel := engine.Detach(ctx)
		defer cancel()
		_ = conn.Close(ctx) // the socket is closed in any case
	}
}

func (d driver) NewAttempt() engine.Attempt { return &attempt{driver: d} }

// Begin sends BEGIN and the claim in one round trip, unless they went with the commit before.
// A duplicate takes one more, for its record and the commit.
func (a *attempt) Begin(ctx context.Context, claim *engine.Claim) (err error) {
	if !a.chained {
		err = a.begin(ctx, claim.Wait+engine.Timeout, func(batch *pgx.Batch) {
			queueQuery(batch, claim.Insert, claim.Inserted)
		})
	} else if err = ctx.Err(); err != nil {
		a.release(ctx)
	}
	if err != nil || claim.Answered() {
		return err
	}

	bounded, cancel := context.WithTimeout(ctx, engine.Timeout)
	defer cancel()
	batch := &pgx.Batch{}
	queueQuery(batch, claim.Lookup(), claim.Found)
	batch.Queue("commit")
	if err = vet(ctx, a.conn.Conn(), a.raw.SendBatch(bounded, batch).Close()); err != nil {
		a.release(ctx)
	}
	return err
}

func queueQuery(batch *pgx.Batch, s engine.Statement, each func(engine.Row) error) {
	batch.Queue(s.SQL, s.Args...).Query(func(rows pgx.Rows) error { return eachRow(rows, each) })
}

func (a *attempt) begin(ctx context.Context, timeout time.Duration, queueClaim func(*pgx.Batch)) (err error) {
	if a.conn, err = a.driver.pool.Acquire(ctx); err != nil {
		return err
	}
	a.acquired = time.Now()

	batch := &pgx.Batch{}
	batch.BeginTx(pgx.TxOptions{IsoLevel: a.driver.config.Isolation})
	queueClaim(batch)

	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	results := a.conn.SendBatch(bounded, batch)
	a.raw = results.Tx()
	if err = results.Close(); err != nil {
		closeIfSpoiled(ctx, a.conn.Conn(), err)
		a.release(ctx)
	}
	return err
}

type querier struct{ conn *pgx.Conn }

func (q querier) Exec(ctx context.Context, s engine.Statement) (int64, error) {
	tag, err := q.conn.Exec(ctx, s.SQL, s.Args...)
	return tag.RowsAffected(), err
}

func (q querier) Query(ctx context.Context, s engine.Statement, each func(engine.Row) error) error {
	rows, err := q.conn.Query(ctx, s.SQL, s.Args...)
	if err != nil {
		return err
	}
	return eachRow(rows, each)
}

func eachRow(rows pgx.Rows, each func(engine.Row) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
