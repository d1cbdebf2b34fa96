package pgxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/internal/txstore"
)

// driver implements [txstore.Driver].
type driver struct {
	pool   *pgxpool.Pool
	config Config
}

func (d driver) Capacity() txstore.Capacity {
	return txstore.Capacity{Connections: int(d.pool.Stat().MaxConns())}
}

func (d driver) Read(ctx context.Context, fn func(txstore.Querier) error) error {
	return d.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return fn(querier{conn.Conn()})
	})
}

func (d driver) Write(ctx context.Context, fn func(txstore.Querier) error) error {
	return pgx.BeginTxFunc(ctx, d.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return fn(querier{tx.Conn()})
	})
}

// Begin sends BEGIN and the claim in one round trip. A duplicate takes one more,
// for its record and the rollback.
func (d driver) Begin(ctx context.Context, claim *txstore.Claim) (txstore.Attempt, error) {
	a, err := d.begin(ctx, claim.Wait+txstore.Timeout, func(batch *pgx.Batch) {
		queueQuery(batch, claim.Insert, claim.Inserted)
	})
	if err != nil {
		return nil, err
	}
	if claim.Answered() {
		return a, nil
	}

	bounded, cancel := context.WithTimeout(ctx, txstore.Timeout)
	defer cancel()
	batch := &pgx.Batch{}
	queueQuery(batch, claim.Lookup(), claim.Found)
	batch.Queue("rollback")
	if err := a.raw.SendBatch(bounded, batch).Close(); err != nil {
		a.End(ctx)
		return nil, err
	}
	return a, nil
}

func queueQuery(batch *pgx.Batch, s txstore.Statement, each func(txstore.Row) error) {
	batch.Queue(s.SQL, s.Args...).Query(func(rows pgx.Rows) error { return eachRow(rows, each) })
}

func (d driver) begin(ctx context.Context, timeout time.Duration, queueClaim func(*pgx.Batch)) (*attempt, error) {
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}

	batch := &pgx.Batch{}
	batch.BeginTx(pgx.TxOptions{IsoLevel: d.config.Isolation})
	queueClaim(batch)

	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	results := conn.SendBatch(bounded, batch)
	a := &attempt{conn: conn, raw: results.Tx(), logger: d.config.Logger}
	if err := results.Close(); err != nil {
		a.End(ctx)
		return nil, err
	}
	return a, nil
}

type querier struct{ conn *pgx.Conn }

func (q querier) Exec(ctx context.Context, s txstore.Statement) (int64, error) {
	tag, err := q.conn.Exec(ctx, s.SQL, s.Args...)
	return tag.RowsAffected(), err
}

func (q querier) Query(ctx context.Context, s txstore.Statement, each func(txstore.Row) error) error {
	rows, err := q.conn.Query(ctx, s.SQL, s.Args...)
	if err != nil {
		return err
	}
	return eachRow(rows, each)
}

func eachRow(rows pgx.Rows, each func(txstore.Row) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
