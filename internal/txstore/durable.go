package txstore

import (
	"errors"
	"reflect"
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
)

// ErrWaitCanceled is a commit that only the primary is known to have.
var ErrWaitCanceled = OutcomeUnknown(errors.New("the commit's wait for the synchronous standby was canceled"))

// durably returns a condition that is true, and makes its transaction's commit
// durable. On SQLite that has to be seen to before the transaction begins.
func (s *Store) durably() string {
	if s.schema.dialect == SQLite || s.options.AllowDataLoss {
		return "true"
	}
	return raiseSettings
}

// confirming returns a column for a query that reads a table of keys as "found".
// If there is a synchronous standby, it locks the row, so that the commit waits for
// the standby, and is true. The lock is the weakest, and keeps out only a delete.
func (s *Store) confirming(table string) string {
	return s.schema.Pick(`coalesce((
		SELECT `+s.durably()+` FROM `+table+`
		WHERE `+hasStandby+` AND consumer = found.consumer AND scope = found.scope AND id = found.id
		FOR KEY SHARE), false)`, "false")
}

// confirmingIfAllowed is confirming for a lookup, which a role that cannot write may
// make too. Such a role cannot close a letter over what it finds.
func (s *Store) confirmingIfAllowed(table string) string {
	if found := s.fitness(); found != unfit && found < fitToClaim { // another call may have just failed
		return "false"
	}
	return s.confirming(table)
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
