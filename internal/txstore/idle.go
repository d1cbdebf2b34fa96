package txstore

import (
	"cmp"
	"time"
)

// defaultIdleTimeout is twice the time that a Worker gives a handler.
const defaultIdleTimeout = 2 * time.Minute

// limitIdling returns an expression that has PostgreSQL end the session if this
// transaction says nothing for so many milliseconds, unless the server is stricter
// already. A frozen process would otherwise hold its locks for ever.
func limitIdling(millis string) string {
	const setting = `'idle_in_transaction_session_timeout'`
	return `CASE WHEN current_setting(` + setting + `)::interval NOT BETWEEN '1 ms' AND ` + millis + `::bigint * interval '1 ms'
		THEN set_config(` + setting + `, ` + millis + `::bigint::text, true) END`
}

// IdleTimeout returns how long a handler's transaction may idle on PostgreSQL.
func (s *Store) IdleTimeout() time.Duration { return cmp.Or(s.options.IdleTimeout, defaultIdleTimeout) }

// limitOwnIdling is for a transaction that never waits long for users' code.
func (s *Store) limitOwnIdling() Statement {
	return Statement{`SELECT ` + limitIdling("$1"), []any{min(s.IdleTimeout(), Timeout).Milliseconds()}}
}
