package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/txstore"
)

var errSameFile = errors.New("sqlstore: a lease was asked for inside a transaction on the same SQLite file, " +
	"which has the only write lock: keep leases in another file")

// refuseBlocking knows which transactions a lease on db would wait for.
func refuseBlocking(db *sql.DB, dialect Dialect) txstore.Blocked {
	return func(ctx context.Context, _ txstore.Driver, tx txstore.Attempt) error {
		outer, ok := tx.(*attempt)
		if !ok {
			return nil
		}
		switch database := outer.database.(type) {
		case postgres:
			// One that shows no limit may have one further down, as in a pgx pool.
			if database.db == db {
				return txstore.ErrSharedPool
			}
		case *sqlite:
			if database.db == db {
				return errSameFile
			}
			if dialect == SQLite {
				return refuseSameFile(ctx, querier{db}, querier{outer.session.tx})
			}
		}
		return nil
	}
}

func refuseSameFile(ctx context.Context, leases, outer querier) error {
	ours, err := fileOf(ctx, leases)
	if err != nil {
		return fmt.Errorf("%w: finding the file of the leases: %w", dedup.ErrUnavailable, err)
	}
	// An interrupt could roll the handler's transaction back.
	theirs, err := fileOf(context.WithoutCancel(ctx), outer)
	if err != nil {
		return fmt.Errorf("sqlstore: finding the file of the handler's transaction: %w", err)
	}
	if os.SameFile(ours, theirs) {
		return errSameFile
	}
	return nil
}

// fileOf returns nil for a database in memory.
func fileOf(ctx context.Context, q querier) (os.FileInfo, error) {
	var (
		position   int
		name, path string
	)
	// The main database comes first. Unlike a SELECT, this needs no lock.
	if err := txstore.QueryRow(ctx, q, txstore.Statement{SQL: "PRAGMA database_list"}, &position, &name, &path); err != nil || path == "" {
		return nil, err
	}
	return os.Stat(path)
}
