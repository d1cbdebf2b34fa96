package postgres

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// Open implements [session.Dialect].
func (Dialect) Open(db *sql.DB, _ engine.Options) session.Database {
	d := database{db: db}
	connector, path := session.ConnectorOf(db)
	if !isUnhooked(connector, path) {
		return d
	}
	if d.spares = session.NewSpares(db, CommitAndBegin, true); path == pgxStdlib {
		return pipelined{d}
	}
	return d
}

const (
	libPQ     = "github.com/lib/pq"
	pgxStdlib = "github.com/jackc/pgx/v5/stdlib"
)

// isUnhooked reports that no code but the driver's runs as a connection leaves its pool.
func isUnhooked(connector reflect.Value, path string) bool {
	if path != pgxStdlib || connector.Type().Name() == "driverConnector" { // as from sql.Open
		return path == libPQ || path == pgxStdlib
	}
	pool, reset := connector.FieldByName("pool"), connector.FieldByName("ResetSession")
	if !pool.IsValid() || !pool.IsZero() || reset.Kind() != reflect.Func || reset.IsNil() {
		return false
	}
	file, _ := runtime.FuncForPC(reset.Pointer()).FileLine(reset.Pointer()) // its default is a function too
	return strings.Contains(file, "jackc/pgx/v5") && strings.HasSuffix(file, "/stdlib/sql.go")
}

type database struct {
	db     *sql.DB
	spares *session.Spares
}

func (d database) Capacity() engine.Capacity {
	stats := d.db.Stats()
	return engine.Capacity{Pool: d.db, Connections: stats.MaxOpenConnections, Idle: stats.Idle}
}

func (d database) Read(ctx context.Context, fn func(engine.Querier) error) (err error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { d.Release(conn, err) }()
	if err := fn(session.Querier{DB: conn}); err != nil {
		return err
	}
	return confirmed(conn)
}

func (d database) Begin(ctx context.Context, isolation sql.IsolationLevel, _ time.Duration) (*session.Session, error) {
	s, err := session.New(ctx, d.db, d)
	if err != nil {
		return nil, err
	}
	if err := s.Begin(ctx, cmp.Or(isolation, sql.LevelReadCommitted)); err != nil {
		s.Close(ctx, err)
		return nil, err
	}
	return s, nil
}

func (database) Committed(conn *sql.Conn, err error) error {
	if err == nil {
		return confirmed(conn)
	}
	return commitFailed(err)
}

func commitFailed(err error) error {
	if IsRefusal(err) {
		return err
	}
	return engine.OutcomeUnknown(err)
}

func (d database) Spares() *session.Spares { return d.spares }

// WouldPrepare implements [session.Chainer]. pgx keeps statements itself. lib/pq numbers them from 1, which
// would clash on a connection that a pooler shares. A pooler gives its clients a process ID of its own making.
func (database) WouldPrepare(ctx context.Context, s *session.Session) (direct bool, err error) {
	var told int64
	err = s.Conn.Raw(func(driverConn any) error {
		if conn := reflect.Indirect(reflect.ValueOf(driverConn)); conn.Kind() == reflect.Struct && conn.Type().PkgPath() == libPQ {
			if id := conn.FieldByName("processID"); id.CanInt() {
				told = id.Int()
			}
		}
		return nil
	})
	if err == nil && told != 0 {
		err = s.Tx.QueryRowContext(ctx, fmt.Sprint("SELECT pg_backend_pid()::bigint = ", told)).Scan(&direct)
	}
	return direct, err
}

func (database) Verify(ctx context.Context, s *session.Session) error {
	// PostgreSQL answers the COMMIT of an aborted transaction with ROLLBACK, and
	// that of no transaction with a warning. database/sql sees success in both.
	// Having claimed a key, the right transaction has an ID.
	var alive bool
	if err := s.Tx.QueryRowContext(ctx, "SELECT pg_current_xact_id_if_assigned() IS NOT NULL").Scan(&alive); err != nil {
		return err
	}
	if !alive {
		return session.ErrEnded
	}
	return nil
}

func (database) CountChanges() string {
	return "SELECT coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0)::bigint FROM pg_catalog.pg_stat_xact_user_tables"
}

func (database) Release(conn *sql.Conn, cause error) {
	if Spoils(cause) {
		_ = conn.Raw(func(driverConn any) error {
			// Under stdlib.OpenDBFromPool, a bad connection only goes back to pgx's pool.
			if pgConn := pgConnOf(driverConn); pgConn != nil {
				ctx, cancel := engine.Detach(context.Background())
				defer cancel()
				_ = pgConn.Close(ctx)
			}
			return sqldriver.ErrBadConn
		})
	}
	_ = conn.Close() // it fails only if database/sql has dropped the connection already
}

// confirmed fails if conn has just committed without its standby.
func confirmed(conn *sql.Conn) error {
	var canceled bool
	err := conn.Raw(func(driverConn any) error {
		canceled = waitWasCanceled(driverConn)
		return nil
	})
	switch {
	case err != nil:
		return engine.OutcomeUnknown(err)
	case canceled:
		return ErrWaitCanceled
	default:
		return nil
	}
}
