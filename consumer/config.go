package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// LetterStore is a store that can hold dead letters: that of package pgxstore,
// sqlstore or deduptest, or a type that embeds one.
type LetterStore interface {
	letters.Holder
}

// Config configures a [Worker]. The zero value works.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Concurrency is how many handlers run at once, over all of the Worker's.
	// The default leaves one of the store's connections free for parking and
	// health checks. It is 1 on SQLite, and 16 where the store has no pool or
	// the pool has no limit. Under group commit it is enough to fill the groups,
	// and the store itself leaves the connection free. Otherwise, while all handlers
	// are quick, as many messages again wait in the store, which chains them.
	//
	// Unless it is set, handlers with Steps have 128 slots of their own, since they hold
	// no connection while they call.
	//
	// Handlers with work get equal time in these slots. Slow ones leave one slot
	// to a quick handler that has had a message in the last minute.
	Concurrency int

	// MaxInFlight and MaxInFlightBytes bound the messages that the Worker holds,
	// running or waiting, apart from the next one of each handler. The defaults
	// are 1,024 and 64 MiB. A quarter of each is divided between the handlers, so
	// that none can take it all. A message that is too large for the rest is the
	// only one that its handler holds.
	// What a subscriber reads ahead is bounded by its own settings.
	MaxInFlight      int
	MaxInFlightBytes int

	// DrainTimeout is how long running handlers get to finish once the Worker is
	// stopping. The default, 25 seconds, fits in Kubernetes's grace period.
	DrainTimeout time.Duration

	// Letters holds dead letters and counts failed attempts. The default is the
	// store of keys, if that is a [LetterStore]. With any other, set this or NoParking.
	Letters LetterStore

	// NoParking makes a Worker go without a letter store. It nacks every failure, and
	// leaves giving up to the broker.
	NoParking bool

	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// MeterProvider and TracerProvider default to OpenTelemetry's global ones.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider

	stepSlots int // 0 if handlers with Steps share the others'
	lookahead int // messages past Concurrency that may wait in the store
}

func (c Config) withDefaults(store dedup.Store) Config {
	if c.Concurrency == 0 {
		c.stepSlots = 128
	}
	if pool := backendOf(store).Pool; pool != nil && c.Concurrency == 0 {
		if c.Concurrency = pool.Concurrency(); !isLeased(store) { // whose calls have no line to wait in
			c.lookahead = pool.Lookahead()
		}
	}
	c.Concurrency = cmp.Or(c.Concurrency, 16)
	c.MaxInFlight = cmp.Or(c.MaxInFlight, max(1024, c.Concurrency))
	c.MaxInFlightBytes = cmp.Or(c.MaxInFlightBytes, 64<<20)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 25*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Letters == nil && !c.NoParking {
		c.Letters, _ = store.(LetterStore)
	}
	return c
}

func (c Config) validate() error {
	if !c.NoParking && c.Letters == nil {
		return errors.New("the store cannot hold dead letters, so a failing message would be retried until the broker dropped it: " +
			"set Letters, or NoParking if the broker has a dead-letter queue; a wrapper must embed the concrete store")
	}
	if c.NoParking && c.Letters != nil {
		return errors.New("Letters and NoParking are both set") //nolint:staticcheck // it starts with a field's name
	}
	return cmp.Or(
		notNegative("Concurrency", c.Concurrency),
		notNegative("MaxInFlight", c.MaxInFlight),
		notNegative("MaxInFlightBytes", c.MaxInFlightBytes),
		notNegative("DrainTimeout", c.DrainTimeout),
	)
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("%s is %v; it must not be negative", field, value)
	}
	return nil
}

// isLeased reports a store whose handlers hold no connection.
func isLeased(store dedup.Store) bool {
	_, leased := store.(dedup.Settler)
	return leased
}

// backendOf returns the zero Backend for a store without letters.
func backendOf(store dedup.Store) letters.Backend {
	if holder, ok := store.(letters.Holder); ok {
		return letters.Of(holder)
	}
	return letters.Backend{}
}
