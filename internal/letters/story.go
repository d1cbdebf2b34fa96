package letters

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/stored"
)

// ScopeLimit is how many of a consumer's scopes are searched for an ID. No index leads from
// an ID to its keys, since every message would pay for one.
const ScopeLimit = 200

// Tracer finds what a database has of an event. No method takes longer for the number of keys or letters.
type Tracer interface {
	// WithKeys returns the consumers that have a key of any kind, steps or a prune mark, by name.
	WithKeys(ctx context.Context) ([]string, error)
	// NextScope returns the first scope that follows after in which a consumer has a key of any kind or steps, or "".
	NextScope(ctx context.Context, consumer, after string) (string, error)
	// WithID returns the newest page of the letters, open or closed, whose keys have an ID. They
	// are those of a consumer, or of all for "", and come as [Reader] gives them, but newest first.
	WithID(ctx context.Context, consumer, id string) ([]Letter, error)
	// Unfinished returns the leases of those of up to a page of keys that are not done.
	Unfinished(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]Lease, error)
}

// Lease is one whose function has not finished.
type Lease struct {
	BeganAt time.Time
	Lapsed  bool
	// Torn is true if it stands for a transaction that a statement committed halfway. It has Lapsed.
	Torn bool
}

// Watcher is embedded in the stores that have no [Backend], as [Locator] is.
type Watcher struct {
	unfinished func(context.Context, dedup.Key) (Lease, error)
}

// NewWatcher takes a function that returns the zero Lease for a key that is done or absent.
func NewWatcher(unfinished func(context.Context, dedup.Key) (Lease, error)) Watcher {
	return Watcher{unfinished}
}

func (w Watcher) watched() Watcher { return w }

// Story is all that can be found of one ID with one consumer.
type Story struct {
	Consumer Consumer
	// Traces has the scopes in which anything was found, in order.
	Traces []Trace
	// AllScopes says that no scope was left out of the search.
	AllScopes     bool
	PrunedThrough time.Time
	// NoLookup is why its keys are out of reach, or nil. The database at home was searched even so.
	NoLookup error
}

// Trace is what is stored under one key. Each part is zero if there is none.
type Trace struct {
	Key dedup.Key
	// Done shows that the event was processed.
	Done dedup.Record
	// Leased is a lease that is held, or that is done and may be only a part of the handler's work.
	Leased  dedup.Record
	Lease   Lease
	Run     stored.Run
	Letters []Letter
}

// search is the making of a Story.
type search struct {
	Story
	asked  dedup.Key
	scopes []string
}

// Story searches for an ID in the scope of key, in those of the consumer's letters among found,
// and in any others that its store can list. It fails only if the database at home does.
func (r *Router) Story(ctx context.Context, c Consumer, key dedup.Key, found []Letter) (Story, error) {
	s := search{Story: Story{Consumer: c, AllScopes: true}, asked: key, scopes: []string{"", key.Scope}}
	for _, l := range found {
		if l.Key.Consumer == c.Name {
			trace := s.trace(l.Key)
			trace.Letters, s.scopes = append(trace.Letters, l), append(s.scopes, l.Key.Scope)
		}
	}

	route, err := r.RouteTo(ctx, c)
	if errors.Is(err, ErrNoLookup) {
		s.NoLookup = err
	} else if err != nil {
		return Story{}, err
	}
	// A consumer may have moved its keys, or share its name with the bare middleware.
	if err := s.inDatabase(ctx, r.Home, route.Place.Here && route.leasesAreOwn(), route.recorded); err != nil {
		return Story{}, err
	}
	if s.NoLookup == nil && !route.Place.Here {
		bounded, cancel := route.bound(ctx)
		defer cancel()
		if err := s.elsewhere(bounded, route); err != nil {
			if s.NoLookup = r.failed(ctx, route, c.Name, err); !errors.Is(s.NoLookup, ErrNoLookup) {
				s.NoLookup = r.noLookup(c.Name, route.via, err)
			}
		}
	}
	slices.SortFunc(s.Traces, func(a, b Trace) int { return cmp.Compare(a.Key.Scope, b.Key.Scope) })
	return s.Story, ctx.Err()
}

func (r Route) leasesAreOwn() bool { return r.Place.Kind != Transactions }

func (s *search) trace(key dedup.Key) *Trace {
	i := slices.IndexFunc(s.Traces, func(t Trace) bool { return t.Key == key })
	if i < 0 {
		i, s.Traces = len(s.Traces), append(s.Traces, Trace{Key: key})
	}
	return &s.Traces[i]
}

func (s *search) keys() (keys []dedup.Key) {
	for _, scope := range slices.Compact(slices.Sorted(slices.Values(s.scopes))) {
		keys = append(keys, dedup.Key{Consumer: s.asked.Consumer, Scope: scope, ID: s.asked.ID})
	}
	return keys
}

// read adds a store's records. counts says whether one that is done shows the event to be processed.
func (s *search) read(ctx context.Context, store dedup.Inspector, counts func(dedup.Record) bool) error {
	records, err := store.Lookup(ctx, s.keys()...)
	if err != nil {
		return err
	}
	for key, record := range records {
		if trace := s.trace(key); !record.Held && counts(record) && trace.Done.ProcessedAt.IsZero() {
			trace.Done = record
		} else {
			trace.Leased = record
		}
	}
	// After the keys, so that the mark covers any that were pruned before they could be read.
	mark, err := store.PrunedThrough(ctx, s.asked.Consumer)
	if mark.After(s.PrunedThrough) {
		s.PrunedThrough = mark
	}
	return err
}

func always(dedup.Record) bool { return true }

func (s *search) listScopes(ctx context.Context, db Tracer) (err error) {
	var scope string
	for range ScopeLimit + 1 {
		if scope, err = db.NextScope(ctx, s.asked.Consumer, scope); scope == "" || err != nil {
			return err
		}
		s.scopes = append(s.scopes, scope)
	}
	s.AllScopes = false
	return nil
}

// inDatabase reads unfinished work before finished, so that what ends in between is not missed.
func (s *search) inDatabase(ctx context.Context, db Backend, leasesAreOwn, recorded bool) error {
	if err := s.listScopes(ctx, db.Letters); err != nil {
		return err
	}
	for keys := range slices.Chunk(s.keys(), PageSize/2) {
		leases, err := db.Letters.Unfinished(ctx, keys...)
		if err != nil {
			return err
		}
		for key, lease := range leases {
			s.trace(key).Lease = lease
		}
		runs, err := db.Steps.Runs(ctx, keys...)
		if err != nil {
			return err
		}
		for key, run := range runs {
			s.trace(key).Run = run
		}
	}
	if err := s.read(ctx, db.Transactions, always); err != nil || db.Leases == nil {
		return err
	}
	return s.read(ctx, db.Leases, func(done dedup.Record) bool { return leasesAreOwn && (recorded || isMessage(done)) })
}

func (s *search) elsewhere(ctx context.Context, route Route) error {
	if route.db != nil {
		return s.inDatabase(ctx, *route.db, route.leasesAreOwn(), route.recorded)
	}
	s.AllScopes = false
	if store, ok := route.Keys.(interface{ watched() Watcher }); ok {
		for _, key := range s.keys() {
			lease, err := store.watched().unfinished(ctx, key)
			if err != nil {
				return err
			}
			if !lease.BeganAt.IsZero() {
				s.trace(key).Lease = lease
			}
		}
	}
	return s.read(ctx, route.Keys, func(done dedup.Record) bool { return route.recorded || route.Place.Kind == Custom || isMessage(done) })
}
