package letters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/wait"
)

const (
	// reachTimeout bounds the first call to a place, and lookupTimeout each later one.
	reachTimeout, lookupTimeout = 5 * time.Second, 30 * time.Second
	// reachLife is how long a place counts as reached, or as out of reach.
	reachLife = time.Minute
)

// ErrUnrecorded is in the error for a consumer of whose keys nothing is known.
var ErrUnrecorded = errors.New("no Worker has recorded where they are, and this database has none of them")

// A Way opens a store that may be at a place, or returns nil if it has none to offer.
// The zero Place is that of a consumer without a record.
type Way func(ctx context.Context, want Place) (dedup.Inspector, error)

// Router is a [dedup.Inspector] that looks for each consumer's keys where the record says,
// and fails with [ErrNoLookup] if it cannot. It is safe for concurrent use.
type Router struct {
	Home Backend
	// Ways are tried in order. A store is taken only if it has the recorded stamp.
	Ways []Way
	// EitherKind says that a database which they open for a consumer without a record may
	// have its keys as transactions or as leases.
	EitherKind bool
	// OnNoLookup, if set, gets the first such error of each consumer.
	OnNoLookup func(error)

	reaching wait.Locks[Place]
	reached  sync.Map // of reach, by Place
	told     sync.Map // of consumers' names
}

// Routed returns the router for a public Config whose Keys are given, which may be nil.
func Routed(home Holder, given dedup.Inspector) *Router {
	if router, ok := given.(*Router); ok {
		return router
	}
	return &Router{Home: Of(home), Ways: []Way{func(context.Context, Place) (dedup.Inspector, error) { return given, nil }}}
}

// Route leads to one consumer's keys.
type Route struct {
	Place Place
	Keys  dedup.Inspector
	// Leases has its held keys, which beside transactions are steps inside a handler. It
	// may be nil.
	Leases dedup.Inspector
	// Steps is nil unless Keys are those of transactions.
	Steps Steps

	db       *Backend // nil unless Keys are in one
	recorded bool
	unsure   bool  // nothing has said which kind of key in a database is the consumer's
	via      Place // its entry in Router.reached, unless it is at home
}

func routeInto(db Backend, place Place) Route {
	if place.Kind == Leases {
		return Route{Place: place, Keys: db.Leases, Leases: db.Leases, db: &db}
	}
	return Route{Place: place, Keys: db.Transactions, Leases: db.Leases, Steps: db.Steps, db: &db}
}

// bound limits the calls on r. Only the database at home is one that a page cannot do without.
func (r Route) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.Place.Here {
		return context.WithTimeout(ctx, lookupTimeout)
	}
	return wait.Aside(ctx, lookupTimeout)
}

// Consumer returns one from the record, or one with only a name.
func (r *Router) Consumer(ctx context.Context, name string) (Consumer, error) {
	roll, err := r.Home.Registry.Roll(ctx)
	c, _ := named(roll.Consumers, name)
	c.Name = name
	return c, err
}

// RouteTo finds a consumer's keys.
func (r *Router) RouteTo(ctx context.Context, c Consumer) (Route, error) {
	consumer, recorded := c.Name, c.Keys != Place{}
	if c.Keys.Here {
		route := routeInto(r.Home, c.Keys)
		route.recorded = true
		return route, nil
	}

	found, err := r.reach(ctx, c.Keys)
	if err != nil {
		return Route{}, err
	}
	route := Route{Place: found.place, Keys: found.store, Leases: found.store}
	switch db, isDatabase := found.store.(Holder); {
	case found.err != nil:
		return Route{}, r.noLookup(consumer, c.Keys, found.err)
	case found.store == nil:
		route, has, err := guess(ctx, r.Home, Place{Here: true}, consumer)
		if err == nil && !has {
			err = r.noLookup(consumer, Place{}, ErrUnrecorded)
		}
		return route, err
	case !isDatabase || !found.place.Kind.InDatabase():
	case !recorded && r.EitherKind:
		bounded, cancel := wait.Aside(ctx, lookupTimeout)
		defer cancel()
		route, _, err = guess(bounded, Of(db), found.place, consumer)
	default:
		route = routeInto(Of(db), found.place)
	}
	route.recorded, route.via = recorded, c.Keys
	return route, r.failed(ctx, route, consumer, err)
}

