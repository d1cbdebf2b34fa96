package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// claimTables are those that a role must be able to write to in order to handle messages.
// Not every program uses the outbox, or has rights on it.
var claimTables = []string{"processed_events", "prune_marks", "dead_letters", "letter_history", "failures", "workers",
	"consumers", "leases", "lease_prune_marks", "runs", "steps", "counts", "troubles"}

// Inspect implements [engine.Dialect]. A read-only connection has been refused before it.
func (Dialect) Inspect(ctx context.Context, q engine.Querier, o engine.Options) (found engine.Finding, err error) {
	var (
		selected, flushed, unsynced, unlogged, byStatement bool
		packet, idleSeconds                                int
		untransactional                                    string
	)
	ours := `'` + o.Schema + `_` + strings.Join(append([]string{"outbox", "outbox_lanes", "outbox_locks"}, claimTables...), `', '`+o.Schema+`_`) + `'`
	err = engine.QueryRow(ctx, q, engine.Statement{SQL: `
		SELECT DATABASE() IS NOT NULL, @@innodb_flush_log_at_trx_commit IN (1, 3), @@log_bin AND @@sync_binlog <> 1,
			@@log_bin AND NOT @@sql_log_bin, @@log_bin AND @@binlog_format = 'STATEMENT',
			@@max_allowed_packet, LEAST(` + savedAs("@@wait_timeout") + `, ` + seconds(o.IdleTimeout) + `),
			(SELECT coalesce(min(table_name), '') FROM information_schema.tables
				WHERE table_schema = DATABASE() AND table_name IN (` + ours + `) AND engine <> 'InnoDB')`},
		&selected, &flushed, &unsynced, &unlogged, &byStatement, &packet, &idleSeconds, &untransactional)
	switch {
	case err != nil:
		return found, err
	case !selected:
		return found, errors.New("the connection has no database: name one in the data source name, after the slash")
	case untransactional != "":
		return found, fmt.Errorf("the table %s may not roll back: use ALTER TABLE to set ENGINE = InnoDB", untransactional)
	case byStatement:
		found = engine.Finding{Fitness: engine.FitToRead,
			Flaw: errors.New("binlog_format is STATEMENT, under which InnoDB cannot write at READ COMMITTED: set it to ROW")}
	case !flushed && !o.AllowDataLoss:
		found = engine.NotDurable("innodb_flush_log_at_trx_commit is not 1", "set it to 1")
	case unsynced && !o.AllowDataLoss:
		found = engine.NotDurable("sync_binlog is not 1", "set it to 1")
	case unlogged && !o.AllowDataLoss:
		found = engine.NotDurable("sql_log_bin is off", "turn it on")
	default:
		found, err = inspectRights(ctx, q, o)
	}
	found.Limits = engine.Limits{Statement: packet, Idle: time.Duration(idleSeconds) * time.Second}
	return found, err
}

// inspectRights has the server plan each kind of write. No catalog shows all that roles and patterns grant.
func inspectRights(ctx context.Context, q engine.Querier, o engine.Options) (engine.Finding, error) {
	var tables, writes []string
	for _, name := range claimTables {
		table, column := "`"+o.Schema+"_"+name+"`", "consumer"
		if name == "letter_history" {
			column = "letter"
		}
		tables = append(tables, table)
		writes = append(writes, fmt.Sprintf(`INSERT INTO %s (%s) VALUES (0) ON DUPLICATE KEY UPDATE %[2]s = %[2]s`, table, column))
	}
	all := strings.Join(tables, ", ")
	for _, write := range append(writes, `DELETE `+all+` FROM `+all+` WHERE false`) {
		switch _, err := q.Exec(ctx, engine.Statement{SQL: `EXPLAIN ` + write}); codeOf(err) {
		case codeDenied, codeColumnDenied:
			return engine.Finding{Fitness: engine.FitToWrite,
				Flaw: fmt.Errorf("the user lacks a right: grant it SELECT, INSERT, UPDATE and DELETE on oncemill's tables: %w", err)}, nil
		case 0: // any other answer is about the statement, or a table that is yet to be created
			if err != nil {
				return engine.Finding{}, err
			}
		}
	}
	return engine.Finding{Fitness: engine.FitToClaim}, nil
}
