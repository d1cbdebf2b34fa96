package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/mysql"
	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/postgres"
	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/sqlite"
	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/letters"
)

// Dialect is the kind of database behind a *sql.DB.
type Dialect string

// The dialects.
const (
	SQLite   Dialect = "sqlite"
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql" // 8.0 or later, or MariaDB 10.6 or later
)

// open makes no call to db, which may be nil if the store is never to make one.
func (d Dialect) open(db *sql.DB, config Config) (*engine.Store, error) {
	dialect, known := map[Dialect]session.Dialect{SQLite: sqlite.Dialect{}, Postgres: postgres.Dialect{}, MySQL: mysql.Dialect{}}[d]
	if !known {
		return nil, fmt.Errorf("sqlstore: the dialect is %q; it must be sqlstore.SQLite, sqlstore.Postgres or sqlstore.MySQL", d)
	}
	options := engine.Options{Schema: config.Schema, IdleTimeout: config.IdleTimeout, AllowDataLoss: config.AllowDataLoss,
		StepLease: config.StepLease, Logger: config.Logger}.WithDefaults()
	driver := driver{Database: dialect.Open(db, options), dialect: dialect, isolation: config.Isolation}
	if config.MaxGroup > 1 {
		driver.sharer, _ = driver.Database.(session.Sharer)
	}
	core, err := engine.New(driver, dialect, options)
	if err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	if driver.sharer != nil {
		core.Share(driver, config.MaxGroup)
	}
	return core, nil
}

// Config configures [New]. The zero value works.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Schema holds oncemill's tables on PostgreSQL. On MySQL and SQLite it starts their
	// names, as in oncemill_processed_events. The default is "oncemill".
	Schema string

	// Isolation is the level of handlers' transactions on PostgreSQL and MySQL. The
	// default is READ COMMITTED, whatever the server's own default. After a
	// serialization failure or a deadlock the handler runs again, up to 10 times
	// in all. SQLite is always serializable.
	Isolation sql.IsolationLevel

	// MaxGroup, if above 1, turns on group commit: up to this many messages that
	// are waiting for a connection share one transaction, their handlers running
	// one after another. 64 suits most; the limit is 1,024. A lone message waits
	// for nothing. On a *sql.DB without a limit, 16 transactions run at once.
	// SQLite has no groups, whatever this says.
	//
	// A group has one consumer and one scope. When a member fails or is slow, the
	// others run again. Set [dedup.Config.Entity] where handlers update the same rows.
	//
	// A consumer whose SQL uses what the whole transaction has one of, such as
	// PostgreSQL's now(), a setting or a temporary table, runs alone from then on. Such a
	// use in a trigger, a function or a column's default may go unseen, and is then shared.
	MaxGroup int

	// IdleTimeout is how long a handler may go without a statement before
	// the server ends its transaction, and so how long a frozen process can block
	// its keys. It blocks them longer if its transactions queue for one row, and
	// idle in turn, or if it froze halfway through a large statement or result.
	// The default is 2 minutes; a stricter server's setting stands.
	// SQLite has no such limit.
	IdleTimeout time.Duration

	// StepLease is how long the key of a handler with steps stays taken after its process
	// was last heard from. The default is 30 seconds, and the least is 100 milliseconds.
	StepLease time.Duration

	// AllowDataLoss takes the database's durability as it is set, for a test
	// database. By default the store makes its commits durable whatever the session
	// says, and refuses a database where it cannot, such as one with fsync=off.
	AllowDataLoss bool

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

const maxGroup = 1024

func (c Config) validate() error {
	if c.MaxGroup < 0 || c.MaxGroup > maxGroup {
		return fmt.Errorf("sqlstore: MaxGroup is %d; it must be from 0 to %d", c.MaxGroup, maxGroup)
	}
	switch c.Isolation {
	case sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
		return nil
	default:
		return fmt.Errorf("sqlstore: Isolation is %v; it must be Read Committed, Repeatable Read or Serializable", c.Isolation)
	}
}

// Store is a [dedup.Store], a [dedup.Stepper], a [dedup.Pruner] and a [dedup.Inspector], and
// holds dead letters. It is safe for concurrent use.
type Store struct{ tables }

// New returns a store on db, which stays the caller's to close. It makes no
// call to the database.
func New(db *sql.DB, dialect Dialect, config Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlstore: the database is nil")
	}
	config.Isolation = cmp.Or(config.Isolation, sql.LevelReadCommitted)
	if err := config.validate(); err != nil {
		return nil, err
	}
	core, err := dialect.open(db, config)
	if err != nil {
		return nil, err
	}
	return &Store{newTables(core, letters.Transactions, core)}, nil
}

// Do implements [dedup.Store]. The context that fn receives carries the
// transaction, for [Tx].
func (s *Store) Do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	record, err := s.do(ctx, req, fn)
	s.core.Meter().Count(req.Key, record, err)
	return record, err
}

func (s *Store) do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (record dedup.Record, err error) {
	var runs history
	defer func() {
		if lasting := runs.lasting(); lasting != nil {
			if panicked := recover(); panicked != nil { // which would have the message delivered again
				runs.err = fmt.Errorf("panic: %v", panicked)
			}
			if record, err = (dedup.Record{}), lasting; runs.err != nil && !errors.Is(runs.err, lasting) {
				err = fmt.Errorf("%w; the handler had failed with: %s", lasting, runs.err.Error()) // not wrapped, or it might ask for a retry
			}
		}
	}()
	return s.call(ctx, req, func(ctx context.Context) (dedup.Result, error) { return runs.next(ctx, fn) })
}

// history keeps a function from running again once a run has left writes that no rollback undoes.
type history struct {
	last *attempt
	err  error // that it returned
}

func (h *history) next(ctx context.Context, fn engine.Func) (result dedup.Result, err error) {
	if err := h.lasting(); err != nil {
		return dedup.Result{}, err
	}
	h.last, _ = inside.Find[*attempt](ctx)
	result, h.err = fn(ctx)
	return result, h.err
}

func (h *history) lasting() error {
	if h.last == nil || !h.last.Begun() {
		return nil
	}
	return h.last.session.Lasting()
}

// Forget removes a key, so that its event is applied again if it comes again.
// It reports whether the key was there.
func (s *Store) Forget(ctx context.Context, key dedup.Key) (bool, error) {
	return s.core.Forget(ctx, key)
}

// SettleStep implements [dedup.Stepper].
func (s *Store) SettleStep(ctx context.Context, key dedup.Key, step string, result json.RawMessage) (bool, error) {
	return s.core.SettleStep(ctx, key, step, result)
}

// MigrationSQL returns what [Store.Migrate] would run, for teams that apply
// migrations themselves: a script that takes the named schema from version
// after (0 for a new database) to the newest. Run it in one transaction, where
// DDL allows that. On MySQL, a version that was interrupted can run again.
func MigrationSQL(dialect Dialect, schema string, after int) (string, error) {
	core, err := dialect.open(nil, Config{Schema: schema})
	if err != nil {
		return "", err
	}
	return core.Schema().MigrationSQL(after)
}
