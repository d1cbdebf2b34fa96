package stores_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// MariaDB answers every DO with success, even one whose deadlock has rolled the transaction back.
func TestMySQLFailureInADoIsSeen(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		c := event("m", nil)
		c.handle = func(ctx context.Context, tx *sqlstore.Transaction) error {
			if c.runs == 1 {
				_ = p.deadlock(ctx, func() error { return testdb.Run(ctx, "DO (SELECT balance FROM accounts WHERE id = 2 FOR UPDATE)") })
				return nil
			}
			savepoint, err := tx.Begin(ctx)
			if err != nil {
				return err
			}
			require.Error(t, testdb.Run(ctx, "INSERT INTO accounts VALUES (1, 0)"))
			return errors.Join(savepoint.Rollback(), testdb.Run(ctx, "DO 1")) // which is not to blame for that
		}
		neighbours := p.spring(t, c)
		p.requireOnly(append(neighbours, c))
		assert.Equal(t, 2, c.runs)

		p.grouped = openGrouped(t, p.db.With(t, "multiStatements", "true"), p.driver)
		const fails = "DO (SELECT id FROM accounts)"
		p.db.Exec(t, "CREATE PROCEDURE fails() "+fails)
		for query, want := range map[string]string{
			fails:                               "more than 1 row",
			"SELECT 1; " + fails:                "more than 1 row",
			"/*! " + fails + " */":              "more than 1 row",
			"CALL fails()":                      "more than 1 row",
			fails + "; SELECT id FROM accounts": "send the DO by itself",
		} {
			c = event("m", running(query))
			p.requireOnly(p.spring(t, c), c)
			require.ErrorContains(t, c.err, want, query)
		}

		p.db.Exec(t, `CREATE PROCEDURE recovers() BEGIN
			DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; INSERT INTO accounts VALUES (1, 0); END`)
		p.db.Exec(t, `CREATE PROCEDURE gives_up() BEGIN
			DECLARE EXIT HANDLER FOR SQLEXCEPTION SET @gave_up = 1; INSERT INTO accounts VALUES (1, 0); END`)
		for _, query := range []string{"CALL recovers()", "CALL gives_up()"} {
			c = event("m", running(query))
			p.requireOnly(append(p.spring(t, c), c))
		}
	})
}

func TestMySQLSettingOfAMemberDoesNotReachItsNeighbours(t *testing.T) {
	t.Parallel()
	g := openGrouped(t, testdb.New(t, testdb.MySQL), "mysql")
	for _, set := range []string{"SET @@foreign_key_checks = 0", "SET @n = 1, foreign_key_checks = 0"} {
		g := g.reset(t)
		calls := events("a", "sets", "z")
		calls[1].handle = func(ctx context.Context, _ *sqlstore.Transaction) error {
			return errors.Join(testdb.Run(ctx, set), testdb.Write(ctx, "sets"))
		}
		g.together(calls...)
		g.requireOnly(calls)
		assert.LessOrEqual(t, calls[1].company, 0, set) // less if a neighbour commits meanwhile
	}
}

func TestMySQLKeysStayInOneDatabase(t *testing.T) {
	t.Parallel()
	db, other := testdb.New(t, testdb.MySQL), testdb.Empty(t, testdb.MySQL)
	tenant := *other
	tenant.Schema = db.Schema
	require.NoError(t, tenant.Open(t, testdb.Options{}).Migrate(t.Context()))

	pool := db.Connect(t)
	pool.SetMaxOpenConns(1)
	store, err := sqlstore.New(pool, sqlstore.MySQL, sqlstore.Config{Schema: db.Schema})
	require.NoError(t, err)
	mustApply(t, store, "a")

	_, err = pool.ExecContext(t.Context(), "USE "+other.Schema)
	require.NoError(t, err)
	assert.True(t, mustApply(t, store, "a").Duplicate, "on a connection that was left in another database")

	_, err = do(t.Context(), store, "b", func(ctx context.Context) error { return testdb.Run(ctx, "USE "+other.Schema) })
	require.ErrorContains(t, err, "USE", "or its result and its messages would go there")
	assert.False(t, mustApply(t, store, "b").Duplicate)
}

func TestMySQLProcedureThatCommitsIsNoticedWithItsRowsOpen(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		p.db.Exec(t, "CREATE PROCEDURE commits() BEGIN COMMIT; SELECT 1; END")
		c := event("m", func(ctx context.Context, tx *sqlstore.Transaction) error {
			ctx, cancel := context.WithCancel(ctx) // as the middleware does
			defer cancel()
			tx.QueryRowContext(ctx, "CALL commits()")
			return testdb.Write(ctx, "skipped")
		})
		p.spring(t, c)
		require.Error(t, c.err)
		requireTorn(t, p.grouped, "m")
	})
}

