package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/oncemill/oncemill/adapters/internal/expiry"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/letters"
)

const defaultRetention = 48 * time.Hour

var validPrefix = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,63}$`)

// Config configures [New]. The zero value works.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Prefix and a colon start the name of every Redis key. The default is
	// "oncemill".
	Prefix string

	// Lease says how long leases last, and what happens when one lapses.
	Lease dedup.LeaseConfig

	// AllowEviction accepts a server that evicts keys when it is full, or will not
	// say whether it does. An event whose key was evicted is applied again.
	AllowEviction bool

	// AllowNoAppendOnlyFile accepts a server that keeps no append-only file, or
	// will not say whether it does. Unless it is durable in another way, a restart
	// loses keys, and their events are applied again.
	AllowNoAppendOnlyFile bool

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store is a [dedup.Store], a [dedup.Inspector], a [dedup.HoldLister] and a [dedup.Settler].
// It is safe for concurrent use.
type Store struct {
	locator
	marker
	watcher
	client redis.UniversalClient
	prefix string
	leased dedup.Store

	allowEviction, allowNoAppendOnlyFile bool

	retentions expiry.Recorded
	acceptedAt atomic.Pointer[time.Time] // when the servers' settings last passed
}

var _ dedup.RetentionDefaulter = (*Store)(nil)

// New returns a store on client, which stays the caller's to close. It makes no
// call to Redis.
func New(client redis.UniversalClient, config Config) (*Store, error) {
	switch client.(type) {
	case nil:
		return nil, errors.New("redisstore: the client is nil")
	case *redis.Ring:
		return nil, errors.New("redisstore: a Ring sends keys to another server when one is down, where they are unknown: use Redis Cluster")
	}
	s := &Store{
		client:                client,
		prefix:                cmp.Or(config.Prefix, "oncemill"),
		allowEviction:         config.AllowEviction,
		allowNoAppendOnlyFile: config.AllowNoAppendOnlyFile,
	}
	if !validPrefix.MatchString(s.prefix) {
		return nil, fmt.Errorf("redisstore: Prefix is %q; it must be 1 to 63 ASCII letters, digits, '_', '.', ':' or '-'", s.prefix)
	}
	s.locator, s.marker = letters.NewLocator(s.locate), letters.NewMarker(s.markPruned)
	s.watcher = letters.NewWatcher(s.unfinished)
	config.Lease.Logger = cmp.Or(config.Lease.Logger, config.Logger)
	var err error
	if s.leased, err = dedup.Leased(leaser{s}, config.Lease); err != nil {
		return nil, err
	}
	return s, nil
}

// Do implements [dedup.Store], as [dedup.Leased] describes.
func (s *Store) Do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	req.Retention = cmp.Or(req.Retention, defaultRetention)
	return s.leased.Do(ctx, req, fn)
}

// DefaultRetention returns how long keys are kept unless a request says otherwise:
// 48 hours. A message's key is kept longer if its broker keeps messages longer.
func (s *Store) DefaultRetention() time.Duration { return defaultRetention }

// name returns the Redis key of a hash that the scripts describe.
func (s *Store) name(key dedup.Key) string {
	return s.keyPrefix() + identity.Join(key.Consumer, key.Scope, key.ID)
}

func (s *Store) keyPrefix() string { return s.prefix + ":key:" }

// retentionName returns the Redis key of a consumer's shortest retention.
func (s *Store) retentionName(consumer string) string {
	return s.prefix + ":retention:" + identity.Join(consumer)
}

// markName returns the Redis key of the time up to which an import may lack a consumer's keys.
func (s *Store) markName(consumer string) string {
	return s.prefix + ":mark:" + identity.Join(consumer)
}

// unavailable wraps the failure of a call to Redis.
func unavailable(ctx context.Context, doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("redisstore: %s: %w", doing, ctx.Err())
	default:
		return fmt.Errorf("%w: %s: %w", dedup.ErrUnavailable, doing, err)
	}
}
