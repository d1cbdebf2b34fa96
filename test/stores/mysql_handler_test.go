package stores_test

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// way is how a handler sends a statement.
type way func(ctx context.Context, tx *sqlstore.Transaction, query string) error

var ways = map[string]way{
	"Exec": func(ctx context.Context, _ *sqlstore.Transaction, query string) error { return testdb.Run(ctx, query) },
	"Query": func(ctx context.Context, tx *sqlstore.Transaction, query string) error {
		if err := tx.QueryRowContext(ctx, query).Scan(new(any)); !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		return nil
	},
	"Prepare": func(ctx context.Context, tx *sqlstore.Transaction, query string) error {
		statement, err := tx.PrepareContext(ctx, query)
		if err == nil {
			defer statement.Close()
			_, err = statement.ExecContext(ctx)
		}
		return err
	},
	"Unwrap": func(ctx context.Context, tx *sqlstore.Transaction, query string) error {
		_, err := tx.Unwrap().ExecContext(ctx, query)
		return err
	},
}

// trap is a MySQL database with the accounts 1 and 2, on which a call runs alone or between two others.
type trap struct {
	grouped
	inGroup bool
}

func eachTrap(t *testing.T, test func(*testing.T, trap)) {
	t.Helper()
	t.Parallel()
	for name, inGroup := range map[string]bool{"alone": false, "in a group": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t, testdb.MySQL)
			db.Exec(t, "CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL)")
			db.Exec(t, "INSERT INTO accounts VALUES (1, 0), (2, 0)")
			db.Exec(t, "CREATE TABLE old (n int) ENGINE = MyISAM")
			test(t, trap{openGrouped(t, db, "mysql"), inGroup})
		})
	}
}

// spring runs c on empty tables, after it has written its ID to the ledger. It returns the neighbours.
func (p *trap) spring(t *testing.T, c *call) (neighbours []*call) {
	t.Helper()
	p.grouped = p.reset(t)
	handle := c.handle
	c.Key.Consumer, c.Wait = "billing", patience
	c.handle = func(ctx context.Context, tx *sqlstore.Transaction) error {
		if err := testdb.Write(ctx, c.Key.ID); err != nil {
			return err
		}
		return handle(ctx, tx)
	}
	if p.inGroup {
		neighbours = events("a", "z")
		p.together(neighbours[0], c, neighbours[1])
		return neighbours
	}
	var err error
	p.Store, err = sqlstore.New(p.pool, sqlstore.MySQL, sqlstore.Config{Schema: p.db.Schema})
	require.NoError(t, err)
	p.do(c)
	return nil
}

// deadlock has send lose a deadlock in the statement that wants account 2.
func (p *trap) deadlock(ctx context.Context, send func() error) error {
	other, err := p.db.SQL.BeginTx(p.t.Context(), nil)
	require.NoError(p.t, err)
	defer func() { require.NoError(p.t, other.Rollback()) }()

	// InnoDB rolls back the transaction that has written less, unless only the other could be undone in full.
	_, err = other.ExecContext(ctx, "INSERT INTO old VALUES (0)")
	require.NoError(p.t, err)
	_, err = other.ExecContext(ctx, "INSERT INTO accounts WITH RECURSIVE n (i) AS (SELECT 3 UNION SELECT i + 1 FROM n WHERE i < 100) SELECT i, 0 FROM n")
	require.NoError(p.t, err)
	_, err = other.ExecContext(ctx, "UPDATE accounts SET balance = 9 WHERE id = 2")
	require.NoError(p.t, err)
	require.NoError(p.t, testdb.Run(ctx, "UPDATE accounts SET balance = 9 WHERE id = 1"))

	const wants = "UPDATE accounts SET balance = 8 WHERE id = 1"
	won := make(chan error)
	go func() {
		_, err := other.ExecContext(p.t.Context(), wants)
		won <- err
	}()
	testkit.Until(p.t, "the other has begun to wait", func() bool {
		return len(p.db.Running(p.t, regexp.QuoteMeta(wants), 0)) > 0
	})
	err = send()
	require.ErrorContains(p.t, err, "Deadlock")
	require.NoError(p.t, <-won)
	return err
}

const wantsAccount2 = "SELECT balance FROM accounts WHERE id >= 1 FOR UPDATE"

