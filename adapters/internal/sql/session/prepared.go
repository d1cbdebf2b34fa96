package session

import (
	"context"
	"database/sql"
)

// KeepStatements sets Prepared where that saves round trips. Its database must be a [Chainer].
func (s *Session) KeepStatements(ctx context.Context) error {
	saves, err := s.Database.(Chainer).WouldPrepare(ctx, s)
	if saves && err == nil {
		s.Prepared = map[string]*sql.Stmt{}
	}
	return err
}

// maxPrepared is for a server that limits the prepared statements of all its clients together.
const maxPrepared = 32

// prepared returns nil for a statement that is to be sent as it is.
func (s *Session) prepared(ctx context.Context, query string, args []any) (stmt *sql.Stmt, err error) {
	if s.Prepared == nil || len(args) == 0 {
		return nil, nil
	}
	s.preparing.Lock()
	defer s.preparing.Unlock()
	if stmt = s.Prepared[query]; stmt == nil && len(s.Prepared) < maxPrepared {
		stmt, err = s.Tx.PrepareContext(ctx, query)
		s.Prepared[query] = stmt
	}
	return stmt, err
}

// ExecContext is [sql.Tx.ExecContext], by way of Prepared.
func (s *Session) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	switch stmt, err := s.prepared(ctx, query, args); {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.ExecContext(ctx, args...)
	default:
		return s.Tx.ExecContext(ctx, query, args...)
	}
}

// QueryContext is [sql.Tx.QueryContext], by way of Prepared.
func (s *Session) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	switch stmt, err := s.prepared(ctx, query, args); {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.QueryContext(ctx, args...)
	default:
		return s.Tx.QueryContext(ctx, query, args...)
	}
}
