//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/failover"
)

func postgresDialect(open func(workerJob, dialer) (connection, error)) *dialect {
	return &dialect{
		name: "PostgreSQL", programs: failover.ProgramsVariable, start: startPostgres, proxy: testkit.NewProxy, open: open,
		prefix: "oncemill.", serial: "bigserial", analyze: "ANALYZE", bind: func(query string) string { return query },

		claimApart: `INSERT INTO keys_apart VALUES ($1) ON CONFLICT DO NOTHING`,
		plantExpiredKeys: `INSERT INTO oncemill.processed_events (processed_at, expires_at, consumer, scope, id)
			SELECT now() - interval '16 days', now() - interval '1 day', 'retired', '', uuid_send(gen_random_uuid())
			FROM generate_series(1, 1200)`,
		addColumn: func(table, column string) []string {
			return []string{`SET LOCAL lock_timeout = '10s';
				LOCK oncemill.migrations IN EXCLUSIVE MODE;
				ALTER TABLE oncemill.` + table + ` ADD COLUMN ` + column + ` integer;
				INSERT INTO oncemill.migrations (version, oldest_code) SELECT max(version) + 1, max(oldest_code) FROM oncemill.migrations`}
		},
		gaveWay: func(err error) bool {
			const deadlock, lockTimeout = "40P01", "55P03"
			refusal, ok := errors.AsType[*pgconn.PgError](err)
			return ok && (refusal.Code == deadlock || refusal.Code == lockTimeout)
		},
		failovers: []fault{{"a stalled standby is promoted", database, promoteStalled}, {"pooled connections turn read-only", database, switchover}},
	}
}

func postgresURL(addr, application string, connections int) string {
	return fmt.Sprintf("postgres://postgres@%s/postgres?sslmode=disable&application_name=%s&pool_max_conns=%d", addr, application, connections)
}

func postgresConfig(j workerJob, dial dialer) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(postgresURL(j.Database, j.Name, workerConnections))
	if err == nil {
		config.ConnConfig.DialFunc, config.ConnConfig.Tracer = dial, chainCounter{j.reporter}
	}
	return config, err
}

// chainCounter is a tracer that counts chained commits.
type chainCounter struct{ *child }

func (c chainCounter) TraceBatchQuery(_ context.Context, _ *pgx.Conn, query pgx.TraceBatchQueryData) {
	if query.SQL == "commit and chain" && query.Err == nil {
		c.count(chained, 1)
	}
}

func (chainCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

func (chainCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}
func (chainCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
func (chainCounter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData) {}

func openPgxstore(j workerJob, dial dialer) (connection, error) {
	config, err := postgresConfig(j, dial)
	if err != nil {
		return connection{}, err
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return connection{}, err
	}
	return onPool(pool, pgxstore.Config{MaxGroup: j.MaxGroup, IdleTimeout: idleTimeout})
}

func onPool(pool *pgxpool.Pool, config pgxstore.Config) (connection, error) {
	store, err := pgxstore.New(pool, config)
	db := stdlib.OpenDBFromPool(pool)
	return connection{store, db, func() {
		_ = db.Close()
		pool.Close()
	}}, err
}

func openSQLPostgres(j workerJob, dial dialer) (connection, error) {
	config, err := postgresConfig(j, dial)
	if err != nil {
		return connection{}, err
	}
	return j.openSQLStore(stdlib.OpenDB(*config.ConnConfig), sqlstore.Postgres)
}

// postgresServer is a primary and its synchronous standby.
type postgresServer struct {
	*failover.Cluster
	pool *pgxpool.Pool
	own  connection
}

func startPostgres(ctx context.Context, programs, logs string) (_ server, err error) {
	s := &postgresServer{}
	if s.Cluster, err = failover.New(ctx, programs, logs); err != nil {
		return nil, err
	}
	if s.pool, err = pgxpool.New(ctx, postgresURL(s.Addr(), "campaign", 2*overlap)); err == nil {
		s.own, err = onPool(s.pool, pgxstore.Config{})
	}
	if err != nil {
		s.Cluster.Close()
		return nil, err
	}
	return s, nil
}

func (s *postgresServer) connection() connection { return s.own }

func (s *postgresServer) Restart(ctx context.Context) error {
	defer s.pool.Reset()
	return s.Cluster.Restart(ctx)
}

func (s *postgresServer) Close() {
	s.own.close()
	s.Cluster.Close()
}

func (s *postgresServer) locks(ctx context.Context, worker string) (holders, waiters int, err error) {
	err = s.pool.QueryRow(ctx, `
		WITH holders AS (
			SELECT DISTINCT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE application_name = $1 AND locktype IN ('transactionid', 'advisory'))
		SELECT (SELECT count(*) FROM holders), count(*) FROM pg_stat_activity
		WHERE application_name <> $1 AND wait_event_type = 'Lock' AND pg_blocking_pids(pid) && ARRAY(SELECT pid FROM holders)`,
		worker).Scan(&holders, &waiters)
	return holders, waiters, err
}

// promoteStalled loses commits that the workers could see. It ends the sessions
// that wait for the standby, as a timeout would, so that each retry finds a key
// which only the primary has.
func promoteStalled(ctx context.Context, b *blow) error {
	b.databaseUp.Lock()
	defer b.databaseUp.Unlock()
	cluster := b.server.(*postgresServer)
	defer cluster.pool.Reset()
	applied := func() (n int64, err error) {
		err = cluster.pool.QueryRow(ctx, `SELECT (SELECT count(*) FROM ledger) + count(*) FROM receipts`).Scan(&n)
		return n, err
	}

	cluster.Stall()
	if err := cluster.AwaitCommits(ctx, 1); err != nil {
		return err
	}
	before, err := applied()
	if err != nil {
		return err
	}
	for end := time.Now().Add(b.between(time.Second, lease)); time.Now().Before(end) && sleep(ctx, 2*tick); {
		if _, err := cluster.pool.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`); err != nil {
			return err
		}
	}
	after, err := applied()
	if err != nil {
		return err
	}
	if after > before {
		b.land()
	}
	return cluster.Promote(ctx)
}

// switchover leaves the workers' pools with connections to a read-only server.
func switchover(ctx context.Context, b *blow) error {
	b.databaseUp.Lock()
	defer b.databaseUp.Unlock()
	cluster := b.server.(*postgresServer)
	defer cluster.pool.Reset()
	var pooled bool
	err := cluster.pool.QueryRow(ctx, `SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name LIKE 'worker-%' AND state = 'idle'`).Scan(&pooled)
	if err != nil {
		return err
	}
	if err := cluster.Switchover(ctx); err != nil {
		return err
	}
	if pooled {
		b.land()
	}
	return nil
}