func TestMySQLHandlerThatSwallowsADeadlockRunsAgain(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		p.db.Exec(t, "CREATE PROCEDURE pay() "+wantsAccount2)
		swallowers := map[string]way{
			"in a savepoint": func(ctx context.Context, tx *sqlstore.Transaction, query string) error {
				savepoint, err := tx.Begin(ctx)
				if err != nil {
					return err
				}
				defer func() { assert.Error(t, savepoint.Rollback()) }()
				return testdb.Run(ctx, query)
			},
		}
		if !p.inGroup {
			swallowers["in a procedure"] = func(ctx context.Context, _ *sqlstore.Transaction, _ string) error {
				return testdb.Run(ctx, "CALL pay()")
			}
		}
		maps.Copy(swallowers, ways)
		for name, send := range swallowers {
			t.Run(name, func(t *testing.T) {
				c := event("m", nil)
				c.handle = func(ctx context.Context, tx *sqlstore.Transaction) error {
					if c.runs == 1 {
						_ = p.deadlock(ctx, func() error { return send(ctx, tx, wantsAccount2) })
						assert.Error(t, send(ctx, tx, "INSERT INTO ledger VALUES ('after')"))
					}
					return nil
				}
				neighbours := p.spring(t, c)
				p.requireOnly(append(neighbours, c))
				assert.Equal(t, 2, c.runs)
				assert.Zero(t, p.db.Int(t, "SELECT sum(balance) FROM accounts"))
			})
		}
	})
}

func TestMySQLHandlerThatSwallowsAFailureCommitsNothing(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		other, err := p.db.SQL.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { require.NoError(t, other.Rollback()) }()
		_, err = other.ExecContext(t.Context(), "UPDATE accounts SET balance = 9 WHERE id = 2")
		require.NoError(t, err)
		p.grouped = openGrouped(t, p.db.With(t, "innodb_lock_wait_timeout", "1"), p.driver)

		swallow := func(send way, query, want string) {
			c := event("m", func(ctx context.Context, tx *sqlstore.Transaction) error {
				require.ErrorContains(t, send(ctx, tx, query), want)
				require.Error(t, send(ctx, tx, "INSERT INTO ledger VALUES ('after')"))
				return nil
			})
			neighbours := p.spring(t, c)
			p.requireOnly(neighbours, c)
			require.ErrorContains(t, c.err, "an earlier statement failed")
			require.ErrorContains(t, c.err, want)
			require.NotErrorIs(t, c.err, dedup.ErrUnavailable)
		}
		for _, send := range ways {
			swallow(send, "INSERT INTO accounts VALUES (1, 0)", "Duplicate entry")
		}
		swallow(ways["Query"], wantsAccount2, "Lock wait timeout") // which comes after a row
	})
}

func TestMySQLStatementThatWouldCommitIsRefused(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		p.grouped = openGrouped(t, p.db.With(t, "multiStatements", "true"), p.driver)
		refuse := func(send way, query string) {
			c := event("m", func(ctx context.Context, tx *sqlstore.Transaction) error {
				assert.Error(t, send(ctx, tx, query), query)
				return nil
			})
			neighbours := p.spring(t, c)
			p.requireOnly(neighbours, c)
			require.ErrorContains(t, c.err, "would have ended the transaction", query)
		}
		for _, send := range ways {
			refuse(send, "CREATE TABLE IF NOT EXISTS accounts (id int)")
		}
		for _, query := range []string{"SELECT 1; TRUNCATE accounts", "SET autocommit = 1", "BEGIN", "/*!40000 TRUNCATE accounts */"} {
			refuse(ways["Exec"], query)
		}
		assert.Equal(t, 2, p.db.Int(t, "SELECT count(*) FROM accounts"))
	})
}

