package deduptest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

// These are the SQL stores'.
const (
	defaultRetention = 15 * 24 * time.Hour
	defaultWait      = 10 * time.Second
	maxResultSize    = 16 << 20
)

var (
	errNoTransaction = errors.New("deduptest: the context is not inside a transaction of this store")
	errNested        = errors.New("deduptest: the store was called from inside its own transaction, which the SQL stores refuse: " +
		"is the middleware added twice?")
)

// MemoryStore is a [dedup.Store] for unit tests. Like the SQL stores it has transactions and steps,
// keeps dead letters and can be pruned, so a Worker, package deadletter and the console all
// work on it. It goes by [time.Now], and suits [testing/synctest].
//
// It is safe for concurrent use. Share one between Workers to have replicas.
type MemoryStore struct {
	handle
	locator
	db *memory
}

// handle keeps the embedded field out of the public API.
type handle = letters.Handle

// NewMemoryStore returns an empty store, which needs no closing.
func NewMemoryStore() *MemoryStore {
	db := &memory{
		keys:     map[dedup.Key]keptKey{},
		runs:     map[dedup.Key]*keptRun{},
		pruned:   map[string]time.Time{},
		failures: map[dedup.Key]*keptFailures{},
		byID:     map[int64]*keptLetter{},
		byDigest: map[string]*keptLetter{},

		consumers: map[string]letters.Consumer{},
	}
	s := &MemoryStore{locator: newLocator(), db: db}
	s.handle = letters.Hold(letters.Backend{Letters: db, Pool: db, Reports: db, Registry: db, Transactions: s, Steps: db, Batches: batches{s}})
	return s
}

// memory is the database behind a [MemoryStore].
type memory struct {
	// claims has the keys whose functions are running, and the zero key during a commit.
	claims wait.Locks[dedup.Key]

	// mu guards the rest. It is never held across a wait or a user's function, since
	// synctest does not move time while a goroutine waits for a mutex.
	mu       sync.Mutex
	keys     map[dedup.Key]keptKey
	runs     map[dedup.Key]*keptRun
	pruned   map[string]time.Time // by consumer
	failures map[dedup.Key]*keptFailures
	letters  []*keptLetter // by position
	byID     map[int64]*keptLetter
	byDigest map[string]*keptLetter // the open ones
	lastID   int64
	beats    []heartbeat // the latest first

	operations []letters.Operation // the newest first

	consumers map[string]letters.Consumer

	counts counts // has a lock of its own
}

func (m *memory) ready(ctx context.Context) error {
	if m.running(ctx) != nil {
		return errNested
	}
	return ctx.Err()
}

// step runs fn as one atomic step.
func (m *memory) step(ctx context.Context, fn func()) error {
	if err := m.ready(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fn()
	return nil
}

func now() time.Time { return time.Now().UTC() }

func expired(at time.Time) bool { return !at.After(now()) }

type keptKey struct {
	value, fingerprint     []byte
	processedAt, expiresAt time.Time
}

func (k keptKey) record(duplicate bool) dedup.Record {
	return dedup.Record{Duplicate: duplicate, Value: bytes.Clone(k.value), Fingerprint: bytes.Clone(k.fingerprint), ProcessedAt: k.processedAt}
}

// Do implements [dedup.Store]. It calls fn once at most.
func (s *MemoryStore) Do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	record, err := s.do(ctx, req, fn)
	s.db.counts.Meter().Count(req.Key, record, err)
	return record, err
}

func (s *MemoryStore) do(ctx context.Context, req dedup.Request, fn func(context.Context) (dedup.Result, error)) (dedup.Record, error) {
	if err := cmp.Or(req.Key.Validate(), s.db.ready(ctx)); err != nil {
		return dedup.Record{}, err
	}
	if req.Retention < 0 || req.Wait < 0 {
		return dedup.Record{}, fmt.Errorf("deduptest: Retention is %v and Wait is %v; neither may be negative", req.Retention, req.Wait)
	}
	waiting, cancel := context.WithTimeoutCause(ctx, cmp.Or(req.Wait, defaultWait), dedup.ErrInProgress)
	defer cancel()
	if err := s.db.claims.Lock(waiting, req.Key); err != nil {
		return dedup.Record{}, cmp.Or(ctx.Err(), err)
	}
	defer s.db.claims.Unlock(req.Key)

	found, err := s.Lookup(ctx, req.Key)
	if err != nil || len(found) > 0 {
		return found[req.Key], err
	}

	kept := keptKey{fingerprint: bytes.Clone(req.Fingerprint), processedAt: now()}
	kept.expiresAt = kept.processedAt.Add(cmp.Or(req.Retention, defaultRetention))
	tx := &transaction{db: s.db}
	if req.Steps != nil {
		steps, release := s.db.takeRun(req)
		defer release()
		tx.frame.AllowSteps(steps)
	}
	var result dedup.Result
	err = tx.frame.Run(ctx, inside.Transaction, tx, func(ctx context.Context) (err error) {
		result, err = fn(ctx)
		return err
	})
	if err = cmp.Or(err, tx.frame.Refusal()); err == nil {
		err = tx.frame.Seal()
	}
	if err != nil {
		return dedup.Record{}, err
	}
	if size := len(result.Value); size > maxResultSize {
		return dedup.Record{}, dedup.Permanent(fmt.Errorf("deduptest: the result to keep is %d bytes; the limit is %d", size, maxResultSize))
	}

	if result.DiscardWrites {
		tx = &transaction{db: s.db}
	}
	kept.value = bytes.Clone(result.Value)
	tx.commit(req.Key, kept)
	return kept.record(false), nil
}

