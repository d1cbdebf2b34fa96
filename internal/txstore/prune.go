package txstore

import (
	"context"
	"time"
)

// pruneBatch keeps each transaction, and so SQLite's write lock, short.
const pruneBatch = 500

// noOpenLetter spares a key that a letter's verdict rests on.
const noOpenLetter = `AND NOT EXISTS (
	SELECT 1 FROM {dead_letters} l
	WHERE l.closed_at IS NULL AND l.consumer = expired.consumer AND l.scope = expired.scope AND l.id = expired.id)`

// Prune implements [dedup.Pruner].
func (s *Store) Prune(ctx context.Context) (int, error) {
	bounded, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()

	var removed int
	err := s.Write(bounded, "pruning", func(q Querier) (err error) {
		if s.schema.dialect == Postgres {
			var ours bool
			err := QueryRow(bounded, q, s.schema.Statement(`SELECT pg_try_advisory_xact_lock($1)`, s.schema.LockID("prune")), &ours)
			if err != nil || !ours {
				return err
			}
		}
		if removed, err = s.pruneKeysAndLeases(bounded, q); err != nil {
			return err
		}
		for _, table := range []string{"{failures}", "{dead_letters}", "{workers}"} {
			n, err := q.Exec(bounded, s.deleteExpired(table, "", ""))
			if err != nil {
				return err
			}
			removed += int(n)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return removed, nil
}

// pruneKeys moves each consumer's mark in the transaction that removes its keys,
// so that no key is ever gone without the mark saying so.
func (s *Store) pruneKeys(ctx context.Context, q Querier, keyTable, markTable string) (int, error) {
	removed, marks := 0, map[string]time.Time{}
	err := q.Query(ctx, s.deleteExpired(keyTable, noOpenLetter, "RETURNING consumer, processed_at"), func(row Row) error {
		var (
			consumer    string
			processedAt time.Time
		)
		if err := row.Scan(&consumer, (*Time)(&processedAt)); err != nil {
			return err
		}
		removed++
		if processedAt.After(marks[consumer]) {
			marks[consumer] = processedAt
		}
		return nil
	})
	if err != nil {
		return 0, err
	}

	for consumer, mark := range marks {
		_, err := q.Exec(ctx, s.schema.Statement(`
			INSERT INTO `+markTable+` AS m (consumer, pruned_through) VALUES ($1, $2)
			ON CONFLICT (consumer) DO UPDATE SET pruned_through = excluded.pruned_through
			WHERE m.pruned_through < excluded.pruned_through`, consumer, s.schema.Time(mark)))
		if err != nil {
			return 0, err
		}
	}
	return removed, nil
}

// deleteExpired removes the longest-expired batch from a table, which condition
// knows as "expired". A ctid finds a row quickly, but repeats across partitions.
func (s *Store) deleteExpired(table, condition, returning string) Statement {
	batch := ` FROM ` + table + ` expired WHERE expires_at <= {now} ` + condition + ` ORDER BY expires_at LIMIT $1`
	return s.schema.Statement(s.schema.Pick(`
		WITH batch (part, place) AS MATERIALIZED (SELECT tableoid, ctid`+batch+` FOR UPDATE SKIP LOCKED)
		DELETE FROM `+table+`
		WHERE ctid = ANY (ARRAY(SELECT place FROM batch)) AND ((tableoid, ctid) IN (SELECT * FROM batch)) IS TRUE `, `
		DELETE FROM `+table+` WHERE rowid IN (SELECT rowid`+batch+`) `,
	)+returning, pruneBatch)
}

// PrunedThrough returns when the newest of a consumer's removed keys had been
// processed, or the zero time if none was removed.
func (s *Store) PrunedThrough(ctx context.Context, consumer string) (time.Time, error) {
	var mark time.Time
	err := s.Read(ctx, "reading how far keys are pruned", func(q Querier) error {
		return QueryRow(ctx, q, s.schema.Statement(`SELECT max(pruned_through) FROM {prune_marks} WHERE consumer = $1`, consumer),
			(*Time)(&mark))
	})
	return mark, err
}
