package local

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/oncemill/oncemill/adapters/sqlstore"
)

// OpenSQLite returns a pool on a file that other processes may share.
func OpenSQLite(file string) (*sql.DB, error) {
	return sql.Open("sqlite", "file:"+url.PathEscape(file)+"?_pragma=busy_timeout(20000)&_pragma=journal_mode(WAL)&_txlock=immediate")
}

// SQLite returns a migrated store on a file, in which it has run the statements
// in tables. The file stays open until the program ends.
func SQLite(ctx context.Context, file, tables string) (*sqlstore.Store, error) {
	db, err := OpenSQLite(file)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, tables); err != nil {
		return nil, fmt.Errorf("setting up %q: %w", file, err)
	}
	store, err := sqlstore.New(db, sqlstore.SQLite, sqlstore.Config{})
	if err != nil {
		return nil, err
	}
	return store, store.Migrate(ctx)
}
