package local

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/pgxstore"
)

// Postgres is a schema that holds both oncemill's tables and an example's own.
type Postgres struct {
	URL, Schema string
}

// PostgresFlags defines -postgres and -schema.
func PostgresFlags(defaultSchema string) *Postgres {
	var p Postgres
	flag.StringVar(&p.URL, "postgres", "", "the database's `URL` (default: the one that scripts/with-servers provides)")
	flag.StringVar(&p.Schema, "schema", defaultSchema, "the `name` of the schema to create and use")
	return &p
}

// Open returns a migrated store, after running the statements in tables. Its pool
// stays open until the program ends.
func (p Postgres) Open(ctx context.Context, tables string) (*pgxstore.Store, error) {
	p.URL = cmp.Or(p.URL, os.Getenv("ONCEMILL_TEST_POSTGRES_URL"))
	if p.URL == "" {
		return nil, errors.New("this example needs PostgreSQL: pass -postgres URL, or run it under scripts/with-servers")
	}
	config, err := p.Config()
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	store, err := pgxstore.New(pool, pgxstore.Config{
		Schema:    p.Schema,
		StepLease: 2 * time.Second, // how long a killed worker keeps the keys of its steps
	})
	if err != nil {
		return nil, err
	}
	if err := store.Migrate(ctx); err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, tables)
	return store, err
}

// Config returns settings under which unqualified names are in the schema.
func (p Postgres) Config() (*pgxpool.Config, error) {
	// The parser's error can quote a malformed password, and a stray @ means
	// that part of one was taken for a name, which later errors would show.
	config, err := pgxpool.ParseConfig(p.URL)
	if err != nil || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return nil, errors.New("-postgres must be a URL like postgres://user:password@host:5432/database, " +
			"with valid parameters, and with any punctuation in the password percent-encoded")
	}
	config.ConnConfig.RuntimeParams["search_path"] = p.Schema
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 10*time.Second)
	return config, nil
}