// OnCommit is a write in the transaction that ctx carries, which ends any steps: effect runs if that commits,
// before any copy learns of it, and otherwise never. Call it from the fake that stands
// in for a handler's database.
//
// A store's effects run one at a time, and a transaction's in the order given. OnCommit
// fails outside a transaction, and wherever a SQL store would refuse a write.
func (s *MemoryStore) OnCommit(ctx context.Context, effect func()) error {
	tx := s.db.running(ctx)
	if tx == nil {
		return errNoTransaction
	}
	return tx.write(ctx, &tx.effects, effect)
}

type transaction struct {
	frame inside.Frame
	db    *memory

	// These are guarded by db.mu, which is held while changes run.
	effects, changes []func()
	committed        bool
}

// running returns the open transaction that ctx is inside, or nil.
func (m *memory) running(ctx context.Context) *transaction {
	for tx := range inside.Open[*transaction](ctx) {
		if tx.db == m {
			return tx
		}
	}
	return nil
}

func (tx *transaction) write(ctx context.Context, to *[]func(), fn func()) error {
	if err := cmp.Or(tx.frame.Seal(), tx.frame.Admit(ctx, "")); err != nil {
		return err
	}
	tx.db.mu.Lock()
	defer tx.db.mu.Unlock()
	if tx.committed {
		return errNoTransaction
	}
	*to = append(*to, fn)
	return nil
}

func (tx *transaction) commit(key dedup.Key, kept keptKey) {
	m := tx.db
	_ = m.claims.Lock(context.Background(), dedup.Key{}) // only a context can make it fail
	defer m.claims.Unlock(dedup.Key{})

	m.mu.Lock()
	tx.committed = true
	m.mu.Unlock()
	for _, effect := range tx.effects {
		effect()
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, change := range tx.changes {
		change()
	}
	m.keys[key] = kept
}

// Lookup implements [dedup.Inspector].
func (s *MemoryStore) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	for _, key := range keys {
		if err := key.Validate(); err != nil {
			return nil, err
		}
	}
	found := map[dedup.Key]dedup.Record{}
	err := s.db.step(ctx, func() {
		for _, key := range keys {
			if kept, ok := s.db.keys[key]; ok {
				found[key] = kept.record(true)
			}
		}
	})
	return found, err
}

// PrunedThrough implements [dedup.Inspector].
func (s *MemoryStore) PrunedThrough(ctx context.Context, consumer string) (mark time.Time, err error) {
	err = s.db.step(ctx, func() { mark = s.db.pruned[consumer] })
	return mark, err
}

// Prune implements [dedup.Pruner]. It spares a key that an open letter has.
func (s *MemoryStore) Prune(ctx context.Context) (removed int, err error) {
	m := s.db
	size := func() int { return len(m.keys) + len(m.runs) + len(m.failures) + len(m.letters) + len(m.beats) }
	err = m.step(ctx, func() {
		before, spared := size(), map[dedup.Key]bool{}
		for _, l := range m.byDigest {
			spared[l.Key] = true
		}
		for key, kept := range m.keys {
			if expired(kept.expiresAt) && !spared[key] {
				delete(m.keys, key)
				m.markPruned(key.Consumer, kept.processedAt)
			}
		}
		m.pruneRuns()
		maps.DeleteFunc(m.failures, func(_ dedup.Key, f *keptFailures) bool { return expired(f.expiresAt) })
		maps.DeleteFunc(m.byID, func(_ int64, l *keptLetter) bool { return l.expired() })
		m.letters = slices.DeleteFunc(m.letters, func(l *keptLetter) bool { return m.byID[l.ID] == nil })
		m.beats = slices.DeleteFunc(m.beats, func(b heartbeat) bool { return expired(b.expiresAt) })
		removed = before - size()
	})
	return removed, err
}

func (m *memory) markPruned(consumer string, through time.Time) {
	if through.After(m.pruned[consumer]) {
		m.pruned[consumer] = through
	}
}

// Handle runs handler for msg as a consumer with steps would, under key. A later call with that key
// finds its steps recorded, and does not run the handler once one has succeeded. To have a
// transaction of your own, give msg a context from pgxstore.WithTx or sqlstore.WithTx.
func (s *MemoryStore) Handle(key dedup.Key, msg *message.Message, handler message.NoPublishHandlerFunc) error {
	once, err := dedup.Keyed(s, dedup.Config{Consumer: key.Consumer, Steps: true, Mismatch: dedup.MismatchFail, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		_, _, err = once(key, msg, func(msg *message.Message) ([]*message.Message, error) { return nil, handler(msg) })
	}
	return err
}

// Check implements [dedup.Checker]. It fails only if ctx has ended.
func (s *MemoryStore) Check(ctx context.Context) error { return ctx.Err() }

// Park implements [dedup.Parker].
func (s *MemoryStore) Park(ctx context.Context, key dedup.Key, msg *message.Message, cause error) (letter int64, err error) {
	return letters.ParkMessage(ctx, s.db, key, msg, cause)
}
