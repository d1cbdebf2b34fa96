package mysql

import (
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// primaryKeys has those that are not a [dedup.Key].
var primaryKeys = map[string][]string{"{dead_letters}": {"letter"}, "{outbox_locks}": {"lane"}, "{workers}": {"worker", "consumer"},
	"{counts}": {"id"}, "{troubles}": {"id"}}

// deleteExpired locks the rows and then deletes them by key, since a DELETE can neither skip
// locked rows nor return any.
func deleteExpired(x *engine.Exchange, table, batch string, each func(string, time.Time)) int {
	key, other := primaryKeys[table]
	if !other {
		key = []string{"consumer", "scope", "id"}
	}
	columns, processedAt := strings.Join(key, ", "), "NULL"
	if each != nil {
		processedAt = "processed_at"
	}

	var doomed []string
	x.Query(func(row engine.Row) error {
		var (
			at    time.Time
			parts [3]any
		)
		if err := row.Scan([]any{(*engine.Time)(&at), &parts[0], &parts[1], &parts[2]}[:1+len(key)]...); err != nil {
			return err
		}
		if consumer, _ := parts[0].([]byte); each != nil {
			each(string(consumer), at)
		}
		doomed = append(doomed, bind(engine.Statement{SQL: `SELECT ` + strings.Join([]string{"$1", "$2", "$3"}[:len(key)], ", "), Args: parts[:]}).SQL)
		return nil
	}, `SELECT `+processedAt+`, `+columns+batch+` FOR UPDATE SKIP LOCKED`)
	if len(doomed) == 0 {
		return 0
	}

	// A join reads no other row. Given a list, the planner may scan a small table, and wait for each lock in it.
	targets, steps := "t", ""
	if table == "{runs}" {
		targets, steps = "t, s", ` LEFT JOIN {steps} s FORCE INDEX (PRIMARY) ON `+isDoomed("s", key)
	}
	x.Run(engine.Statement{SQL: x.SQL(`DELETE `+targets+` FROM (SELECT NULL AS `+strings.Join(key, ", NULL AS ")+` UNION ALL `) +
		strings.Join(doomed, " UNION ALL ") + x.SQL(`) doomed STRAIGHT_JOIN `+table+` t FORCE INDEX (PRIMARY) ON `+isDoomed("t", key)+steps)})
	return len(doomed)
}

func isDoomed(alias string, key []string) string {
	equal := make([]string, len(key))
	for i, column := range key {
		equal[i] = alias + "." + column + " = doomed." + column
	}
	return strings.Join(equal, " AND ")
}
