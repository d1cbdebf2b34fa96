// Package mysql is the dialect of MySQL and MariaDB. It imports no driver.
//
// Where the two differ, the SQL has a comment that only one of them runs: /*!80000 for
// MySQL, and /*M! for MariaDB.
package mysql

import (
	"embed"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

//go:embed migrations
var migrations embed.FS

// longestSchema leaves room for a table's own name, and a foreign key's, in 64 characters.
const longestSchema = 40

// Dialect implements [session.Dialect].
type Dialect struct{}

// SQL implements [engine.Dialect].
func (Dialect) SQL(o engine.Options) engine.SQL {
	return engine.SQL{
		Migrations: migrations,
		Letters:    letterSQL,
		Outbox:     outbox,
		Macros: map[string]string{
			"open":      `closed = false`,
			"closed":    `closed = true`,
			"owed":      `owed = true`,
			"by":        `FORCE INDEX (@)`,
			"or_update": `ON DUPLICATE KEY UPDATE`,
			"bigint":    `@`,
			"div":       `DIV`,
			"limit":     `LIMIT @`,

			// A database of their own would be missing from the backups and the grants of the user's.
			"table": "`" + o.Schema + "_@`",

			// UNIX_TIMESTAMP goes through the session's time zone, where an hour can come twice.
			"now":          `TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))`,
			"now+":         `({now} + @)`,
			"duration":     `@`,
			"micros":       `(@)`,
			"bytes":        `@`,
			"in":           `IN (@)`,
			"for_update":   `FOR UPDATE`,
			"materialized": ``,
			"counted":      `, revision = revision + 1`,
			"durably":      `true`, // no session can change that: see Inspect
			"confirming":   `false`,

			"impatiently": `true`,
		},
		Bind:       bind,
		Split:      split,
		Hurry:      `SET SESSION innodb_lock_wait_timeout = 1`,
		Claim:      claimSQL,
		Committing: `SELECT IS_USED_LOCK(` + keyLock(o, "$1", "$2", "$3") + `) IS NOT NULL`,
		Keys:       keySQL,
		Group:      &groupSQL,

		CountMigrationTables: `SELECT count(*) FROM information_schema.tables
			WHERE table_schema = DATABASE() AND table_name = CONCAT(CONVERT($1 USING utf8mb4), '_migrations')`,
		Identify: `SELECT 'mysql', DATABASE()`,
		Lock:     `SET ` + assert(`GET_LOCK(`+lockName(`$1`)+`, 31536000)`, "the wait for a lock was interrupted"),
		TryLock:  `SELECT GET_LOCK(` + lockName(`$1`) + `, 0) <=> 1`,

		EstimateKeys: `SELECT table_rows FROM information_schema.tables
			WHERE table_schema = DATABASE() AND table_name = '` + o.Schema + `_processed_events'`,

		LongestSchema: longestSchema, MicroTimes: true, LoneWrites: true, LimitsIdling: true,
	}
}

// lockName returns the name of a lock for GET_LOCK, which is the whole server's. The
// session keeps such a lock until its settings are restored.
func lockName(parts ...string) string {
	return `CONCAT('oncemill', SHA2(CONCAT_WS(x'00', CAST(DATABASE() AS BINARY), ` + strings.Join(parts, ", ") + `), 224))`
}

// split cuts a script where a semicolon ends a line. Few connections allow several statements at once.
func split(script string) []string {
	return strings.Split(strings.TrimSuffix(strings.TrimSpace(script), ";"), ";\n")
}
