package main

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
)

// A bank is where one run of the demo keeps its accounts and its ledger: a
// schema in PostgreSQL, or else an SQLite file in Dir.
type bank struct {
	Dir         string
	PostgresURL string
	Schema      string
}

func (b bank) dialect() sqlstore.Dialect {
	if b.PostgresURL != "" {
		return sqlstore.Postgres
	}
	return sqlstore.SQLite
}

func (b bank) open() (*sql.DB, error) {
	if b.dialect() == sqlstore.Postgres {
		return b.openPostgres()
	}
	db, err := local.OpenSQLite(filepath.Join(b.Dir, "bank.db"))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer at a time
	return db, nil
}

func (b bank) openPostgres() (*sql.DB, error) {
	config, err := local.Postgres{URL: b.PostgresURL, Schema: b.Schema}.Config()
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDB(*config.ConnConfig)
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	return db, nil
}

func (b bank) store(ctx context.Context, db *sql.DB) (*sqlstore.Store, error) {
	store, err := sqlstore.New(db, b.dialect(), sqlstore.Config{Schema: b.Schema})
	if err != nil {
		return nil, err
	}
	return store, store.Migrate(ctx)
}

// table returns the name of one of oncemill's own tables.
func (b bank) table(name string) string {
	if b.dialect() == sqlstore.Postgres {
		return b.Schema + "." + name
	}
	return b.Schema + "_" + name
}

// resetTables gives a round empty accounts and an empty ledger. The ledger has
// no unique constraint, which would hide the doubles that the demo looks for.
//
// DROP, unlike DELETE, waits for a commit that a killed worker left under way.
// The prefix spares a user's own tables if a pooler ignores the search_path.
func resetTables(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, fmt.Sprintf(`
		DROP TABLE IF EXISTS demo_ledger;
		DROP TABLE IF EXISTS demo_accounts;
		CREATE TABLE demo_ledger (credit text NOT NULL, account integer NOT NULL, cents bigint NOT NULL);
		CREATE TABLE demo_accounts (account integer PRIMARY KEY, cents bigint NOT NULL);
		WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %d)
		INSERT INTO demo_accounts SELECT n, 0 FROM numbers`, accounts))
	return err
}

// findings are the ways in which a bank differs from the credits that were
// sent. The zero value is a clean bank.
type findings struct {
	lost          int // credits that are not in the ledger
	doubled       int // credits that are in it more than once
	wrongBalances int // accounts that do not hold the sum of their credits
}

func (f findings) String() string {
	return fmt.Sprintf("%d lost, %d doubled, %d wrong balances", f.lost, f.doubled, f.wrongBalances)
}

func audit(ctx context.Context, db *sql.DB, credits []credit) (findings, error) {
	entries, err := queryMap[string](ctx, db, `SELECT credit, count(*) FROM demo_ledger GROUP BY credit`)
	if err != nil {
		return findings{}, err
	}
	balances, err := queryMap[int](ctx, db, `SELECT account, cents FROM demo_accounts`)
	if err != nil {
		return findings{}, err
	}

	var found findings
	for _, c := range credits {
		switch n := entries[c.ID]; {
		case n == 0:
			found.lost++
		case n > 1:
			found.doubled++
		}
		balances[c.Account] -= c.Cents
	}
	for _, excess := range balances {
		if excess != 0 {
			found.wrongBalances++
		}
	}
	return found, nil
}

func queryMap[K comparable](ctx context.Context, db *sql.DB, query string) (map[K]int64, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	values := map[K]int64{}
	for rows.Next() {
		var (
			key   K
			value int64
		)
		if err := rows.Scan(&key, &value); err != nil {
			return nil, err
		}
		values[key] = value
	}
	return values, rows.Err()
}
