package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// Open implements [session.Dialect].
func (Dialect) Open(db *sql.DB, o engine.Options) session.Database {
	// A deadlock ends the transaction. Without autocommit, what follows does not commit by itself.
	manual, ownIdling := setting{"@@autocommit", "0"}, min(o.IdleTimeout, engine.Timeout)
	d := &database{
		db: db, options: o, groups: map[sql.IsolationLevel]settings{},
		lone: newSettings(sql.LevelReadCommitted, ownIdling, append([]setting{{"@@autocommit", "1"}}, ownSettings...)...),
		transactions: map[sql.IsolationLevel]settings{
			session.Own: newSettings(sql.LevelReadCommitted, ownIdling, append([]setting{manual}, ownSettings...)...),
		},
	}
	if _, path := session.ConnectorOf(db); path == "github.com/go-sql-driver/mysql" {
		d.spares = session.NewSpares(db, "COMMIT", false)
	}
	lasting := setting{"@@completion_type", "0"} // or a commit may hang up on the call that gets its session
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		d.transactions[level] = newSettings(level, o.IdleTimeout, manual, lasting)
		d.groups[level] = newSettings(level, ownIdling, append([]setting{manual}, groupSettings...)...)
	}
	return d
}

type database struct {
	db           *sql.DB
	lone         settings
	transactions map[sql.IsolationLevel]settings
	groups       map[sql.IsolationLevel]settings
	options      engine.Options
	atHome       atomic.Pointer[home]
	spares       *session.Spares
	surveyed     atomic.Pointer[survey]
}

func (d *database) Capacity() engine.Capacity {
	stats := d.db.Stats()
	return engine.Capacity{Pool: d.db, Connections: stats.MaxOpenConnections, Idle: stats.Idle}
}

func (d *database) Read(ctx context.Context, fn func(engine.Querier) error) (err error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { d.Release(conn, err) }()
	if err := d.apply(ctx, conn, d.lone); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := engine.Detach(ctx)
		defer cancel()
		d.lone.undo(ctx, conn)
	}()
	return fn(session.Querier{DB: conn})
}

func (d *database) Begin(ctx context.Context, isolation sql.IsolationLevel, _ time.Duration) (*session.Session, error) {
	return d.begin(ctx, d.transactions[isolation])
}

func (d *database) begin(ctx context.Context, settings settings) (*session.Session, error) {
	s, err := session.New(ctx, d.db, d)
	if err != nil {
		return nil, err
	}
	if err = d.apply(ctx, s.Conn, settings.opening()); err == nil {
		s.Undo = append(s.Undo, func(ctx context.Context) {
			if s.Context.Err() != nil { // the transaction may still be open
				discard(s.Conn)
				return
			}
			settings.undo(ctx, s.Conn)
		})
		s.Tx = &implicitTx{Conn: s.Conn, ctx: s.Context}
		if settings != d.transactions[session.Own] {
			err = d.resurvey(ctx, s)
		}
	}
	if err != nil {
		s.Close(ctx, err)
		return nil, err
	}
	return s, nil
}

func (d *database) Spares() *session.Spares { return d.spares }

// WouldPrepare implements [session.Chainer]. With interpolateParams the driver does not, and the
// user may depend on that: for a proxy, or for several statements in one query.
func (*database) WouldPrepare(ctx context.Context, s *session.Session) (would bool, err error) {
	err = s.Conn.Raw(func(driverConn any) (err error) {
		if execer, ok := driverConn.(sqldriver.ExecerContext); ok {
			_, err = execer.ExecContext(ctx, "DO ?", []sqldriver.NamedValue{{Ordinal: 1, Value: int64(0)}})
		}
		if would = errors.Is(err, sqldriver.ErrSkip); would {
			return nil
		}
		return err
	})
	return would, err
}

// Committed takes only a conflict or a read-only server for proof that the commit failed.
func (*database) Committed(conn *sql.Conn, err error) error {
	if err == nil {
		return nil
	}
	discard(conn) // the transaction may still be open
	if (Dialect{}).Classify(err).Is(engine.Conflict | engine.Replica) {
		return err
	}
	return engine.OutcomeUnknown(err)
}

// Release closes a connection to a primary that has become a replica. It is in good order,
// and a pool would keep it.
func (*database) Release(conn *sql.Conn, cause error) {
	if (Dialect{}).Classify(cause).Is(engine.Replica) {
		discard(conn)
	}
	_ = conn.Close() // it fails only if database/sql has dropped the connection already
}

// PrepareWrite has nothing to add to how a session begins.
func (Dialect) PrepareWrite(context.Context, engine.Querier, engine.Options) error { return nil }
