package postgres

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

var textsByState = map[engine.State][]string{
	"": {
		"", ";", "$", "'", `"`, "/*", "e", "SELECT $1, $2$", "UPDATE t\nSET now = clock_timestamp(), at = statement_timestamp()",
		"INSERT INTO temp (notify, set_config) VALUES ($1, 'now()') ON CONFLICT (id) DO UPDATE SET n = 1",
		"SELECT 'it''s; SET a = now()'", `SELECT E'\'; NOTIFY a'`, "SELECT $$now()$$, $a$ $$ now() $a$", `SELECT "current_timestamp", t.localtime, "NOW"(), "a""now()"`,
		"-- now()\nSELECT 1", "/* /* */ now() */ SELECT 1", "SELECT know(), now_(), é_now(), a$now()", "SELECT * FROM t FETCH FIRST ROW ONLY",
		"CREATE TABLE temp ()", "savepoint a", "rollback to savepoint oncemill_1", "ROLLBACK", "CALL pay($1)", "SELECT current_setting('app.actor')",
	},
	engine.StartTime: {
		"SELECT NOW ()", "SELECT pg_catalog.now/**/()", `SELECT "now"()`, "SELECT 1+current_timestamp(3)", "VALUES (LocalTimestamp)", "SELECT transaction_timestamp()",
		"SELECT timestamptz ' Now '", "SELECT $a$now$a$::date", "SELECT '--', now()", "SELECT '/*', now() -- */", "SELECT 1 -- '\r, now()", `SELECT "'", now()`,
		`SELECT '\', now()`, `SELECT '\'', now()`, `SELECT e'\\', now()`, "SELECT $1, a$b$, now(), $b$ $b$", `SELECT date'\', now()`,
	},
	engine.Setting:        {"set local a.b = 1", "SELECT 1; /* ; */ SET ROLE a", "RESET ALL", "SELECT set_config($1, $2, $3)", "UPDATE pg_catalog.pg_settings SET setting = 1"},
	engine.ConstraintMode: {"SET CONSTRAINTS ALL DEFERRED"},
	engine.Notification:   {"-- name: Wake :exec\nNOTIFY a", "SELECT pg_notify('a', '')", "LISTEN a"},
	engine.TemporaryTable: {"CREATE TEMP TABLE a ()", "create local temporary table a ()", `TABLE "pg_temp".a`},
	engine.Identity:       {"SELECT txid_current()", "SELECT pg_current_xact_id()::text", "UPDATE t SET n = 1 WHERE t.xmin = $1"},
	engine.AdvisoryLock:   {"SELECT pg_advisory_xact_lock(1)", "SELECT pg_try_advisory_xact_lock_shared(1)"},
	engine.Cursor:         {"DECLARE c CURSOR FOR SELECT 1", "FETCH c", "CLOSE ALL"},
	engine.Savepoint:      {"ROLLBACK TO a", "rollback work to savepoint a"},
	engine.Unreadable:     {"DO $$ BEGIN END $$", "EXECUTE pay(1)"},
}

func TestStateIn(t *testing.T) {
	for state, texts := range textsByState {
		for _, text := range texts {
			assert.Equal(t, state, Dialect{}.StateIn(text), text)
			for i := range text {
				assert.NotPanics(t, func() { Dialect{}.StateIn(text[:i]) }, text[:i])
			}
		}
	}
}
