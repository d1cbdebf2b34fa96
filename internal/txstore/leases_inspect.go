package txstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncemill/oncemill/dedup"
)

// Lookup implements [dedup.Inspector].
func (l *Leases) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	found := map[dedup.Key]dedup.Record{}
	scan := func(row Row) error {
		var (
			key dedup.Key
			r   dedup.Record
		)
		err := row.Scan(&key.Consumer, (*Text)(&key.Scope), (*Text)(&key.ID), &r.Held, (*Time)(&r.ProcessedAt), &r.Fingerprint, &r.Value, new(bool))
		r.Duplicate = !r.Held
		found[key] = r
		return err
	}
	for batch := range slices.Chunk(keys, lookupBatch) {
		wanted, err := matchKeys(batch)
		if err != nil {
			return nil, err
		}
		err = l.db.Read(ctx, "looking up keys", func(q Querier) error {
			return q.Query(ctx, l.db.schema.Statement(`
				SELECT consumer, scope, id, lapses_at IS NOT NULL, processed_at, fingerprint, result, `+l.db.confirmingIfAllowed("{leases}")+`
				FROM {leases} found WHERE (`+wanted.SQL+`) AND (lapses_at IS NULL OR `+isHeld+`)`, wanted.Args...), scan)
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// matchKeys returns a condition.
func matchKeys(keys []dedup.Key) (Statement, error) {
	var (
		args    []any
		matches []string
	)
	for _, key := range keys {
		if err := key.Validate(); err != nil {
			return Statement{}, err
		}
		matches = append(matches, fmt.Sprintf("consumer = %s AND scope = %s AND id = %s",
			Bind(&args, key.Consumer), Bind(&args, []byte(key.Scope)), Bind(&args, []byte(key.ID))))
	}
	return Statement{strings.Join(matches, " OR "), args}, nil
}

// PrunedThrough implements [dedup.Inspector].
func (l *Leases) PrunedThrough(ctx context.Context, consumer string) (mark time.Time, err error) {
	query := l.db.schema.Statement(`SELECT max(pruned_through) FROM {lease_prune_marks} WHERE consumer = $1`, consumer)
	err = l.db.Read(ctx, "reading how far keys are pruned", func(q Querier) error { return QueryRow(ctx, q, query, (*Time)(&mark)) })
	return mark, err
}

// pruneKeysAndLeases removes a batch of each. Either kind of store prunes both, so
// a program needs one pruner for a schema.
func (s *Store) pruneKeysAndLeases(ctx context.Context, q Querier) (int, error) {
	keys, err := s.pruneKeys(ctx, q, "{processed_events}", "{prune_marks}")
	if err != nil {
		return 0, err
	}
	leases, err := s.pruneKeys(ctx, q, "{leases}", "{lease_prune_marks}")
	return keys + leases, err
}

// Forget removes a key that is done, and reports whether it was.
func (l *Leases) Forget(ctx context.Context, key dedup.Key) (bool, error) {
	return l.byHand(ctx, "forgetting a key", key, `DELETE FROM {leases} WHERE `+IsKey+` AND lapses_at IS NULL`)
}

// Settle implements [dedup.Settler].
func (l *Leases) Settle(ctx context.Context, key dedup.Key, as dedup.Settlement) (bool, error) {
	change := `DELETE FROM {leases}`
	if as.Done {
		change = `UPDATE {leases} SET token = '', lapses_at = NULL, expires_at = {now} + retention_us` +
			l.db.schema.Pick(` * interval '1 microsecond'`, "")
	}
	return l.byHand(ctx, "settling a key", key, change+` WHERE `+IsKey+` AND `+isHeld)
}

func (l *Leases) byHand(ctx context.Context, doing string, key dedup.Key, template string) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	if err := l.refuseIfBlocked(ctx); err != nil {
		return false, err
	}
	return l.change(ctx, doing, l.db.schema.Statement(template, KeyArgs(key)...))
}
