package engine

import (
	"time"

	"github.com/oncemill/oncemill/dedup"
)

// KeySQL is the writes to keys, leases and steps that no text suits in every database.
// [OnConflict] has them for most. $1 to $3 are a key, and $4 is its owner's token.
type KeySQL struct {
	// AcquireLease inserts a lease with the fingerprint $5, the hold $6 and the retention $7, which
	// lapses in $8 microseconds, and without a hold expires in $9. It replaces one that is not done if
	// that is the same owner's, or has lapsed without a hold. If it does either, it returns
	// processed_at and a boolean, or else Acquired does, as the next statement on the connection.
	AcquireLease, Acquired string

	// TakeRun starts a run with the fingerprint $5, or takes over one that has lapsed, unless the
	// key is processed. It lapses in $6 microseconds, expires in $7 and is safe for $8. If it
	// does either, it may return a row.
	TakeRun string

	// PutStep stores the step $5 with the hold $6 and the result $7, and affects a row unless the run
	// has another owner. If a person had settled the step, it is now safe for $8 microseconds. It
	// locks the run, so that a successor either finds the step, or has kept it out.
	PutStep string

	// Fence fails unless the run is the owner's, and locks it until the transaction ends. It
	// is an error and not a count of rows, so that nothing can commit after it.
	Fence string

	// DeleteRuns, followed by a WHERE, deletes runs with their steps.
	DeleteRuns string

	// Mark returns a statement that moves the consumer $1's prune mark forward to $2.
	Mark func(table string) string

	// Add runs an INSERT of keys for those that the table lacks, and returns them.
	Add func(x *Exchange, table string, keys []dedup.Key, insert string, args []any) []dedup.Key

	// DeleteExpired deletes those of a table's rows that batch, a query from FROM to LIMIT, finds
	// and nobody has locked. It returns their number. For a table of keys, it calls each for every one.
	DeleteExpired func(x *Exchange, table, batch string, each func(Expired), args ...any) int
}

// Expired is a key that is being pruned.
type Expired struct {
	Consumer               string
	ProcessedAt, ExpiresAt time.Time
}

// OwnsRun matches the run of a key and a token.
const OwnsRun = IsKey + ` AND token = $4`

// OnConflict is for a database that has ON CONFLICT and RETURNING, and deletes a run's steps by
// itself. deleteBatch returns the statement for [KeySQL.DeleteExpired].
func OnConflict(deleteBatch func(table, batch string) string) KeySQL {
	return KeySQL{
		AcquireLease: `
			INSERT INTO {leases} AS l (consumer, scope, id, token, fingerprint, hold, retention_us, processed_at, lapses_at, expires_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, {now}, {now+$8}, CASE WHEN NOT $6 THEN {now+$9} END)
			ON CONFLICT (consumer, scope, id) DO UPDATE
			SET token = excluded.token, fingerprint = excluded.fingerprint, hold = excluded.hold, retention_us = excluded.retention_us,
				processed_at = excluded.processed_at, lapses_at = excluded.lapses_at, expires_at = excluded.expires_at
			WHERE l.lapses_at IS NOT NULL AND l.token = excluded.token OR NOT l.hold AND l.lapses_at <= {now}
			RETURNING processed_at, {durably}`,
		TakeRun: `
			INSERT INTO {runs} AS r (consumer, scope, id, token, fingerprint, inherited, processed_at, lapses_at, expires_at, safe_until)
			SELECT $1, $2, $3, $4, $5, false, {now}, {now+$6}, {now+$7}, {now+$8}
			WHERE NOT EXISTS (SELECT 1 FROM {processed_events} WHERE ` + IsKey + `) AND {durably} AND {impatiently}
			ON CONFLICT (consumer, scope, id) DO UPDATE
			SET token = excluded.token, lapses_at = excluded.lapses_at, expires_at = excluded.expires_at,
				inherited = r.safe_until IS NOT NULL, safe_until = coalesce(r.safe_until, excluded.safe_until)
			WHERE r.lapses_at <= {now}
			RETURNING true`,
		PutStep: `
			INSERT INTO {steps} AS s (consumer, scope, id, name, hold, result, recorded_at, safe_until)
			SELECT consumer, scope, id, $5, $6, $7, {now}, safe_until FROM {runs} WHERE ` + OwnsRun + ` AND {durably} {for_update}
			ON CONFLICT (consumer, scope, id, name) DO UPDATE
			SET hold = excluded.hold, result = excluded.result, safe_until = coalesce(s.safe_until, {now+$8}),
				recorded_at = CASE WHEN s.safe_until IS NULL THEN {now} ELSE s.recorded_at END`,
		Fence:      `INSERT INTO {runs} (token) SELECT NULL WHERE NOT EXISTS (SELECT 1 FROM {runs} WHERE ` + OwnsRun + ` {for_update})`,
		DeleteRuns: `DELETE FROM {runs}`,
		Mark: func(table string) string {
			return `INSERT INTO ` + table + ` AS m (consumer, pruned_through) VALUES ($1, $2)
				ON CONFLICT (consumer) DO UPDATE SET pruned_through = excluded.pruned_through
				WHERE m.pruned_through < excluded.pruned_through`
		},
		Add: func(x *Exchange, _ string, _ []dedup.Key, insert string, args []any) (added []dedup.Key) {
			x.Query(AppendKey(&added), insert+` ON CONFLICT DO NOTHING RETURNING consumer, scope, id`, args...)
			return added
		},
		DeleteExpired: func(x *Exchange, table, batch string, each func(Expired), args ...any) (removed int) {
			if each == nil {
				return int(x.Exec(deleteBatch(table, batch), args...))
			}
			var key Expired
			columns := []any{&key.Consumer, x.timeAt(&key.ProcessedAt), x.timeAt(&key.ExpiresAt)}
			x.Query(func(row Row) error {
				err := row.Scan(columns...)
				each(key)
				removed++
				return err
			}, deleteBatch(table, batch)+` RETURNING consumer, processed_at, expires_at`, args...)
			return removed
		},
	}
}

// timeAt is [Time] for many rows, since pgx is slow to reach a Scanner. It takes no NULL, and may not give UTC.
func (s Schema) timeAt(t *time.Time) any {
	if s.own.MicroTimes {
		return (*Time)(t)
	}
	return t
}

// AppendKey scans rows that are keys.
func AppendKey(keys *[]dedup.Key) func(Row) error {
	return func(row Row) error {
		var key dedup.Key
		err := row.Scan(&key.Consumer, (*Text)(&key.Scope), (*Text)(&key.ID))
		*keys = append(*keys, key)
		return err
	}
}