// requireTorn checks that no way of asking takes the key for a processed one, until it is forgotten.
func requireTorn(t *testing.T, g grouped, id string) {
	t.Helper()
	g = g.reopen(t, sqlstore.Config{})
	alone, member, stepping := event(id, nil), event(id, nil), event(id, nil)
	g.together(alone)
	g.together(event("before", nil), member, event("after", nil))
	stepping.Request = alone.Request
	stepping.Steps = &dedup.StepConfig{}
	testkit.Until(t, "the key's lock is free", func() bool {
		g.do(stepping)
		return !errors.Is(stepping.err, dedup.ErrInProgress)
	})
	for _, c := range []*call{alone, member, stepping} {
		require.ErrorContains(t, c.err, "an earlier run of the handler halfway")
		assert.True(t, dedup.IsPermanent(c.err))
		assert.Zero(t, c.runs)
	}
	assert.False(t, g.keeps(alone), "or its letter would be closed as done")

	forgot, err := g.Forget(t.Context(), alone.Key)
	require.NoError(t, err)
	require.True(t, forgot)
	assert.False(t, mustApply(t, g, id).Duplicate)
}

func TestMySQLProcedureThatCommitsAndLosesItsConnectionIsNotDone(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		p.db.Exec(t, "CREATE PROCEDURE dies(commits bool) BEGIN IF commits THEN COMMIT; END IF; KILL CONNECTION_ID(); END")
		c := event("m", running("CALL dies(true)"))
		p.spring(t, c)
		require.Error(t, c.err)
		requireTorn(t, p.grouped, "m")

		c = event("m", running("CALL dies(false)"))
		p.spring(t, c)
		require.Error(t, c.err)
		assert.False(t, mustApply(t, p.db.Open(t, testdb.Options{}), "m").Duplicate, "nothing had committed")
	})
}

// Only the answer to a rollback tells of such a write, and an interrupted statement takes its connection with it.
func TestMySQLWriteThatCannotRollBackIsNotSent(t *testing.T) {
	eachTrap(t, func(t *testing.T, p trap) {
		for name, send := range ways {
			c := event("m", func(ctx context.Context, tx *sqlstore.Transaction) error {
				require.NoError(t, send(ctx, tx, "SELECT n FROM old"))
				_ = send(ctx, tx, "INSERT INTO old VALUES (1)")
				brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
				defer cancel()
				return testdb.Run(brief, "SELECT SLEEP(1)")
			})
			p.requireOnly(p.spring(t, c), c)
			require.ErrorContains(t, c.err, "the table old, which cannot roll back", name)
			assert.Zero(t, p.db.Int(t, "SELECT count(*) FROM old"), name)
		}
	})
}

// Without a binary log, InnoDB shows a commit before it is on disk. The key's lock lasts until it is.
func TestMySQLKeyIsNoDuplicateUntilItsCommitIsOver(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	store := db.Open(t, testdb.Options{})
	mustApply(t, store, "a")

	committing, err := db.SQL.Conn(t.Context())
	require.NoError(t, err)
	defer committing.Close()
	_, err = committing.ExecContext(t.Context(),
		`DO GET_LOCK(CONCAT('oncemill', SHA2(CONCAT_WS(x'00', DATABASE(), '`+db.Schema+`', 'billing', 0, '', 'a'), 224)), 60)`)
	require.NoError(t, err)

	req := dedup.Request{Key: dedup.Key{Consumer: "billing", ID: "a"}, Wait: time.Millisecond}
	for _, req.Steps = range []*dedup.StepConfig{nil, {}} {
		_, err = store.Do(t.Context(), req, doNothing)
		require.ErrorIs(t, err, dedup.ErrInProgress, "with steps: %v", req.Steps != nil)
	}
	_, err = committing.ExecContext(t.Context(), "DO RELEASE_ALL_LOCKS()")
	require.NoError(t, err)
	req.Wait = patience
	record, err := store.Do(t.Context(), req, doNothing)
	require.NoError(t, err)
	assert.True(t, record.Duplicate)
}

func TestMySQLProcedureThatHangsIsInterrupted(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	db.Exec(t, "CREATE PROCEDURE hangs() SELECT SLEEP(3600)")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	store, failed := db.Open(t, testdb.Options{}), make(chan error, 1)
	go func() {
		_, err := do(t.Context(), store, "a", func(inside context.Context) error {
			_, err := sqlstore.Tx(inside).ExecContext(ctx, "CALL hangs()")
			return err
		})
		failed <- err
	}()
	id := awaitStatement(t, db, "SELECT SLEEP")
	cancel()
	err := <-failed
	_, _ = db.SQL.ExecContext(t.Context(), "KILL ?", id) // unless the server has noticed by now
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, dedup.ErrUnavailable)
	assert.False(t, dedup.IsPermanent(err))
}
