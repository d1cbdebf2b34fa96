package pgxstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/internal/sql/dialect/postgres"
	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// Config configures [New]. The zero value works.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Schema holds oncemill's tables. The default is "oncemill"; the
	// connection's search_path plays no part.
	Schema string

	// Isolation is the level of handlers' transactions. The default is READ
	// COMMITTED, whatever the server's own default. After a serialization
	// failure or a deadlock the handler runs again, up to 10 times in all.
	Isolation pgx.TxIsoLevel

	// MaxGroup, if above 1, turns on group commit: up to this many messages that
	// are waiting for a connection share one transaction, their handlers running
	// one after another. 64 suits most; the limit is 1,024. A lone message waits
	// for nothing.
	//
	// A group has one consumer and one scope. When a member fails or is slow, the
	// others run again. Set [dedup.Config.Entity] where handlers update the same rows.
	//
	// A consumer whose SQL uses what the whole transaction has one of, such as now(),
	// SET LOCAL, NOTIFY or a temporary table, runs alone from then on. Such a use in a
	// trigger, a function or a column's default may go unseen, and is then shared.
	MaxGroup int

	// IdleTimeout is how long a handler may go without a statement before
	// PostgreSQL ends its transaction, and so how long a frozen process can block
	// its keys. It blocks them longer if its transactions queue for one row, and
	// idle in turn, or if it froze halfway through a large statement or result.
	// The default is 2 minutes; a stricter server's setting stands.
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
	switch c.Isolation {
	case pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable:
	default:
		return fmt.Errorf("pgxstore: Isolation is %q; it must be pgx.ReadCommitted, pgx.RepeatableRead or pgx.Serializable", c.Isolation)
	}
	if c.MaxGroup < 0 || c.MaxGroup > maxGroup {
		return fmt.Errorf("pgxstore: MaxGroup is %d; it must be from 0 to %d", c.MaxGroup, maxGroup)
	}
	return nil
}

// Store is a [dedup.Store], a [dedup.Stepper], a [dedup.Pruner] and a [dedup.Inspector], and
// holds dead letters. It is safe for concurrent use.
type Store struct{ tables }

// New returns a store on pool, which stays the caller's to close. It makes no
// call to the database.
func New(pool *pgxpool.Pool, config Config) (*Store, error) {
	if pool == nil {
		return nil, errors.New("pgxstore: the pool is nil")
	}
	config.Isolation = cmp.Or(config.Isolation, pgx.ReadCommitted)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if err := config.validate(); err != nil {
		return nil, err
	}
	options := engine.Options{Schema: config.Schema, IdleTimeout: config.IdleTimeout, AllowDataLoss: config.AllowDataLoss,
		StepLease: config.StepLease, Logger: config.Logger}
	d := driver{pool, &config, sync.OnceValue(func() bool { return hasHooks(pool) })}
	core, err := engine.New(d, postgres.Dialect{}, options)
	if err != nil {
		return nil, fmt.Errorf("pgxstore: %w", err)
	}
	if config.MaxGroup > 1 {
		core.Share(d, config.MaxGroup)
	}
	return &Store{newTables(core, letters.Transactions, core)}, nil
}

// Do implements [dedup.Store]. The context that fn receives carries the
// transaction, for [Tx] and [Queue].
func (s *Store) Do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	record, err := s.core.Do(ctx, req, fn)
	s.core.Meter().Count(req.Key, record, err)
	return record, err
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
// after (0 for a new database) to the newest. Run it in one transaction.
func MigrationSQL(schema string, after int) (string, error) {
	core, err := engine.New(driver{}, postgres.Dialect{}, engine.Options{Schema: schema})
	if err != nil {
		return "", fmt.Errorf("pgxstore: %w", err)
	}
	return core.Schema().MigrationSQL(after)
}