// guess goes by the kind of keys or prune mark that a database has of a consumer.
func guess(ctx context.Context, db Backend, place Place, consumer string) (_ Route, has bool, err error) {
	transactional, leased, err := db.Reports.HasKeys(ctx, consumer)
	pruned := func(keys dedup.Inspector) bool {
		var mark time.Time
		if err == nil && keys != nil {
			mark, err = keys.PrunedThrough(ctx, consumer)
		}
		return !mark.IsZero()
	}
	transactional, leased = transactional || pruned(db.Transactions), leased || pruned(db.Leases)
	if place.Kind = Transactions; leased && !transactional {
		place.Kind = Leases
	}
	route := routeInto(db, place)
	route.unsure = leased && transactional
	return route, leased || transactional, err
}

// reach is how an attempt on a place ended. For the zero Place it may have neither a store
// nor an error.
type reach struct {
	store dedup.Inspector
	place Place
	err   error
	at    time.Time
}

// reach fails only if ctx ends.
func (r *Router) reach(ctx context.Context, want Place) (reach, error) {
	if err := r.reaching.Lock(ctx, want); err != nil {
		return reach{}, err
	}
	defer r.reaching.Unlock(want)
	known, _ := r.reached.Load(want)
	if last, ok := known.(reach); ok && time.Since(last.at) < reachLife {
		return last, nil
	}

	var found reach
	for _, way := range r.Ways {
		next := try(ctx, way, want)
		if next.store != nil {
			found = next
			break
		}
		found.err = cmp.Or(found.err, next.err)
	}
	if found.store == nil && want != (Place{}) {
		found.err = cmp.Or(found.err, errors.New("it cannot be opened from here"))
	}
	if found.at = time.Now(); ctx.Err() == nil {
		r.reached.Store(want, found)
	}
	return found, ctx.Err()
}

func try(ctx context.Context, way Way, want Place) reach {
	bounded, cancel := wait.Aside(ctx, reachTimeout)
	defer cancel()
	store, err := way(bounded, want)
	if store == nil || err != nil {
		return reach{err: err}
	}
	switch place, err := Locate(bounded, store, false); {
	case err != nil:
		return reach{err: err}
	case want == Place{}:
		return reach{store: store, place: place}
	case place.Stamp == want.Stamp && (place.Kind == want.Kind || place.Kind.InDatabase() && want.Kind.InDatabase()):
		return reach{store: store, place: want}
	default:
		return reach{err: fmt.Errorf("what answers (%v) is not the store that its Worker used", place)}
	}
}

// NoLookupError is [ErrNoLookup] with the reason.
type NoLookupError struct {
	Consumer string
	Place    Place // the recorded one, or zero
	Cause    error
}

func (e NoLookupError) Unwrap() []error { return []error{ErrNoLookup, e.Cause} }

func (e NoLookupError) Error() string {
	if e.Place == (Place{}) {
		return fmt.Sprintf("the keys of consumer %q cannot be looked up: %v", e.Consumer, e.Cause)
	}
	return fmt.Sprintf("the keys of consumer %q are in %v, and cannot be looked up: %v", e.Consumer, e.Place, e.Cause)
}

func (r *Router) noLookup(consumer string, place Place, cause error) error {
	err := NoLookupError{consumer, place, cause}
	if _, told := r.told.LoadOrStore(consumer, true); !told && r.OnNoLookup != nil {
		r.OnNoLookup(err)
	}
	return err
}

