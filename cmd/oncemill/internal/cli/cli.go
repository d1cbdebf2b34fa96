// Package cli is the oncemill command: flags and output around package
// deadletter and the stores.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/dedup"
)

// app is one run of the command.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr io.Writer
	out    *bufio.Writer // on stdout; it keeps its first error for the last flush
	logger *slog.Logger

	storeURL, keysURL, schema, actor string
	json, allowDataLoss, yes         bool

	started bool // cobra has accepted the command line
	closers []func()

	openedMu sync.Mutex // guards closers too, once a console is serving
	opened   map[string]dedup.Inspector
}

// Run runs one command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{
		opened: map[string]dedup.Inspector{},
		stdin:  stdin,
		stdout: stdout,
		stderr: stderr,
		out:    bufio.NewWriterSize(stdout, 64<<10),
		logger: slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(a.out)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	err = cmp.Or(err, a.out.Flush())
	a.closeSince(0)
	return a.exit(ctx, cmd, err)
}

// closeSince closes all but the first so many things.
func (a *app) closeSince(kept int) {
	for _, closer := range slices.Backward(a.closers[kept:]) {
		closer()
	}
	a.closers = a.closers[:kept]
}

func (a *app) rootCommand() *cobra.Command {
	root := group("oncemill", "Inspect and replay dead letters, and look after oncemill's tables",
		a.dlqCommand(), a.keysCommand(), a.consumersCommand(), a.migrateCommand(), a.statusCommand(), a.pruneCommand(), a.uiCommand())
	root.AddCommand(helpTopics()...)
	root.Example = `  export ONCEMILL_STORE=postgres://localhost/bank
  oncemill dlq summary --all
  oncemill dlq replay --consumer billing --dry-run
  oncemill dlq replay --consumer billing`
	root.SilenceErrors, root.SilenceUsage = true, true
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}

	flags := root.PersistentFlags()
	flags.Var(textFlag{&a.storeURL}, "store", "the database: a postgres:// or mysql:// `URL`, or an SQLite file (default $"+storeVariable+")")
	flags.Var(textFlag{&a.keysURL}, "keys", "the `PLACE` of keys that need a secret, or that no Worker has recorded: a redis://, "+
		"redis+cluster:// or dynamodb: address, another database, leases or transactions (default $"+keysVariable+")")
	flags.Var(textFlag{&a.schema}, "schema", "the `NAME` of the schema that holds oncemill's tables (default \"oncemill\")")
	flags.BoolVar(&a.allowDataLoss, "allow-data-loss", false, "write to a test database whose commits are not durable, as with fsync=off")
	flags.BoolVar(&a.json, "json", false, "print JSON Lines, and nothing else, on standard output")
	return root
}

func (a *app) dlqCommand() *cobra.Command {
	dlq := group("dlq", "Inspect, import, replay and discard dead letters",
		a.listCommand(), a.showCommand(), a.summaryCommand(), a.importCommand(),
		a.exportCommand(), a.replayCommand(), a.editCommand(), a.doneCommand(), a.discardCommand())
	dlq.Example = `  oncemill dlq list --since 2h
  oncemill dlq replay --error "connection refused" --dry-run`
	dlq.PersistentFlags().Var(textFlag{&a.actor}, "actor", "the `NAME` that letters' history records (default user@host)")
	return dlq
}

// group returns a command that only holds others. Left to itself, cobra would
// answer a misspelt subcommand with help and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %s?", args[0], strings.Join(similar, " or "))
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	parent.AddCommand(commands...)
	return parent
}

// action makes a command's RunE. Any error from before it runs is one of usage.
func (a *app) action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		return run(cmd.Context(), args)
	}
}

// closeLast has something closed when the command ends. Its work has been
// confirmed by then, so an error in closing would change nothing.
func (a *app) closeLast(c io.Closer) {
	a.closers = append(a.closers, func() { _ = c.Close() })
}

// The exit codes. Scripts depend on them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitIncomplete  = 3
	exitInterrupted = 130
)

// usageError means that the command line is wrong, and nothing was done.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// incompleteError means that the command ran, and left some letters undone.
type incompleteError struct{ error }

// exit reports err, and returns the exit code for it.
func (a *app) exit(ctx context.Context, cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	for line := range strings.SplitSeq(withoutPasswords(err.Error()), "\n") {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(line), "oncemill: "), "deadletter: ")
		a.notef("oncemill: %s", strings.ReplaceAll(line, context.Canceled.Error(), "interrupted"))
	}

	switch {
	case ctx.Err() != nil:
		return exitInterrupted
	case !a.started || errors.As(err, new(usageError)):
		a.notef("Run '%s --help' for usage.", cmd.CommandPath())
		return exitUsage
	case errors.As(err, new(incompleteError)):
		return exitIncomplete
	default:
		return exitFailed
	}
}

var (
	passwordInURL     = regexp.MustCompile(`(://[^:/\s]*:).*@`)
	passwordInDSN     = regexp.MustCompile(`:.*@((?:tcp6?|unix)\(|/)`) // go-sql-driver/mysql's
	passwordParameter = regexp.MustCompile(`(?i)(password\s*=).*`)
)

// withoutPasswords covers for errors that quote an argument, which may be the
// store's URL in the wrong place.
func withoutPasswords(text string) string {
	text = passwordInDSN.ReplaceAllString(passwordInURL.ReplaceAllString(text, "${1}xxxxx@"), ":xxxxx@${1}")
	return passwordParameter.ReplaceAllString(text, "${1}xxxxx")
}
