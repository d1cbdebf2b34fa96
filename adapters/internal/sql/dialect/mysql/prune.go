package mysql

import (
	"slices"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// deletedAtOnce keeps a statement with the longest keys within max_allowed_packet.
const deletedAtOnce = 500

// primaryKeys has those that are not a [dedup.Key].
var primaryKeys = map[string][]string{
	"{dead_letters}": {"letter"}, "{outbox_locks}": {"lane"}, "{workers}": {"worker", "consumer"}, "{counts}": {"id"}, "{troubles}": {"id"},
}

// deleteExpired locks the rows and then deletes them by key, since a DELETE can neither skip
// locked rows nor return any.
func deleteExpired(x *engine.Exchange, table, batch string, each func(engine.Expired), args ...any) int {
	key, other := primaryKeys[table]
	if !other {
		key = []string{"consumer", "scope", "id"}
	}
	processedAt := "NULL"
	if each != nil {
		processedAt = "processed_at"
	}

	var (
		doomed  []string
		found   engine.Expired
		parts   [3]any
		columns = []any{(*engine.Time)(&found.ProcessedAt), (*engine.Time)(&found.ExpiresAt), &parts[0], &parts[1], &parts[2]}[:2+len(key)]
		row     = `SELECT ` + strings.Join([]string{"$1", "$2", "$3"}[:len(key)], ", ")
	)
	x.Query(func(r engine.Row) error {
		if err := r.Scan(columns...); err != nil {
			return err
		}
		if consumer, _ := parts[0].([]byte); each != nil {
			found.Consumer = string(consumer)
			each(found)
		}
		doomed = append(doomed, bind(engine.Statement{SQL: row, Args: parts[:]}).SQL)
		return nil
	}, `SELECT `+processedAt+`, expires_at, `+strings.Join(key, ", ")+batch+` FOR UPDATE SKIP LOCKED`, args...)

	// A join reads no other row. Given a list, the planner may scan a small table, and wait for each lock in it.
	targets, steps := "t", ""
	if table == "{runs}" {
		targets, steps = "t, s", ` LEFT JOIN {steps} s FORCE INDEX (PRIMARY) ON `+isDoomed("s", key)
	}
	for some := range slices.Chunk(doomed, deletedAtOnce) {
		x.Run(engine.Statement{SQL: x.SQL(`DELETE `+targets+` FROM (SELECT NULL AS `+strings.Join(key, ", NULL AS ")+` UNION ALL `) +
			strings.Join(some, " UNION ALL ") + x.SQL(`) doomed STRAIGHT_JOIN `+table+` t FORCE INDEX (PRIMARY) ON `+isDoomed("t", key)+steps)})
	}
	return len(doomed)
}

func isDoomed(alias string, key []string) string {
	equal := make([]string, len(key))
	for i, column := range key {
		equal[i] = alias + "." + column + " = doomed." + column
	}
	return strings.Join(equal, " AND ")
}
