package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/oncemill/oncemill/internal/txstore"
)

type postgres struct{ db *sql.DB }

func (p postgres) capacity() txstore.Capacity {
	stats := p.db.Stats()
	return txstore.Capacity{Pool: p.db, Connections: stats.MaxOpenConnections, Idle: stats.Idle}
}

func (p postgres) read(ctx context.Context, fn func(txstore.Querier) error) (err error) {
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { release(conn, err) }()
	if err := fn(querier{conn}); err != nil {
		return err
	}
	return confirmed(conn)
}

func (p postgres) begin(ctx context.Context, isolation sql.IsolationLevel, _ time.Duration) (*session, error) {
	s, err := newSession(ctx, p.db)
	if err != nil {
		return nil, err
	}
	if err := s.begin(ctx, isolation); err != nil {
		s.close(ctx, err)
		return nil, err
	}
	return s, nil
}

func (postgres) verify(ctx context.Context, s *session) error {
	// PostgreSQL answers the COMMIT of an aborted transaction with ROLLBACK, and
	// that of no transaction with a warning. database/sql sees success in both.
	// Having claimed a key, the right transaction has an ID.
	var alive bool
	if err := s.tx.QueryRowContext(ctx, "SELECT pg_current_xact_id_if_assigned() IS NOT NULL").Scan(&alive); err != nil {
		return err
	}
	if !alive {
		return errEnded
	}
	return nil
}

func (postgres) countChanges() string {
	return "SELECT coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0)::bigint FROM pg_catalog.pg_stat_xact_user_tables"
}
