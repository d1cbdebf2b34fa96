package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/txstore"
)

// SQLite cannot say which key the other writer has.
var errLocked = fmt.Errorf("%w, or another writer kept the SQLite database locked", dedup.ErrInProgress)

type sqlite struct {
	db            *sql.DB
	allowDataLoss bool

	// writer queues this process's transactions, so that only the first of them
	// holds a connection and competes for the file.
	writer chan struct{}
}

func (s *sqlite) capacity() txstore.Capacity {
	return txstore.Capacity{Pool: s.db, Connections: s.db.Stats().MaxOpenConnections, OneWriter: true}
}

func (s *sqlite) read(ctx context.Context, fn func(txstore.Querier) error) error {
	return whileBusy(ctx, time.Now().Add(txstore.Timeout), func() error {
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return err
		}
		defer release(conn, nil)
		return fn(sqliteConn{querier{conn}, conn})
	})
}

func (s *sqlite) begin(ctx context.Context, _ sql.IsolationLevel, wait time.Duration) (*session, error) {
	deadline := time.Now().Add(wait)
	select {
	case s.writer <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(wait):
		return nil, errLocked
	}

	var opened *session
	err := whileBusy(ctx, deadline, func() (err error) {
		if opened, err = newSession(ctx, s.db); err != nil {
			return err
		}
		if err = lockForWriting(ctx, opened, !s.allowDataLoss); err != nil {
			opened.close(ctx, err)
		}
		return err
	})
	if err != nil {
		<-s.writer
		return nil, err
	}
	opened.fragile = true
	opened.undo = append([]func(context.Context){func(context.Context) { <-s.writer }}, opened.undo...)
	return opened, nil
}

// lockForWriting begins a transaction that has the write lock, or fails at once.
// It does not depend on what the data source name says of locks and timeouts.
func lockForWriting(ctx context.Context, s *session, durable bool) error {
	var usersTimeout int64
	if err := s.conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&usersTimeout); err != nil {
		return err
	}
	s.undo = append(s.undo, func(ctx context.Context) {
		_, _ = s.conn.ExecContext(ctx, busyTimeout(usersTimeout)) // a connection that fails this is not used again
	})
	if _, err := s.conn.ExecContext(ctx, busyTimeout(0)); err != nil {
		return err
	}
	if durable {
		if err := syncCommits(ctx, s); err != nil {
			return err
		}
	}
	if err := s.begin(ctx, sql.LevelDefault); err != nil {
		return err
	}

	// database/sql has no way to ask for BEGIN IMMEDIATE. Outside WAL mode the
	// commit also has to wait for readers.
	_, err := s.tx.ExecContext(ctx, "ROLLBACK; BEGIN IMMEDIATE; SAVEPOINT oncemill; "+busyTimeout(txstore.Timeout.Milliseconds()))
	if err != nil {
		return err
	}
	return vetoCommits(s)
}

// syncCommits sets synchronous=EXTRA for the session. In WAL mode that is the same as
// FULL. With a rollback journal, FULL can still lose the last commit to a power cut.
func syncCommits(ctx context.Context, s *session) error {
	var usersLevel int
	if err := s.conn.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&usersLevel); err != nil {
		return err
	}
	s.undo = append(s.undo, func(ctx context.Context) {
		_, _ = s.conn.ExecContext(ctx, fmt.Sprintf("PRAGMA synchronous = %d", usersLevel)) // failing leaves the safer one
	})
	_, err := s.conn.ExecContext(ctx, "PRAGMA synchronous = EXTRA")
	return err
}

func busyTimeout(milliseconds int64) string {
	return fmt.Sprintf("PRAGMA busy_timeout = %d", milliseconds)
}

func (*sqlite) verify(ctx context.Context, s *session) error {
	// The savepoint is gone if SQLite rolled back by itself, even if another
	// transaction has begun since.
	if _, err := s.tx.ExecContext(ctx, "RELEASE oncemill"); err != nil {
		return fmt.Errorf("%w: %w", errEnded, err)
	}
	return nil
}

func (*sqlite) countChanges() string { return "SELECT total_changes()" }

// whileBusy repeats try while another connection has the lock that it needs.
// SQLite's own busy handler backs off to 100 ms, and so starves behind a
// process that takes the lock again as soon as it has committed.
func whileBusy(ctx context.Context, deadline time.Time, try func() error) error {
	for {
		err := try()
		if !txstore.IsBusy(err) {
			return err
		}
		if time.Now().After(deadline) {
			return errLocked
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond + rand.N(2*time.Millisecond)):
		}
	}
}
