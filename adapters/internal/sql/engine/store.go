package engine

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/oncemill/oncemill/adapters/internal/sql/grouping"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

// defaultIdleTimeout is twice the time that a Worker gives a handler.
const defaultIdleTimeout = 2 * time.Minute

const minStepLease = 100 * time.Millisecond

// Options are the settings that both stores have. A dialect gets them with the
// defaults filled in.
type Options struct {
	// Schema defaults to "oncemill", and not to anything of the connection's: two roles
	// or pools with different search paths would keep two sets of keys without noticing.
	Schema string

	// IdleTimeout is how long a handler's transaction may idle.
	IdleTimeout time.Duration

	// StepLease and Logger are for the leases of functions in steps. Zero is [dedup.LeaseConfig]'s default.
	StepLease time.Duration
	Logger    *slog.Logger

	// AllowDataLoss takes the database's durability as it is.
	AllowDataLoss bool
}

// WithDefaults returns o as a dialect gets it.
func (o Options) WithDefaults() Options {
	o.Schema, o.IdleTimeout = cmp.Or(o.Schema, "oncemill"), cmp.Or(o.IdleTimeout, defaultIdleTimeout)
	return o
}

// Store is safe for concurrent use.
type Store struct {
	keys
	driver  Driver
	dialect Dialect
	schema  Schema
	options Options
	hot     hotSQL

	// copies queues this process's copies of a key, so that only the first of
	// them holds a connection.
	copies wait.Locks[dedup.Key]

	slots func() *wait.Slots // its pool's

	unchained atomic.Bool // see ErrCannotChain

	bookmarks sync.Map // where pruning goes on: a bookmark, by table

	meter *letters.Meter

	// These are set under group commit.
	sharer   Sharer
	groups   *grouping.Scheduler[*member]
	maxGroup int
	patience time.Duration

	checked  atomic.Int32 // a Fitness
	found    atomic.Pointer[Limits]
	checking singleflight.Group
}

// New makes no call to the database.
func New(driver Driver, dialect Dialect, options Options) (*Store, error) {
	options = options.WithDefaults()
	if !schemaName.MatchString(options.Schema) {
		return nil, fmt.Errorf("Schema is %q; it must be 1 to 63 ASCII letters, digits, '_' or '-'", options.Schema)
	}
	if d := options.IdleTimeout; d < time.Second || d > maxWait {
		return nil, fmt.Errorf("IdleTimeout is %v; it must be from 1s to %v", d, maxWait.Truncate(time.Hour))
	}
	if d := options.StepLease; d != 0 && d < minStepLease {
		return nil, fmt.Errorf("StepLease is %v; it must be at least %v", d, minStepLease)
	}
	schema := Schema{name: options.Schema, own: new(dialect.SQL(options)), filled: &sync.Map{}}
	if longest := schema.own.LongestSchema; longest != 0 && len(schema.name) > longest {
		return nil, fmt.Errorf("Schema is %d characters long; on this database the limit is %d", len(schema.name), longest)
	}
	s := &Store{driver: driver, dialect: dialect, schema: schema, options: options, hot: newHotSQL(schema)}
	s.slots = sync.OnceValue(func() *wait.Slots { return slotsFor(driver.Capacity().Pool) })
	s.meter = letters.NewMeter(s.saveReadings)
	s.keys = keys{db: s, table: "processed_events", marks: "{prune_marks}", held: "false", known: "true"}
	return s, nil
}

// IdleLimit implements [letters.Pool].
func (s *Store) IdleLimit() time.Duration {
	if !s.schema.own.LimitsIdling {
		return 0
	}
	return s.options.IdleTimeout
}

// Schema returns the store's tables.
func (s *Store) Schema() Schema { return s.schema }

// Read is [Driver.Read] on a checked schema. It wraps any failure in
// [dedup.ErrUnavailable], saying what it was doing.
func (s *Store) Read(ctx context.Context, doing string, fn func(*Exchange)) error {
	defer wait.Watch(ctx)()
	if err := s.ready(ctx, FitToRead); err != nil {
		return err
	}
	return unavailable(ctx, doing, s.read(ctx, s.exchange(ctx, fn)))
}

// Write is to [Driver.Write] what [Store.Read] is to [Driver.Read]. If fn changes a
// row, all that it wrote and all that it read is durable once Write returns nil.
func (s *Store) Write(ctx context.Context, doing string, fn func(*Exchange)) error {
	defer wait.Watch(ctx)()
	if err := s.ready(ctx, FitToWrite); err != nil {
		return err
	}
	return unavailable(ctx, doing, s.write(ctx, s.exchange(ctx, fn)))
}

// onPrimary repeats try while it meets read-only connections, until those that were
// idle in the pool are gone and a new one has had its chance.
func (s *Store) onPrimary(try func() error) error {
	err := try()
	if !s.fault(err).Is(Replica) {
		return err
	}
	for left := s.driver.Capacity().Idle + 1; left > 0 && s.fault(err).Is(Replica); left-- {
		err = try()
	}
	return err
}

func (s *Store) read(ctx context.Context, fn func(Querier) error) error {
	return s.onPrimary(func() error { return s.driver.Read(ctx, fn) })
}

func (s *Store) write(ctx context.Context, fn func(Querier) error) error {
	return s.onPrimary(func() error {
		return s.driver.Write(ctx, func(q Querier) error {
			if err := s.dialect.PrepareWrite(ctx, q, s.options); err != nil {
				return err
			}
			return fn(q)
		})
	})
}

// QueryRow scans the first row into dest, or returns [sql.ErrNoRows].
func QueryRow(ctx context.Context, q Querier, s Statement, dest ...any) error {
	found := false
	err := q.Query(ctx, s, func(row Row) error {
		if found {
			return nil
		}
		found = true
		return row.Scan(dest...)
	})
	if err == nil && !found {
		return sql.ErrNoRows
	}
	return err
}

// IsKey matches the key in the arguments of KeyArgs.
const IsKey = `consumer = $1 AND scope = $2 AND id = $3`

// KeyArgs returns a key as the arguments $1 to $3, followed by more.
func KeyArgs(key dedup.Key, more ...any) []any {
	return append([]any{key.Consumer, []byte(key.Scope), []byte(key.ID)}, more...)
}

// Handle is embedded in the public stores. It lets oncemill's other packages
// reach the Store behind one, and adds nothing to the public API.
type Handle struct{ store *Store }

// Holder is a public store, or a user's type that embeds one.
type Holder interface{ held() *Store }

func (h Handle) held() *Store { return h.store }

// Handle returns a handle on s.
func (s *Store) Handle() Handle { return Handle{s} }

// Of returns the Store behind a public one.
func Of(holder Holder) *Store { return holder.held() }