func TestMySQLProcedureThatCommitsFailsForGood(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		p.db.Exec(t, "CREATE PROCEDURE behaves() BEGIN SELECT 1; SELECT 2, 3; END")
		p.db.Exec(t, "CREATE PROCEDURE commits() BEGIN START TRANSACTION; SELECT 1; COMMIT; END")
		p.db.Exec(t, "CREATE PROCEDURE commits_and_deadlocks() BEGIN COMMIT; SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END")

		c := event("m", func(ctx context.Context, tx *sqlstore.Transaction) error {
			rows, err := tx.QueryContext(ctx, "CALL behaves()")
			if err != nil {
				return err
			}
			defer rows.Close()
			var first, second, third int
			assert.True(t, rows.Next() && rows.Scan(&first) == nil && !rows.Next())
			assert.True(t, rows.NextResultSet() && rows.Next() && rows.Scan(&second, &third) == nil)
			assert.Equal(t, []int{1, 2, 3}, []int{first, second, third})
			return rows.Err()
		})
		neighbours := p.spring(t, c)
		p.requireOnly(append(neighbours, c))

		for _, query := range []string{"CALL commits()", "CALL commits_and_deadlocks()"} {
			for _, send := range []way{ways["Exec"], ways["Query"]} {
				c := event("m", func(ctx context.Context, tx *sqlstore.Transaction) error { _ = send(ctx, tx, query); return nil })
				neighbours := p.spring(t, c)
				require.ErrorContains(t, c.err, "a part of its work may be kept")
				assert.True(t, dedup.IsPermanent(c.err), "or its next delivery would be acked as a duplicate")
				p.db.Exec(t, "DELETE FROM ledger WHERE event = 'm'")
				p.requireOnly(neighbours)
			}
		}
	})
}

func TestMySQLWriteThatCannotRollBackIsNeverRepeated(t *testing.T) {
	errBug := errors.New("bug")
	eachTrap(t, func(t *testing.T, p trap) {
		p.db.Exec(t, "CREATE VIEW veiled AS SELECT n FROM old") // or the write would not be sent
		for name, then := range map[string]func(context.Context, *sqlstore.Transaction) error{
			"an error": func(context.Context, *sqlstore.Transaction) error { return errBug },
			"a panic":  func(context.Context, *sqlstore.Transaction) error { panic(errBug) },
			"a deadlock": func(ctx context.Context, _ *sqlstore.Transaction) error {
				return p.deadlock(ctx, func() error { return testdb.Run(ctx, wantsAccount2) })
			},
			"a savepoint": func(ctx context.Context, tx *sqlstore.Transaction) error {
				savepoint, err := tx.Begin(ctx)
				if err == nil {
					_ = savepoint.Rollback()
				}
				return err
			},
		} {
			t.Run(name, func(t *testing.T) {
				p.db.Exec(t, "DELETE FROM old")
				c := event("m", func(ctx context.Context, tx *sqlstore.Transaction) error {
					return errors.Join(testdb.Run(ctx, "INSERT INTO veiled VALUES (1)"), then(ctx, tx))
				})
				neighbours := p.spring(t, c)
				assert.Equal(t, 1, p.db.Int(t, "SELECT sum(n) FROM old"))
				failed := []*call{c}
				if p.inGroup { // the server does not say whose write it was
					failed, neighbours = append(failed, neighbours[0]), neighbours[1:]
				}
				for _, c := range failed {
					require.ErrorContains(t, c.err, "cannot roll back")
					assert.True(t, dedup.IsPermanent(c.err))
				}
				p.requireOnly(neighbours, failed...)
			})
		}
	})
}

// Without autocommit, any query leaves a transaction open on its connection, with a snapshot.
func TestMySQLHandlerNeverInheritsATransaction(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	pool := db.With(t, "autocommit", "0").Connect(t)
	pool.SetMaxOpenConns(1)
	store, err := sqlstore.New(pool, sqlstore.MySQL, sqlstore.Config{Schema: db.Schema})
	require.NoError(t, err)
	require.NoError(t, store.Check(t.Context()))
	require.NoError(t, pool.QueryRowContext(t.Context(), "SELECT count(*) FROM ledger").Scan(new(int)))

	require.NoError(t, handle(t, store, func(ctx context.Context, tx *sqlstore.Transaction) error {
		for want := 1; want <= 2; want++ {
			db.Exec(t, "INSERT INTO ledger VALUES ('other')")
			var seen int
			require.NoError(t, tx.QueryRowContext(ctx, "SELECT count(*) FROM ledger").Scan(&seen))
			assert.Equal(t, want, seen, "at READ COMMITTED")
		}
		_, err := tx.PrepareContext(ctx, "SELECT 1")
		return err
	}))

	var autocommit bool
	require.NoError(t, pool.QueryRowContext(t.Context(), "SELECT @@autocommit").Scan(&autocommit))
	assert.False(t, autocommit)
	count := func(name string) (n int) {
		require.NoError(t, pool.QueryRowContext(t.Context(), "SHOW SESSION STATUS LIKE '"+name+"'").Scan(&name, &n))
		return n
	}
	assert.Equal(t, count("Com_stmt_prepare"), count("Com_stmt_close"), "the handler's prepared statement is closed")
}
