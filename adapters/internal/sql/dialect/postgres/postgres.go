// Package postgres is the dialect of PostgreSQL.
package postgres

import (
	"embed"
	"fmt"
	"strconv"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

//go:embed migrations
var migrations embed.FS

// Dialect implements [session.Dialect].
type Dialect struct{}

// SQL implements [engine.Dialect].
func (Dialect) SQL(o engine.Options) engine.SQL {
	return engine.SQL{
		Migrations: migrations,
		Letters:    engine.WithReturning(),
		Macros: map[string]string{
			"open":      `closed_at IS NULL`,
			"closed":    `closed_at IS NOT NULL`,
			"owed":      `outcome IN ('failed', 'held-back', 'not-run')`,
			"by":        ``,
			"or_update": `ON CONFLICT (@) DO UPDATE SET`,
			"bigint":    `CAST(@ AS bigint)`,
			"div":       `/`,
			// A planner that cannot see the limit prefers the index, and one that can may sort all that follows.
			"limit": `LIMIT (SELECT CAST(@ AS integer))`,

			"table":      `"` + o.Schema + `".@`,
			"now":        `now()`,
			"now+":       `({now} + {duration @::bigint})`,
			"duration":   `@ * interval '1 microsecond'`,
			"micros":     `(extract(epoch FROM @) * 1000000)::bigint`,
			"bytes":      `@::bytea`,
			"in":         `= ANY (ARRAY(SELECT json_array_elements_text(CAST(@ AS text)::json)::bigint))`,
			"for_update": `FOR NO KEY UPDATE`,
			"durably":    durably(o),
			"confirming": confirming,

			"materialized": `MATERIALIZED`,
			"counted":      ``,
			"impatiently":  `set_config('lock_timeout', '1s', true) IS NOT NULL`,
		},

		// lock_timeout bounds the wait for a copy, and the handler's own is put back once the
		// key is ours. A function would read better, but PL/pgSQL costs more than the insert.
		Claim: `
	INSERT INTO {processed_events} (consumer, scope, id, fingerprint, processed_at, expires_at)
	VALUES ($1, $2, $3, $4, CASE WHEN num_nulls(
		set_config('oncemill.lock_timeout', current_setting('lock_timeout'), true), set_config('lock_timeout', $6, true),
		` + limitIdling(o.IdleTimeout) + `, {durably}) >= 0 THEN {now} END, {now+$5})
	ON CONFLICT DO NOTHING
	RETURNING CASE WHEN set_config('lock_timeout', current_setting('oncemill.lock_timeout'), true) IS NOT NULL THEN processed_at END`,

		// IF NOT EXISTS would need the right to create schemas, even if this one is there.
		CreateSchema: `DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = '` + o.Schema + `') THEN
        CREATE SCHEMA "` + o.Schema + `";
    END IF;
END $$;
`,
		CountMigrationTables: `SELECT count(*) FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'migrations'`,
		Identify:             `SELECT 'postgres', current_database()::text`,
		Lock:                 `SELECT pg_advisory_xact_lock($1)`,
		TryLock:              `SELECT pg_try_advisory_xact_lock($1)`,

		// A ctid finds a row quickly, but repeats across partitions.
		Keys: engine.OnConflict(func(table, batch string) string {
			return `WITH batch (part, place) AS MATERIALIZED (SELECT tableoid, ctid` + batch + ` FOR UPDATE SKIP LOCKED)
				DELETE FROM ` + table + `
				WHERE ctid = ANY (ARRAY(SELECT place FROM batch)) AND ((tableoid, ctid) IN (SELECT * FROM batch)) IS TRUE`
		}),
		EstimateKeys: `SELECT sum(reltuples)::bigint FROM pg_catalog.pg_class WHERE relkind = 'r' AND oid IN (
			SELECT '{processed_events}'::regclass UNION SELECT relid FROM pg_partition_tree('{processed_events}'))`,

		LoneWrites: true, LimitsIdling: true, Group: groupSQL(o), Outbox: outbox{},
	}
}

// limitIdling returns an expression that has PostgreSQL end the session if this
// transaction says nothing for so long, unless the server is stricter already. A
// frozen process would otherwise hold its locks for ever.
func limitIdling(limit time.Duration) string {
	return fmt.Sprintf(`CASE WHEN current_setting(%[1]s) = '0' OR current_setting(%[1]s)::interval > '%[2]d ms'
		THEN set_config(%[1]s, '%[2]d', true) END`, `'idle_in_transaction_session_timeout'`, limit.Milliseconds())
}

// limitOwnIdling is for a transaction that never waits long for users' code.
func limitOwnIdling(o engine.Options) string {
	return `SELECT ` + limitIdling(min(o.IdleTimeout, engine.Timeout))
}

func groupSQL(o engine.Options) *engine.GroupSQL {
	milliseconds := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	return &engine.GroupSQL{
		// A handler that ended the transaction by SQL would part its neighbours' keys from
		// their writes. A commit has to run the query of a held cursor, and this one fails, so
		// none succeeds until it is closed. After a rollback there is no cursor to close.
		Begin: func(lock, statement time.Duration) []engine.Statement {
			return []engine.Statement{
				{SQL: limitOwnIdling(o)},
				{SQL: `SELECT set_config('lock_timeout', $1, true), set_config('statement_timeout', $2, true)`,
					Args: []any{milliseconds(lock), milliseconds(statement)}},
				{SQL: `DECLARE oncemill_seal CURSOR WITH HOLD FOR SELECT current_setting('oncemill: a handler cannot commit its group')`},
			}
		},

		// The fixed order keeps two groups' claims from deadlocking. A key that
		// another transaction committed after this statement began is in neither half.
		Claim: `
		WITH new AS (
			INSERT INTO {processed_events} (processed_at, expires_at, consumer, scope, id, fingerprint)
			SELECT now(), now() + {duration retention}, $1, $2, id, fingerprint
			FROM unnest($3::bytea[], $4::bytea[], $5::bigint[]) AS wanted (id, fingerprint, retention)
			ORDER BY id
			ON CONFLICT DO NOTHING
			RETURNING id)
		SELECT id, false, now(), NULL::bytea, NULL::bytea, false FROM new
		UNION ALL
		SELECT known.id, true, e.processed_at, e.fingerprint, e.result, ` + hasStandby + `
		FROM (SELECT unnest($3::bytea[]) EXCEPT SELECT id FROM new) AS known (id),
		LATERAL (SELECT * FROM {processed_events} WHERE consumer = $1 AND scope = $2 AND id = known.id LIMIT 1) e`,

		// Coming last, {durably} also undoes what one handler may have set for its own commit.
		End: []string{`SELECT {durably}`, `CLOSE oncemill_seal`},
	}
}
