package engine

import (
	"context"
	"database/sql"
	"errors"
	"iter"

	"github.com/oncemill/oncemill/dedup"
)

var errSharedPool = errors.New("oncemill: a lease was asked for inside a transaction on the same pool, " +
	"where it could wait for ever behind handlers that hold every connection: give NewLeased a pool of its own")

// Leases is a [dedup.Leased] store on a store's database, and its [dedup.Leaser]. It is
// safe for concurrent use.
type Leases struct {
	dedup.Store
	keys
	sql leaseSQL
}

// NewLeases makes no call to the database.
func NewLeases(db *Store, config dedup.LeaseConfig) (l *Leases, err error) {
	l = &Leases{keys: db.leasedKeys(), sql: newLeaseSQL(db.schema)}
	l.Store, err = dedup.Leased(l, config)
	return l, err
}

func (s *Store) leasedKeys() keys {
	return keys{db: s, table: "leases", marks: "{lease_prune_marks}", held: "lapses_at IS NOT NULL", known: "lapses_at IS NULL OR " + isHeld}
}

const (
	// isOwner matches a key that the token in $4 owns.
	isOwner = IsKey + ` AND token = $4 AND lapses_at IS NOT NULL`

	// isHeld is NULL for a key that is done.
	isHeld = `(hold AND lapses_at <= {now})`
)

type leaseSQL struct{ acquire, read, renew, complete, release string }

func newLeaseSQL(schema Schema) leaseSQL {
	return leaseSQL{
		acquire: schema.SQL(schema.own.Keys.AcquireLease),
		read: schema.SQL(`
			SELECT lapses_at IS NULL, coalesce(` + isHeld + `, false), processed_at, fingerprint, result, {confirming leases}
			FROM {leases} found WHERE ` + IsKey + ` AND (hold OR lapses_at IS NULL OR lapses_at > {now})`),
		renew: schema.SQL(`
			UPDATE {leases} SET lapses_at = {now+$5}, expires_at = CASE WHEN NOT hold THEN {now+$6} END {counted}
			WHERE ` + isOwner + ` AND {durably}`),
		complete: schema.SQL(`
			UPDATE {leases} SET lapses_at = NULL, result = $5, expires_at = {now+$6} {counted} WHERE ` + IsKey + ` AND token = $4 AND {durably}`),
		release: schema.SQL(`DELETE FROM {leases} WHERE ` + isOwner + ` AND {durably}`),
	}
}

// Do implements [dedup.Store].
func (l *Leases) Do(ctx context.Context, req dedup.Request, fn Func) (dedup.Record, error) {
	record, err := l.Store.Do(ctx, req, fn)
	l.db.meter.Count(req.Key, record, err)
	return record, err
}

// Acquire implements [dedup.Leaser].
func (l *Leases) Acquire(ctx context.Context, lease dedup.Lease) (dedup.Record, error) {
	if err := l.db.refuseIfBlocked(ctx); err != nil {
		return dedup.Record{}, err
	}
	duration, retention := lease.Duration.Microseconds(), lease.Retention.Microseconds()
	acquire := l.db.schema.bind(l.sql.acquire, KeyArgs(lease.Key, lease.Token, lease.Fingerprint, lease.Hold, retention, duration, duration+retention))

	var (
		record dedup.Record
		taken  bool
	)
	err := l.db.atomically(ctx, "acquiring a lease", func(x *Exchange) {
		for {
			record, x.err = dedup.Record{}, nil
			acquired := Into((*Time)(&record.ProcessedAt), new(bool))
			if x.Ask(acquired, acquire); x.own.Keys.Acquired != "" {
				x.Query(acquired, x.own.Keys.Acquired)
			}
			if taken = record.ProcessedAt.IsZero(); !taken || x.Failed() {
				return
			}
			x.err = QueryRow(ctx, x.q, x.bind(l.sql.read, KeyArgs(lease.Key)),
				&record.Duplicate, &record.Held, (*Time)(&record.ProcessedAt), &record.Fingerprint, &record.Value, new(bool))
			if !errors.Is(x.err, sql.ErrNoRows) {
				return
			}
			// The key became free between the two statements.
		}
	})
	switch {
	case err != nil:
		l.db.recheck() // the next check explains a missing table better
		return dedup.Record{}, err
	case record.Held:
		return dedup.Record{}, dedup.ErrHeld
	case taken && !record.Duplicate:
		return dedup.Record{}, dedup.ErrInProgress
	default:
		return record, nil
	}
}

// Renew implements [dedup.Leaser].
func (l *Leases) Renew(ctx context.Context, lease dedup.Lease) error {
	duration := lease.Duration.Microseconds()
	return l.asOwner(ctx, "renewing a lease", l.sql.renew, lease, duration, duration+lease.Retention.Microseconds())
}

// Complete implements [dedup.Leaser].
func (l *Leases) Complete(ctx context.Context, lease dedup.Lease, result dedup.Result) error {
	if err := l.db.checkResult(result.Value); err != nil {
		return err
	}
	return l.asOwner(ctx, "completing a lease", l.sql.complete, lease, result.Value, lease.Retention.Microseconds())
}

