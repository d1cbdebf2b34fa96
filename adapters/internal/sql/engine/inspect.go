package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncemill/oncemill/dedup"
)

// lookupBatch keeps a statement well below any database's limits.
const lookupBatch = 100

// keys is a [dedup.Inspector] on the table of transactions' keys, or on that of leases.
type keys struct {
	db           *Store
	table, marks string
	held, known  string // conditions: a row is held, and it is either that or done
}

// Lookup implements [dedup.Inspector].
func (k keys) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	found := map[dedup.Key]dedup.Record{}
	scan := func(row Row) error {
		var (
			key dedup.Key
			r   dedup.Record
		)
		err := row.Scan(&key.Consumer, (*Text)(&key.Scope), (*Text)(&key.ID), &r.Held, (*Time)(&r.ProcessedAt), &r.Fingerprint, &r.Value, new(bool))
		if r.Duplicate = !r.Held; !IsTorn(r) {
			found[key] = r
		}
		return err
	}
	for batch := range slices.Chunk(keys, lookupBatch) {
		for _, key := range batch {
			if err := key.Validate(); err != nil {
				return nil, err
			}
		}
		wanted, args := WithWanted(batch)
		err := k.db.Read(ctx, "looking up keys", func(x *Exchange) {
			x.Query(scan, wanted+`
				SELECT consumer, scope, id, `+k.held+`, processed_at, fingerprint, result, `+k.confirming()+`
				FROM wanted JOIN {`+k.table+`} found USING (consumer, scope, id) WHERE `+k.known, args...)
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// WithWanted returns the start of a query that has keys as the table "wanted".
func WithWanted(keys []dedup.Key) (template string, args []any) {
	rows := make([]string, len(keys))
	for i, key := range keys {
		rows[i] = fmt.Sprintf("SELECT $%d, {bytes $%d}, {bytes $%d}", 3*i+1, 3*i+2, 3*i+3)
		args = append(args, KeyArgs(key)...)
	}
	return `WITH wanted (consumer, scope, id) AS (` + strings.Join(rows, " UNION ALL ") + `)`, args
}

// confirming is left out for a role that cannot write. Such a role cannot close a
// letter over what it finds.
func (k keys) confirming() string {
	if found := k.db.fitness(); found != unfit && found < FitToClaim { // another call may have just failed
		return "false"
	}
	return "{confirming " + k.table + "}"
}

// PrunedThrough implements [dedup.Inspector].
func (k keys) PrunedThrough(ctx context.Context, consumer string) (mark time.Time, err error) {
	err = k.db.Read(ctx, "reading how far keys are pruned", func(x *Exchange) {
		x.Query(Into((*Time)(&mark)), `SELECT max(pruned_through) FROM `+k.marks+` WHERE consumer = $1`, consumer)
	})
	return mark, err
}

// Forget removes a key, and reports whether it was there.
func (s *Store) Forget(ctx context.Context, key dedup.Key) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	var removed int64
	err := s.Write(ctx, "forgetting a key", func(x *Exchange) {
		removed = x.Exec(`DELETE FROM {processed_events} WHERE `+IsKey, KeyArgs(key)...)
		if removed > 0 {
			x.Exec(x.own.Keys.DeleteRuns+` WHERE `+IsKey, KeyArgs(key)...) // left by a copy that did not commit
		}
	})
	return removed > 0 && err == nil, err
}
