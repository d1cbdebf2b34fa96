package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// statementLimit is in milliseconds on MySQL, where it stops only queries, and in seconds on MariaDB.
const statementLimit = `/*!80000 @@max_execution_time */ /*M! @@max_statement_time */`

// groupSettings wait for a lock as briefly as MySQL can. The statement of a member that is given up on
// goes on in the server, and keeps its neighbours' locks until it ends.
var groupSettings = []setting{{"@@innodb_lock_wait_timeout", "1"}, {"@@lock_wait_timeout", "1"}, {statementLimit, statementLimit}}

// A group needs no seal, since it runs only plain statements. Its claim is several, which BeginShared
// builds: Claim only brings it the table's name and the clock.
var groupSQL = engine.GroupSQL{
	Begin: func(_, statement time.Duration) []engine.Statement {
		return []engine.Statement{{SQL: fmt.Sprintf(`SET %s = /*!80000 %d */ /*M! %.3f */`, statementLimit, statement.Milliseconds(), statement.Seconds())}}
	},
	Claim: "{processed_events}\n{now}",
}

// BeginShared implements [session.Sharer].
func (d *database) BeginShared(ctx context.Context, isolation sql.IsolationLevel, setup []engine.Statement, claim engine.Statement,
	each func(engine.Row) error,
) (*session.Session, error) {
	s, err := d.begin(ctx, d.groups[isolation])
	if err != nil {
		return nil, err
	}
	s.Prepared = map[string]*sql.Stmt{}

	c := d.groupClaim(s, claim)
	for _, statement := range setup {
		if err == nil {
			_, err = c.q.Exec(ctx, statement)
		}
	}
	if err == nil {
		err = c.run(ctx, isolation, each)
	}
	if err != nil {
		s.Close(ctx, err)
		return nil, err
	}
	return s, nil
}

// groupClaim takes the named lock of each key, as a lone claim does. While it has that, nobody else
// inserts the key, so it can look first and then insert what is missing.
type groupClaim struct {
	engine.GroupKeys
	q            engine.Querier
	database     *database
	table, clock string
}

func (d *database) groupClaim(s *session.Session, claim engine.Statement) groupClaim {
	table, clock, _ := strings.Cut(claim.SQL, "\n")
	return groupClaim{engine.KeysOf(claim), session.Querier{DB: s.Tx}, d, table, clock}
}

func (c groupClaim) run(ctx context.Context, isolation sql.IsolationLevel, each func(engine.Row) error) error {
	var (
		takes  = make([]string, len(c.IDs))
		locked []byte // '1' for each key whose lock it has got
		now    int64
	)
	for i, id := range c.IDs {
		takes[i] = `GET_LOCK('` + string(c.database.lockOf(c.Consumer, c.Scope, id)) + `', 0) <=> 1`
	}
	lock := engine.Statement{SQL: `SELECT ` + c.clock + `, CONCAT(` + strings.Join(takes, ", ") + `)`}
	if err := engine.QueryRow(ctx, c.q, lock, &now, &locked); err != nil {
		return err
	}

	var ours, missing []int
	for i, id := range c.IDs {
		if locked[i] == '1' {
			ours = append(ours, i)
		} else if err := each(answer{id: id, at: now, alone: true}); err != nil { // to wait for its copy
			return err
		}
	}
	known, err := c.lookUp(ctx, ours, each)
	if err == nil && isolation == sql.LevelSerializable { // where the query has locked the gaps for other keys too
		_, err = c.q.Exec(ctx, engine.Statement{SQL: "ROLLBACK"})
	}
	for _, i := range ours {
		if err == nil && !known[string(c.IDs[i])] {
			missing, err = append(missing, i), each(answer{id: c.IDs[i], at: now})
		}
	}
	if err != nil || len(missing) == 0 {
		return err
	}

	insert := `INSERT INTO ` + c.table + ` (consumer, scope, id, fingerprint, processed_at, expires_at) VALUES %s`
	_, err = c.q.Exec(ctx, c.statement(insert, missing, func(id, fingerprint, retention string) string {
		return fmt.Sprintf("($1, $2, %s, %s, %d, %[3]d + %s)", id, fingerprint, now, retention)
	}))
	return err
}

func (c groupClaim) lookUp(ctx context.Context, keys []int, each func(engine.Row) error) (known map[string]bool, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	known = map[string]bool{}
	query := `SELECT id, processed_at, fingerprint, result FROM ` + c.table + ` FORCE INDEX (PRIMARY) WHERE consumer = $1 AND scope = $2 AND id IN (%s)`
	err = c.q.Query(ctx, c.statement(query, keys, func(id, _, _ string) string { return id }), func(row engine.Row) error {
		found := answer{duplicate: true}
		if err := row.Scan(&found.id, &found.at, &found.fingerprint, &found.result); err != nil {
			return err
		}
		known[string(found.id)] = true
		return each(found)
	})
	return known, err
}

// statement puts an item for each of these keys in place of %s. An item is given the key's placeholders.
func (c groupClaim) statement(format string, keys []int, item func(id, fingerprint, retention string) string) engine.Statement {
	args, items := []any{c.Consumer, c.Scope}, make([]string, len(keys))
	for n, i := range keys {
		items[n] = item(fmt.Sprint("$", len(args)+1), fmt.Sprint("$", len(args)+2), fmt.Sprint("$", len(args)+3))
		args = append(args, c.IDs[i], c.Fingerprints[i], c.Retentions[i])
	}
	return bind(engine.Statement{SQL: fmt.Sprintf(format, strings.Join(items, ", ")), Args: args})
}

// answer is a row of [engine.GroupSQL.Claim].
type answer struct {
	id                  []byte
	duplicate           bool
	at                  int64
	fingerprint, result []byte
	alone               bool
}

func (a answer) Scan(dest ...any) error {
	*dest[0].(*[]byte), *dest[1].(*bool) = a.id, a.duplicate
	*dest[3].(*[]byte), *dest[4].(*[]byte), *dest[5].(*bool) = a.fingerprint, a.result, a.alone
	return dest[2].(sql.Scanner).Scan(a.at)
}
