package txstore

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/oncemill/oncemill/dedup"
)

// lookupBatch keeps a statement well below either database's limits.
const lookupBatch = 100

// Lookup implements [dedup.Inspector].
func (s *Store) Lookup(ctx context.Context, keys ...dedup.Key) (map[dedup.Key]dedup.Record, error) {
	found := map[dedup.Key]dedup.Record{}
	for batch := range slices.Chunk(keys, lookupBatch) {
		var args []any
		rows := make([]string, len(batch))
		for i, key := range batch {
			if err := key.Validate(); err != nil {
				return nil, err
			}
			bytes := s.schema.Pick("::bytea", "")
			rows[i] = "(" + Bind(&args, key.Consumer) + ", " +
				Bind(&args, []byte(key.Scope)) + bytes + ", " + Bind(&args, []byte(key.ID)) + bytes + ")"
		}
		err := s.Read(ctx, "looking up keys", func(q Querier) error {
			lookup := s.schema.Statement(`
				WITH wanted (consumer, scope, id) AS (VALUES `+strings.Join(rows, ", ")+`)
				SELECT consumer, scope, id, processed_at, fingerprint, result, `+s.confirmingIfAllowed("{processed_events}")+`
				FROM wanted JOIN {processed_events} found USING (consumer, scope, id)`, args...)
			return q.Query(ctx, lookup, func(row Row) error {
				key, record := dedup.Key{}, dedup.Record{Duplicate: true}
				err := row.Scan(&key.Consumer, (*Text)(&key.Scope), (*Text)(&key.ID),
					(*Time)(&record.ProcessedAt), &record.Fingerprint, &record.Value, new(bool))
				found[key] = record
				return err
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// Forget removes a key, and reports whether it was there.
func (s *Store) Forget(ctx context.Context, key dedup.Key) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	var removed int64
	err := s.Write(ctx, "forgetting a key", func(q Querier) (err error) {
		removed, err = q.Exec(ctx, s.schema.Statement(`DELETE FROM {processed_events} WHERE `+IsKey, KeyArgs(key)...))
		return err
	})
	return removed > 0 && err == nil, err
}

// Bind adds value to args, and returns its placeholder.
func Bind(args *[]any, value any) string {
	*args = append(*args, value)
	return "$" + strconv.Itoa(len(*args))
}
