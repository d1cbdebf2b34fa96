package txstore

import (
	"context"
	"errors"
	"fmt"
)

const (
	howToMigrate = "call the store's Migrate method at start, or apply the script from MigrationSQL"
	howToAllow   = "for a test database, set AllowDataLoss in the store's config, or give the command --allow-data-loss"
)

// fitness is what a database may be used for. Each level includes those below it.
type fitness int32

const (
	unfit      fitness = iota // or not checked since the last failure
	fitToRead                 // it is a primary, with a schema that this code can use
	fitToWrite                // its commits are durable
	fitToClaim                // the role may write keys and letters, which a relay's need not
)

// finding is what a check found, and why it is no better.
type finding struct {
	fitness fitness
	flaw    error
}

func (s *Store) fitness() fitness { return fitness(s.checked.Load()) }

// Check returns nil if the database answers, has a schema that this code can use,
// lets the role write to it, and can make commits durable.
func (s *Store) Check(ctx context.Context) error { return s.check(ctx).lacks(ctx, fitToClaim) }

// CheckWithoutRole is [Store.Check] for a process that handles no messages, whose
// role needs rights only on the tables that it uses.
func (s *Store) CheckWithoutRole(ctx context.Context) error {
	return s.check(ctx).lacks(ctx, fitToWrite)
}

func (f finding) lacks(ctx context.Context, need fitness) error {
	if f.fitness >= need {
		return nil
	}
	return unavailable(ctx, "checking the database", f.flaw)
}

// ready checks the database unless it has been found fit since the last failure.
func (s *Store) ready(ctx context.Context, need fitness) error {
	if s.Running(ctx) != nil {
		return errNested
	}
	if s.fitness() >= need {
		return nil
	}

	// A thousand messages may arrive together, and one check serves them all.
	checked := s.checking.DoChan("", func() (any, error) { return s.check(context.WithoutCancel(ctx)), nil })
	select {
	case result := <-checked:
		found, _ := result.Val.(finding)
		return found.lacks(ctx, need)
	case <-ctx.Done():
		return unavailable(ctx, "checking the database", ctx.Err())
	}
}

// recheck has the next call check the database again.
func (s *Store) recheck() { s.checked.Store(int32(unfit)) }

func (s *Store) check(ctx context.Context) finding {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	inspect := s.checkPostgres
	if s.schema.dialect == SQLite {
		inspect = s.checkSQLite
	}

	var found finding
	err := s.read(ctx, func(q Querier) (err error) {
		found, err = inspect(ctx, q)
		return err
	})
	if err != nil {
		return finding{unfit, err}
	}
	s.checked.Store(int32(found.fitness))
	return found
}

func (s *Store) checkVersion(ctx context.Context, q Querier) error {
	have, err := s.version(ctx, q)
	want := len(s.schema.migrations())
	switch {
	case err != nil:
		return err
	case have.newest == 0:
		return fmt.Errorf("schema %q has no oncemill tables: %s", s.schema.name, howToMigrate)
	case have.newest < want:
		return fmt.Errorf("schema %q is at version %d and this release needs %d: %s", s.schema.name, have.newest, want, howToMigrate)
	case have.oldestCode > want:
		return fmt.Errorf("schema %q is at version %d, which needs a release that knows version %d; this one stops at %d: upgrade oncemill",
			s.schema.name, have.newest, have.oldestCode, want)
	default:
		return nil
	}
}

// postgresSettings names the first table that a crash would empty, and the first
// right that the role lacks. Not every program uses the outbox, or has rights on it.
const postgresSettings = `
	WITH ours AS (
		SELECT c.oid, c.relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1 AND c.relname IN ('processed_events', 'prune_marks', 'dead_letters', 'letter_history',
			'failures', 'workers', 'leases', 'lease_prune_marks', 'outbox'))
	SELECT ` + isReadOnlyNow + `, current_setting('fsync') = 'on',
		coalesce((SELECT min(c.relname::text) FROM ours, pg_catalog.pg_class c WHERE c.relpersistence = 'u'
			AND c.oid IN (SELECT ours.oid UNION ALL SELECT relid FROM pg_partition_tree(ours.oid))), ''),
		coalesce((SELECT min(privilege || ' on ' || relname) FROM ours, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
			WHERE relname <> 'outbox' AND NOT has_table_privilege(oid, privilege)), '')`

func (s *Store) checkPostgres(ctx context.Context, q Querier) (finding, error) {
	var (
		readOnly, fsync  bool
		unlogged, denied string
	)
	if err := QueryRow(ctx, q, Statement{postgresSettings, []any{s.schema.name}}, &readOnly, &fsync, &unlogged, &denied); err != nil {
		return finding{}, err
	}
	if readOnly { // before the version, which a replica may be behind with
		return finding{}, errReadOnly
	}
	switch err := s.checkVersion(ctx, q); {
	case err != nil:
		return finding{}, err
	case !fsync && !s.options.AllowDataLoss:
		return notDurable("fsync is off", "turn it on"), nil
	case unlogged != "" && !s.options.AllowDataLoss:
		return notDurable("the table "+unlogged+" is unlogged", "use ALTER TABLE to SET LOGGED"), nil
	case denied != "":
		return finding{fitToWrite, fmt.Errorf("the role lacks %s: grant it SELECT, INSERT, UPDATE and DELETE on all tables in schema %q",
			denied, s.schema.name)}, nil
	default:
		return finding{fitness: fitToClaim}, nil
	}
}

// checkSQLite lets a database in memory pass. It has no file for a crash to spoil,
// and its name says that it will not last.
func (s *Store) checkSQLite(ctx context.Context, q Querier) (finding, error) {
	if err := s.checkVersion(ctx, q); err != nil {
		return finding{}, err
	}
	var (
		journal, file string
		queryOnly     bool
	)
	err := QueryRow(ctx, q, Statement{SQL: `SELECT journal_mode, query_only, file
		FROM pragma_journal_mode, pragma_query_only, pragma_database_list WHERE name = 'main'`}, &journal, &queryOnly, &file)
	opened, knowsMode := q.(OpenMode)
	switch {
	case err != nil:
		return finding{}, err
	case journal == "off":
		return finding{}, errors.New("with journal_mode=OFF, SQLite cannot roll back: use journal_mode=WAL")
	case journal == "memory" && file != "" && !s.options.AllowDataLoss:
		return notDurable("journal_mode is MEMORY", "use journal_mode=WAL"), nil
	case queryOnly || knowsMode && opened.ReadOnly():
		return finding{fitToRead, errors.New("the SQLite database is read-only: see to the file's permissions, and to mode and query_only in its name")}, nil
	default:
		return finding{fitness: fitToClaim}, nil
	}
}

func notDurable(found, remedy string) finding {
	return finding{fitToRead, fmt.Errorf("%s, so a crash of the database can lose events that were acked: %s; %s", found, remedy, howToAllow)}
}