// failed takes a place that has stopped answering for one that is out of reach.
func (r *Router) failed(ctx context.Context, route Route, consumer string, err error) error {
	if route.Place.Here || ctx.Err() != nil || !errors.Is(err, dedup.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	r.reached.Store(route.via, reach{err: err, at: time.Now()})
	return r.noLookup(consumer, route.via, err)
}

// ask calls question on the route to a consumer's keys.
func (r *Router) ask(ctx context.Context, consumer string, question func(context.Context, Route) error) error {
	c, err := r.Consumer(ctx, consumer)
	if err != nil {
		return err
	}
	route, err := r.RouteTo(ctx, c)
	if err != nil {
		return err
	}
	bounded, cancel := route.bound(ctx)
	defer cancel()
	if err = question(bounded, route); errors.Is(err, ErrEitherKind) {
		return r.noLookup(consumer, Place{}, err)
	}
	return r.failed(ctx, route, consumer, err)
}

// Lookup implements [dedup.Inspector], for the keys of messages.
func (r *Router) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	wanted, all := map[string][]dedup.Key{}, map[dedup.Key]dedup.Record{}
	for _, key := range keys {
		wanted[key.Consumer] = append(wanted[key.Consumer], key)
	}
	for consumer, keys := range wanted {
		err := r.ask(ctx, consumer, func(ctx context.Context, route Route) error {
			found, err := route.lookup(ctx, keys, isMessage)
			maps.Copy(all, found)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Runs implements [RunReader], for the keys of one consumer.
func (r *Router) Runs(ctx context.Context, keys ...dedup.Key) (runs map[dedup.Key]stored.Run, err error) {
	err = r.ask(ctx, keys[0].Consumer, func(ctx context.Context, route Route) (err error) {
		if route.Steps != nil {
			runs, err = route.Steps.Runs(ctx, keys...)
		}
		return err
	})
	return runs, err
}

// PrunedThrough implements [dedup.Inspector].
func (r *Router) PrunedThrough(ctx context.Context, consumer string) (mark time.Time, err error) {
	err = r.ask(ctx, consumer, func(ctx context.Context, route Route) (err error) {
		mark, err = route.PrunedThrough(ctx, consumer)
		return err
	})
	return mark, err
}

// ErrEitherKind is the doubt about a consumer without a record that has both kinds of key.
var ErrEitherKind = errors.New("a key is done under a lease and in no transaction, so it is a processed event or one step of a transaction that rolled back")

// isMessage is false of a lease that can only be a step inside a handler, and so does not
// show that the handler finished.
func isMessage(done dedup.Record) bool { return len(done.Fingerprint) > 0 }

// Lookup implements [dedup.Inspector], for the keys of messages and functions alike.
func (r Route) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	return r.lookup(ctx, keys, always)
}

// lookup counts a held step as a held key, since it keeps its handler from running. Unless
// the record says that leases are the consumer's own keys, one that is done must pass counts.
func (r Route) lookup(ctx context.Context, keys []dedup.Key, counts func(done dedup.Record) bool) (map[dedup.Key]dedup.Record, error) {
	found, err := r.Keys.Lookup(ctx, keys...)
	switch {
	case err != nil || r.Leases == nil || r.Place.Kind == Custom:
		return found, err
	case r.Place.Kind != Transactions:
		maps.DeleteFunc(found, func(_ dedup.Key, lease dedup.Record) bool { return !r.recorded && !lease.Held && !counts(lease) })
		return found, nil
	}

	leases, err := r.Leases.Lookup(ctx, keys...)
	for key, lease := range leases {
		switch _, committed := found[key]; {
		case committed:
		case lease.Held:
			found[key] = lease
		case r.unsure && counts(lease):
			return nil, ErrEitherKind
		}
	}
	return found, err
}

// PrunedThrough implements [dedup.Inspector].
func (r Route) PrunedThrough(ctx context.Context, consumer string) (time.Time, error) {
	mark, err := r.Keys.PrunedThrough(ctx, consumer)
	if err != nil || !r.unsure {
		return mark, err
	}
	leased, err := r.Leases.PrunedThrough(ctx, consumer)
	if leased.After(mark) {
		mark = leased
	}
	return mark, err
}
