// Package sqlite is the dialect of SQLite.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

//go:embed migrations
var migrations embed.FS

// Dialect implements [session.Dialect].
type Dialect struct{}

// SQL implements [engine.Dialect].
func (Dialect) SQL(o engine.Options) engine.SQL {
	return engine.SQL{
		Migrations: migrations,
		Letters:    engine.WithReturning(),
		Macros: map[string]string{
			"open":      `closed_at IS NULL`,
			"closed":    `closed_at IS NOT NULL`,
			"owed":      `outcome IN ('failed', 'held-back', 'not-run')`,
			"by":        ``,
			"or_update": `ON CONFLICT (@) DO UPDATE SET`,
			"bigint":    `CAST(@ AS bigint)`,
			"div":       `/`,
			"limit":     `LIMIT @`,

			"table":      `"` + o.Schema + `_@"`, // there are no schemas
			"now":        `CAST(unixepoch('subsec') * 1000 AS INTEGER) * 1000`,
			"now+":       `({now} + @)`,
			"duration":   `@`,
			"micros":     `(@)`,
			"bytes":      `@`,
			"in":         `IN (SELECT value FROM json_each(@))`,
			"for_update": ``,
			"durably":    `true`, // see lockForWriting
			"confirming": `false`,

			"materialized": `MATERIALIZED`,
			"counted":      ``,
			"impatiently":  `true`,
		},
		Claim: `
	INSERT INTO {processed_events} (consumer, scope, id, fingerprint, processed_at, expires_at)
	VALUES ($1, $2, $3, $4, {now}, {now+$5})
	ON CONFLICT DO NOTHING
	RETURNING processed_at`,
		CountMigrationTables: `SELECT count(*) FROM sqlite_schema WHERE name = $1 || '_migrations' COLLATE NOCASE`,
		Identify:             `SELECT 'sqlite', file FROM pragma_database_list WHERE name = 'main'`,
		Keys: engine.OnConflict(func(table, batch string) string {
			return `DELETE FROM ` + table + ` WHERE rowid IN (SELECT rowid` + batch + `)`
		}),

		// Keys are pruned in about the order of their insertion, so row IDs have few gaps.
		EstimateKeys: `SELECT (SELECT max(rowid) FROM {processed_events}) - (SELECT min(rowid) FROM {processed_events}) + 1`,
		MicroTimes:   true, Outbox: outbox,
	}
}

// SQLite's primary result codes.
const (
	codeBusy     = 5
	codeLocked   = 6
	codeNoMemory = 7
	codeReadOnly = 8
	codeIOError  = 10
	codeCorrupt  = 11
	codeFull     = 13
)

func codeOf(err error) int {
	var sqlite interface{ Code() int }
	if errors.As(err, &sqlite) {
		return sqlite.Code() & 0xff
	}
	return 0
}

// Classify implements [engine.Dialect].
func (Dialect) Classify(err error) engine.Fault {
	switch codeOf(err) {
	case codeNoMemory, codeReadOnly, codeIOError, codeCorrupt, codeFull:
		return engine.Outage
	default:
		return 0
	}
}

// PrepareWrite has nothing to add to how a session begins.
func (Dialect) PrepareWrite(context.Context, engine.Querier, engine.Options) error { return nil }

// Inspect lets a database in memory pass. It has no file for a crash to spoil,
// and its name says that it will not last.
func (Dialect) Inspect(ctx context.Context, q engine.Querier, o engine.Options) (engine.Finding, error) {
	var (
		journal, file string
		queryOnly     bool
	)
	err := engine.QueryRow(ctx, q, engine.Statement{SQL: `SELECT journal_mode, query_only, file
		FROM pragma_journal_mode, pragma_query_only, pragma_database_list WHERE name = 'main'`}, &journal, &queryOnly, &file)
	switch {
	case err != nil:
		return engine.Finding{}, err
	case journal == "off":
		return engine.Finding{}, errors.New("with journal_mode=OFF, SQLite cannot roll back: use journal_mode=WAL")
	case journal == "memory" && file != "" && !o.AllowDataLoss:
		return engine.NotDurable("journal_mode is MEMORY", "use journal_mode=WAL"), nil
	case queryOnly || openedReadOnly(q):
		return engine.Finding{Fitness: engine.FitToRead,
			Flaw: errors.New("the SQLite database is read-only: see to the file's permissions, and to mode and query_only in its name")}, nil
	default:
		return engine.Finding{Fitness: engine.FitToClaim}, nil
	}
}

// openedReadOnly reports false with a driver that cannot tell.
func openedReadOnly(q engine.Querier) (readOnly bool) {
	querier, _ := q.(session.Querier)
	if conn, ok := querier.DB.(*sql.Conn); ok {
		_ = conn.Raw(func(driverConn any) (err error) {
			if file, ok := driverConn.(interface{ IsReadOnly(string) (bool, error) }); ok {
				readOnly, err = file.IsReadOnly("main")
			}
			return err
		})
	}
	return readOnly
}
