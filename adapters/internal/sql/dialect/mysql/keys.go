package mysql

import (
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
)

// isAcquired is true once the token has been set, if it is going to be.
const isAcquired = `token = $4 AND lapses_at IS NOT NULL`

// An upsert has no condition, so each assignment has its own. They run from left to right,
// and see those before them.
var keySQL = engine.KeySQL{
	// The session remembers the latest argument of LAST_INSERT_ID. The row itself may be another's by then.
	AcquireLease: `
		INSERT INTO {leases} (consumer, scope, id, token, fingerprint, hold, retention_us, processed_at, lapses_at, expires_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, LAST_INSERT_ID({now}), {now+$8}, IF($6, NULL, {now+$9}))
		ON DUPLICATE KEY UPDATE token = IF(NOT hold AND lapses_at <= {now}, $4, token),
			processed_at = IF(LAST_INSERT_ID(IF(` + isAcquired + `, {now}, 0)), {now}, processed_at)` +
		onlyIf(isAcquired, "fingerprint", "$5", "hold", "$6", "retention_us", "$7", "expires_at", "IF($6, NULL, {now+$9})", "lapses_at", "{now+$8}"),
	Acquired: `SELECT CAST(LAST_INSERT_ID() AS SIGNED), true FROM DUAL WHERE LAST_INSERT_ID() > 0`,

	TakeRun: `
		INSERT INTO {runs} (consumer, scope, id, token, fingerprint, inherited, processed_at, lapses_at, expires_at, safe_until)
		SELECT $1, $2, $3, $4, $5, false, {now}, {now+$6}, {now+$7}, {now+$8} FROM DUAL
		WHERE NOT EXISTS (SELECT 1 FROM {processed_events} WHERE ` + engine.IsKey + `)
		ON DUPLICATE KEY UPDATE token = IF(lapses_at <= {now}, $4, token)` +
		onlyIf(`lapses_at <= {now}`, "inherited", "safe_until IS NOT NULL", "safe_until", "coalesce(safe_until, {now+$8})",
			"expires_at", "{now+$7}", "lapses_at", "{now+$6}"),

	PutStep: `
		INSERT INTO {steps} (consumer, scope, id, name, hold, result, recorded_at, safe_until)
		SELECT r.consumer, r.scope, r.id, $5, $6, $7, {now}, r.safe_until FROM {runs} r WHERE ` + engine.OwnsRun + ` FOR UPDATE
		ON DUPLICATE KEY UPDATE hold = $6, result = VALUES(result), revision = {steps}.revision + 1,
			recorded_at = IF({steps}.safe_until IS NULL, {now}, recorded_at), safe_until = coalesce({steps}.safe_until, {now+$8})`,

	Fence:      `SET ` + assert(`EXISTS (SELECT 1 FROM {runs} WHERE `+engine.OwnsRun+` FOR UPDATE)`, "the lease is lost"),
	DeleteRuns: `DELETE r, s FROM {runs} r LEFT JOIN {steps} s USING (consumer, scope, id)`,

	Mark: func(table string) string {
		return `INSERT INTO ` + table + ` (consumer, pruned_through) VALUES ($1, $2)
			ON DUPLICATE KEY UPDATE pruned_through = GREATEST(pruned_through, $2)`
	},
	Add:           add,
	DeleteExpired: deleteExpired,
}

// onlyIf takes columns and their values in turn, and returns an assignment for each.
func onlyIf(condition string, pairs ...string) string {
	var assignments strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		assignments.WriteString(`, ` + pairs[i] + ` = IF(` + condition + `, ` + pairs[i+1] + `, ` + pairs[i] + `)`)
	}
	return assignments.String()
}

// add looks first, since no insert says which of its rows were new. A key that commits
// between the two statements is left as it is, and reported as added.
func add(x *engine.Exchange, table string, keys []dedup.Key, insert string, args []any) (added []dedup.Key) {
	wanted, keyArgs := engine.WithWanted(keys)
	x.Query(engine.AppendKey(&added), wanted+`
		SELECT consumer, scope, id FROM wanted LEFT JOIN `+table+` USING (consumer, scope, id) WHERE processed_at IS NULL`, keyArgs...)
	x.Exec(insert+` ON DUPLICATE KEY UPDATE id = id`, args...)
	return added
}
