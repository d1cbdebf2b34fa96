package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

func (a *app) migrateCommand() *cobra.Command {
	var (
		printOnly bool
		dialect   string
		after     int
	)
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create oncemill's tables, or bring them up to date",
		Long: `Create oncemill's tables, or bring them up to date. It is safe to repeat, and to
run beside workers. No other command creates an SQLite file.`,
		Example: `  oncemill migrate --store postgres://localhost/bank
  oncemill migrate --store mysql://app@localhost/bank
  oncemill migrate --store bank.db
  oncemill migrate --print --dialect postgres > oncemill.sql`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if printOnly {
			return a.printMigration(dialect, after)
		}
		if err := refuseWithout(cmd, "--print", "dialect", "after"); err != nil {
			return err
		}
		return a.migrate(ctx)
	})
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the SQL, and connect to nothing")
	cmd.Flags().Var(textFlag{&dialect}, "dialect", "print for this `KIND` of database, postgres, mysql or sqlite (default that of --store)")
	cmd.Flags().IntVar(&after, "after", 0, "print only what follows schema version `N`")
	_ = cmd.RegisterFlagCompletionFunc("dialect", // fails only for an unknown flag
		cobra.FixedCompletions([]string{"postgres", "mysql", "sqlite"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) migrate(ctx context.Context) error {
	where, err := a.location()
	if err != nil {
		return err
	}
	store, err := a.connect(ctx, where, true)
	if err != nil {
		return err
	}
	have, want, err := letters.Of(store).Reports.Versions(ctx)
	if err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}

	result := map[string]int{"from": have, "to": max(have, want)}
	if have >= want {
		return a.conclude(result, "The schema is up to date, at version %d.", have)
	}
	return a.conclude(result, "Migrated the schema from version %d to %d.", have, want)
}

func (a *app) printMigration(kind string, after int) error {
	var dialect sqlstore.Dialect
	switch strings.ToLower(kind) {
	case "postgres", "postgresql":
		dialect = sqlstore.Postgres
	case "mysql", "mariadb":
		dialect = sqlstore.MySQL
	case "sqlite":
		dialect = sqlstore.SQLite
	case "":
		where, err := a.location()
		if err != nil {
			return usagef("%w; --print can do with --dialect instead", err)
		}
		dialect = where.dialect
	default:
		return usagef("--dialect is %q; it must be postgres, mysql or sqlite", kind)
	}

	script, err := sqlstore.MigrationSQL(dialect, a.schema, after)
	if err != nil {
		return usageError{err}
	}
	if a.json {
		return a.emit(map[string]string{"sql": script})
	}
	_, err = io.WriteString(a.out, script)
	return err
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the schema's version, the keys, and each consumer's workers and letters",
		Example: `  oncemill status
  oncemill status --json | jq '[.consumers[].parked] | add'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.action(a.status),
	}
}

type statusJSON struct {
	SchemaVersion int            `json:"schema_version"`
	Keys          int64          `json:"keys"`
	KeysEstimated bool           `json:"keys_estimated"`
	ExpiredKeys   int64          `json:"expired_keys"`
	Consumers     []consumerJSON `json:"consumers"`
}

type consumerJSON struct {
	Consumer       string    `json:"consumer"`
	Workers        int       `json:"workers"`
	Parked         int64     `json:"parked"`
	Marked         int64     `json:"marked"`
	OldestParkedAt time.Time `json:"oldest_parked_at,omitzero"`
	PrunedThrough  time.Time `json:"pruned_through,omitzero"`
	Pause          pauseJSON `json:"pause,omitzero"`
}

func (a *app) status(ctx context.Context, _ []string) error {
	store, err := a.store(ctx)
	if err != nil {
		return err
	}
	version, _, err := letters.Of(store).Reports.Versions(ctx)
	if err != nil {
		return err
	}
	found, err := letters.Of(store).Reports.Status(ctx)
	if err != nil {
		return err
	}

	roll, err := letters.Of(store).Registry.Roll(ctx)
	if err != nil {
		return err
	}

	status := statusJSON{version, found.Keys, found.Keys > letters.CountLimit, found.ExpiredKeys, []consumerJSON{}}
	for _, c := range roll.WithPaused(found.Consumers) {
		recorded, _ := roll.Consumer(c.Consumer)
		status.Consumers = append(status.Consumers, consumerJSON{
			c.Consumer, c.Workers, c.Parked, c.Marked, c.OldestParkedAt, c.PrunedThrough, newPauseJSON(recorded.Pause),
		})
	}
	if a.json {
		return a.emit(status)
	}
	err = a.printStatus(status)
	a.printPauses(roll)
	return err
}

func (a *app) printStatus(status statusJSON) error {
	keys, expired := number(status.Keys), number(status.ExpiredKeys)
	if status.KeysEstimated {
		keys = "about " + keys
	}
	if status.ExpiredKeys == letters.CountLimit {
		expired += " or more"
	}
	a.field("Schema", "version "+number(status.SchemaVersion))
	a.field("Keys", keys)
	a.field("Expired keys", expired)
	if len(status.Consumers) > 0 {
		a.printf("")
	}

	t := newTable(a.out, "CONSUMER", "WORKERS", "PARKED", "MARKED", "OLDEST LETTER (UTC)", "PRUNED THROUGH (UTC)")
	for _, c := range status.Consumers {
		if err := t.add(c.Consumer, number(c.Workers), number(c.Parked), number(c.Marked), stamp(c.OldestParkedAt), stamp(c.PrunedThrough)); err != nil {
			return err
		}
	}
	return t.flush()
}

func (a *app) pruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Remove expired keys and closed letters",
		Long: `Remove expired keys, failure counts and closed letters, in small batches. A key
that an open letter refers to stays. A Worker does this by itself.`,
		Example:           `  oncemill prune --store postgres://localhost/bank`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.action(a.prune),
	}
}

func (a *app) prune(ctx context.Context, _ []string) error {
	store, err := a.store(ctx)
	if err != nil {
		return err
	}
	total, err := wait.Sweep(ctx, store.Prune)
	return errors.Join(err, a.conclude(map[string]int{"removed": total}, "Removed %s.", plural(total, "expired row")))
}
