package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// A row that is visible may not be durable. PostgreSQL shows a commit whose wait
// for the synchronous standby was cut short, and a failover then loses it. So whoever
// acts on a row that it has found first commits a write of its own, which waits for
// all that came before it. The write is in the transaction that found the row: any
// other might reach another server.

const (
	// hasStandby is asked each time, since a reload can change it.
	hasStandby = `current_setting('synchronous_standby_names') <> ''`

	// raiseSettings is always true. It has the transaction's commit wait for the disk
	// and the standby, and lets through the warning that [WaitWasCanceled] looks for.
	raiseSettings = `num_nulls(
		CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) END,
		CASE WHEN current_setting('client_min_messages') = 'error' THEN set_config('client_min_messages', 'warning', true) END) >= 0`

	// confirming locks the row if there is a synchronous standby, so that the commit waits
	// for it. The lock is the weakest, and keeps out only a delete.
	confirming = `coalesce((
		SELECT {durably} FROM {@}
		WHERE ` + hasStandby + ` AND consumer = found.consumer AND scope = found.scope AND id = found.id
		FOR KEY SHARE), false)`

	isReadOnlyNow = `current_setting('transaction_read_only') = 'on'`
)

// ErrWaitCanceled is a commit that only the primary is known to have.
var ErrWaitCanceled = engine.OutcomeUnknown(errors.New("the commit's wait for the synchronous standby was canceled"))

func durably(o engine.Options) string {
	if o.AllowDataLoss {
		return "true"
	}
	return raiseSettings
}

// PrepareWrite implements [engine.Dialect].
func (Dialect) PrepareWrite(ctx context.Context, q engine.Querier, o engine.Options) error {
	ctx, cancel := context.WithTimeout(ctx, engine.Timeout)
	defer cancel()
	var readOnly bool
	setup := engine.Statement{SQL: limitOwnIdling(o) + `, ` + durably(o) + `, ` + isReadOnlyNow}
	if err := engine.QueryRow(ctx, q, setup, new(*string), new(bool), &readOnly); err != nil || !readOnly {
		return err
	}
	return errReadOnly
}

// settings names the first table that a crash would empty, and the first
// right that the role lacks. Not every program uses the outbox, or has rights on it.
const settings = `
	WITH ours AS (
		SELECT c.oid, c.relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1 AND c.relname IN ('processed_events', 'prune_marks', 'dead_letters', 'letter_history',
			'failures', 'workers', 'consumers', 'counts', 'troubles', 'leases', 'lease_prune_marks', 'runs', 'steps', 'outbox'))
	SELECT ` + isReadOnlyNow + `, current_setting('fsync') = 'on',
		coalesce((SELECT min(c.relname::text) FROM ours, pg_catalog.pg_class c WHERE c.relpersistence = 'u'
			AND c.oid IN (SELECT ours.oid UNION ALL SELECT relid FROM pg_partition_tree(ours.oid))), ''),
		coalesce((SELECT min(privilege || ' on ' || relname) FROM ours, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
			WHERE relname <> 'outbox' AND NOT has_table_privilege(oid, privilege)), '')`

// Inspect implements [engine.Dialect].
func (Dialect) Inspect(ctx context.Context, q engine.Querier, o engine.Options) (engine.Finding, error) {
	var (
		readOnly, fsync  bool
		unlogged, denied string
	)
	switch err := engine.QueryRow(ctx, q, engine.Statement{SQL: settings, Args: []any{o.Schema}}, &readOnly, &fsync, &unlogged, &denied); {
	case err != nil:
		return engine.Finding{}, err
	case readOnly:
		return engine.Finding{}, errReadOnly
	case !fsync && !o.AllowDataLoss:
		return engine.NotDurable("fsync is off", "turn it on"), nil
	case unlogged != "" && !o.AllowDataLoss:
		return engine.NotDurable("the table "+unlogged+" is unlogged", "use ALTER TABLE to SET LOGGED"), nil
	case denied != "":
		return engine.Finding{Fitness: engine.FitToWrite, Flaw: fmt.Errorf("the role lacks %s: grant it SELECT, INSERT, UPDATE and DELETE on all tables in schema %q",
			denied, o.Schema)}, nil
	default:
		return engine.Finding{Fitness: engine.FitToClaim}, nil
	}
}

// WaitWasCanceled reports whether the latest notice that a *pgproto3.Frontend has
// received says that a commit's wait for the standby was canceled. If so, the
// connection must be closed, or it would go on saying so.
//
// PostgreSQL answers such a commit with success and a warning, and leaves no other
// trace. pgx tells only a callback that is set before the pool exists, so this reads
// the field that it decodes notices into.
func WaitWasCanceled(frontend reflect.Value) bool {
	value := reflect.Indirect(frontend)
	for _, field := range [...]string{"noticeResponse", "Routine"} {
		if value.Kind() != reflect.Struct {
			return false
		}
		value = value.FieldByName(field)
	}
	return value.String() == "SyncRepWaitForLSN"
}
