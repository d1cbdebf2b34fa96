package txstore

import (
	"cmp"
	"context"
	"fmt"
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

// SetIdleTimeout sets how long a transaction may idle; zero is the default. It
// must come before any call to the database.
func (s *Store) SetIdleTimeout(d time.Duration) error {
	if d != 0 && (d < time.Second || d > maxWait) {
		return fmt.Errorf("IdleTimeout is %v; it must be from 1s to %v", d, maxWait.Truncate(time.Hour))
	}
	s.idleTimeout = d
	return nil
}

// IdleTimeout returns how long a handler's transaction may idle on PostgreSQL.
func (s *Store) IdleTimeout() time.Duration { return cmp.Or(s.idleTimeout, defaultIdleTimeout) }

// limitOwnIdling is for a transaction that never waits long for users' code.
func (s *Store) limitOwnIdling() Statement {
	return Statement{`SELECT ` + limitIdling("$1"), []any{min(s.IdleTimeout(), Timeout).Milliseconds()}}
}

// write is [Driver.Write], with a limit on idling.
func (s *Store) write(ctx context.Context, fn func(Querier) error) error {
	return s.driver.Write(ctx, func(q Querier) error {
		if s.schema.dialect == Postgres {
			bounded, cancel := context.WithTimeout(ctx, Timeout)
			defer cancel()
			if _, err := q.Exec(bounded, s.limitOwnIdling()); err != nil {
				return err
			}
		}
		return fn(q)
	})
}
