package engine

import (
	"cmp"
	"log/slog"
	"sync"
)

// State is something that a whole transaction has one of. Handlers that shared a transaction
// would share that too, and get other results than they would alone.
type State string

// The kinds of state, in words for a log.
const (
	TemporaryTable State = "a temporary table"
	Setting        State = "a setting"
	Notification   State = "LISTEN or NOTIFY"
	StartTime      State = "the transaction's time, such as now()"
	Identity       State = "the transaction's ID, snapshot or statistics"
	AdvisoryLock   State = "an advisory lock"
	ConstraintMode State = "SET CONSTRAINTS"
	Cursor         State = "a cursor"
	Unreadable     State = "DO or EXECUTE, which may hide any state"

	// Savepoint is a rollback to one by its name, which may be a neighbour's. It is the
	// answer to a failure and so rare, and only its own message runs alone.
	Savepoint State = "a savepoint"
)

// StateFinder is a [Dialect] with group commit. Each method returns "" if it has nothing to say.
type StateFinder interface {
	// StateIn returns what a handler's SQL uses. In doubt, it uses it.
	StateIn(sql string) State

	// StateProbe returns a statement that fails if the server knows its transaction to have used state.
	StateProbe() string

	// StateProbed returns what that was, if err is such a failure.
	StateProbed(err error) State
}

// Namer is a [Shared] whose handlers can give the name of a prepared statement in place of its SQL.
type Namer interface {
	// Prepared returns the SQL of a name, or "". It may be called only between two turns.
	Prepared(name string) string
}

// watch reads the statements of one group's handlers, each text once.
type watch struct {
	store    *Store
	finder   StateFinder
	consumer string

	mu    sync.Mutex // a handler may have goroutines, and they may outlive it
	seen  map[string]bool
	fresh []string // those that are yet to be tried as names
}

func (s *Store) newWatch(consumer string) *watch {
	return &watch{store: s, finder: s.dialect.(StateFinder), consumer: consumer, seen: map[string]bool{}}
}

// Allows implements [inside.Company].
func (w *watch) Allows(sql string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen[sql] {
		return true
	}
	if state := w.finder.StateIn(sql); state != "" && !w.store.schema.wrote(sql) {
		w.found(state)
		return false
	}
	w.seen[sql], w.fresh = true, append(w.fresh, sql)
	return true
}

// allowsNames is Allows for the prepared statements that were named in the turn that has just passed.
func (w *watch) allowsNames(tx Shared) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	names := w.fresh
	w.fresh = nil
	if namer, ok := tx.(Namer); ok {
		for _, name := range names {
			if sql := namer.Prepared(name); sql != name && w.found(w.finder.StateIn(sql)) {
				return false
			}
		}
	}
	return true
}

// found reports whether there is state, and ends the consumer's groups over it.
func (w *watch) found(state State) bool {
	if state != "" && state != Savepoint && w.store.groups.Separate(w.consumer) {
		cmp.Or(w.store.options.Logger, slog.Default()).Warn(
			"oncemill: the consumer's messages run alone from now on, since its handler uses what a group would share",
			"consumer", w.consumer, "uses", string(state))
	}
	return state != ""
}

// wrote reports whether sql is the store's own, such as what closes a letter in its handler's transaction.
func (s Schema) wrote(sql string) bool {
	for _, own := range s.filled.Range {
		if own == sql {
			return true
		}
	}
	return false
}
