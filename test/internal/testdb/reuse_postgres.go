package testdb

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oncemill/oncemill/internal/testkit"
)

var postgresSpares shelf

// postgresShape differs after any DDL or grant in the schema $1, and once the planner knows
// something of a table. It is blank for a user who may not reset statistics.
const postgresShape = `
	WITH space AS (SELECT oid, xmin FROM pg_namespace WHERE nspname = $1::text AND current_setting('is_superuser') = 'on'),
	relations AS (SELECT oid, xmin, reltuples FROM pg_class WHERE relnamespace = (SELECT oid FROM space))
	SELECT concat(
		(SELECT xmin FROM space),
		(SELECT array_agg((xmin, reltuples) ORDER BY oid) FROM relations),
		(SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = ANY (ARRAY(SELECT oid FROM relations))), ' ',
		(SELECT sum(xmin::text::bigint) FROM pg_trigger WHERE tgrelid = ANY (ARRAY(SELECT oid FROM relations))), ' ',
		(SELECT sum(xmin::text::bigint) FROM pg_constraint WHERE conrelid = ANY (ARRAY(SELECT oid FROM relations))), ' ',
		(SELECT sum(xmin::text::bigint) FROM pg_proc WHERE oid = ANY (ARRAY(
			SELECT objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = (SELECT oid FROM space)))))`

// postgresReset empties the schema {old} and renames it {new}. As DROP would, it waits for the
// test's last transactions, and leaves nothing for a straggler to write to.
const postgresReset = `DO $$
DECLARE
	space oid := '{old}'::regnamespace;
	tables regclass[] := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = space AND relkind = 'r' AND relname <> 'migrations');
	used regclass[];
	definition text;
BEGIN
	EXECUTE 'LOCK ' || array_to_string(tables, ', ');
	used := ARRAY(SELECT t FROM unnest(tables) t WHERE pg_relation_size(t) > 0);
	IF cardinality(used) > 0 THEN
		EXECUTE 'TRUNCATE ' || array_to_string(used, ', ') || ' CASCADE';
		PERFORM pg_stat_reset_single_table_counters(t) FROM unnest(used) t;
	END IF;
	PERFORM setval(oid, 1, false) FROM pg_class WHERE relnamespace = space AND relkind = 'S';

	ALTER SCHEMA {old} RENAME TO {new};
	FOR definition IN SELECT pg_get_functiondef(objid) FROM pg_depend
		WHERE refclassid = 'pg_namespace'::regclass AND refobjid = space AND classid = 'pg_proc'::regclass
	LOOP
		EXECUTE replace(definition, '{old}', '{new}');
	END LOOP;
END $$`

func reusedPostgres(tb testing.TB, kind Kind) *DB {
	tb.Helper()
	serverURL := testkit.PostgresURL(tb)
	taken, migrated := postgresSpares.take()
	own := testkit.PostgresSchema(tb, serverURL, taken.schema)
	db := &DB{kind, *own} // a copy, which the test may change
	shape := func(schema string) string { return selectText(tb, own, postgresShape, schema)[0][0] }
	versions := func() string {
		return fmt.Sprint(selectText(tb, own, "SELECT * FROM "+own.Table("migrations")+" ORDER BY version"))
	}
	if !migrated {
		db.migrate(tb)
		taken.shape = shape(own.Schema)
	}
	applied := versions()

	tb.Cleanup(func() {
		if tb.Failed() || strings.TrimSpace(taken.shape) == "" || shape(own.Schema) != taken.shape || versions() != applied {
			return
		}
		next := testkit.NewSchema()
		own.Exec(tb, strings.NewReplacer("{old}", own.Schema, "{new}", next).Replace(postgresReset))
		postgresSpares.put(spare{next, shape(next)})
	})
	return db
}