// Release implements [dedup.Leaser].
func (l *Leases) Release(ctx context.Context, lease dedup.Lease) error {
	return l.asOwner(ctx, "releasing a lease", l.sql.release, lease)
}

func (l *Leases) asOwner(ctx context.Context, doing, query string, lease dedup.Lease, more ...any) error {
	return lostUnless(l.db.change(ctx, doing, l.db.schema.bind(query, append(KeyArgs(lease.Key, lease.Token), more...))))
}

func lostUnless(changed bool, err error) error {
	if err == nil && !changed {
		return dedup.ErrLeaseLost
	}
	return err
}

// change runs one statement, which has {durably}, and reports whether it matched a row.
func (s *Store) change(ctx context.Context, doing string, statement Statement) (bool, error) {
	var rows int64
	err := s.atomically(ctx, doing, func(x *Exchange) { rows = x.Run(statement) })
	return rows > 0 && err == nil, err
}

// atomically runs statements that are each atomic. Where they can, they commit one by
// one: an owner that froze inside a transaction would keep its row locked, and
// so keep its successor out.
func (s *Store) atomically(ctx context.Context, doing string, fn func(*Exchange)) error {
	if err := s.ready(ctx, FitToClaim); err != nil {
		return err
	}
	if !s.schema.own.LoneWrites {
		return s.Write(ctx, doing, fn)
	}
	for {
		// The server's default isolation applies, and may be a strict one.
		if err := s.Read(ctx, doing, fn); !s.fault(err).Is(Conflict) {
			return err
		}
	}
}

// Forget removes a key that is done, and reports whether it was.
func (l *Leases) Forget(ctx context.Context, key dedup.Key) (bool, error) {
	return l.byHand(ctx, "forgetting a key", key, `DELETE FROM {leases} WHERE `+IsKey+` AND lapses_at IS NULL`)
}

// Settle implements [dedup.Settler].
func (l *Leases) Settle(ctx context.Context, key dedup.Key, as dedup.Settlement) (bool, error) {
	change := `DELETE FROM {leases}`
	if as.Done {
		change = `UPDATE {leases} SET token = '', lapses_at = NULL, expires_at = {now} + {duration retention_us}`
	}
	return l.byHand(ctx, "settling a key", key, change+` WHERE `+IsKey+` AND `+isHeld)
}

// heldPage is how many held keys are read at once.
const heldPage = 1000

// Held implements [dedup.HoldLister].
func (l *Leases) Held(ctx context.Context, consumer string) iter.Seq2[dedup.HeldKey, error] {
	return func(yield func(dedup.HeldKey, error) bool) {
		for after := (dedup.Key{}); ; {
			page, err := l.heldAfter(ctx, consumer, after)
			if err != nil {
				yield(dedup.HeldKey{}, err)
				return
			}
			for _, held := range page {
				if after = held.Key; !yield(held, nil) {
					return
				}
			}
			if len(page) < heldPage {
				return
			}
		}
	}
}

// heldAfter finds the few keys without an expiry first. Left to itself, a planner may get
// the order from the primary key, and read every key that is done.
func (l *Leases) heldAfter(ctx context.Context, consumer string, after dedup.Key) (page []dedup.HeldKey, err error) {
	err = l.db.Read(ctx, "listing held keys", func(x *Exchange) {
		page = nil
		x.Query(scanHeld(&page), `WITH held AS {materialized} (SELECT consumer, scope, id, processed_at FROM {leases} {by expiry}
				WHERE expires_at IS NULL AND `+isHeld+`)
			SELECT * FROM held WHERE (consumer, scope, id) > ($1, $2, $3) AND $4 IN ('', consumer)
			ORDER BY consumer, scope, id LIMIT $5`, KeyArgs(after, consumer, heldPage)...)
	})
	return page, err
}

func scanHeld(into *[]dedup.HeldKey) func(Row) error {
	return func(row Row) error {
		var h dedup.HeldKey
		err := row.Scan(&h.Key.Consumer, (*Text)(&h.Key.Scope), (*Text)(&h.Key.ID), (*Time)(&h.StartedAt))
		*into = append(*into, h)
		return err
	}
}

func (l *Leases) byHand(ctx context.Context, doing string, key dedup.Key, template string) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	if err := l.db.refuseIfBlocked(ctx); err != nil {
		return false, err
	}
	return l.db.change(ctx, doing, l.db.schema.Statement(template+` AND {durably}`, KeyArgs(key)...))
}

// refuseIfBlocked fails if a lease could have to wait for a transaction whose handler is
// waiting for that lease. It does not wait for a pool to run dry, which would happen
// first in production, and a pool that shows no limit may have one further down.
func (s *Store) refuseIfBlocked(ctx context.Context) error {
	for tx := range begun(ctx) {
		if blocker, ok := s.driver.(Blocker); ok {
			if err := blocker.Blocked(ctx, tx); err != nil {
				return err
			}
		}
		if s.sharesPool(tx) {
			return errSharedPool
		}
	}
	return nil
}
