package cli

import (
	"context"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/consumer/deadletter"
)

const selectionHelp = `

Select letters by IDs, by filters, or with --all. A letter must meet every
condition. Times are durations back from now (90m, 2h, 3d, 1w) or dates
(2026-03-01, "2026-03-01 14:30"), in UTC unless they have an offset.`

// selectionFlags are the conditions on a command line.
type selectionFlags struct {
	deadletter.Selection
	since, until string
	states       []string
}

func (s *selectionFlags) register(cmd *cobra.Command) {
	cmd.Long += selectionHelp
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.BoolVar(&s.All, "all", false, "select every open letter")
	flags.Var(textFlag{&s.Consumer}, "consumer", "select the letters of the consumer `NAME`")
	flags.Var(textFlag{&s.Source}, "source", "select letters parked or imported from `TOPIC`, as show prints it")
	flags.Var(textFlag{&s.Error}, "error", "select letters whose last error has `TEXT`, in any letter case")
	flags.Var(textFlag{&s.Cause}, "cause", "select the letters of one `CAUSE`, as summary prints it")
	flags.StringSliceVar(&s.states, "state", nil, "select letters in `STATE`: retrying, waiting, parked or marked; may be repeated")
	flags.Var(metadataFlag{&s.Metadata}, "metadata", "select letters with the entry `NAME=VALUE`; may be repeated")
	flags.Var(textFlag{&s.since}, "since", "select letters parked at or after `TIME`")
	flags.Var(textFlag{&s.until}, "until", "select letters parked before `TIME`")
}

func (s *selectionFlags) registerClosed(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.Closed, "closed", false, "include closed letters, which are kept for 30 days")
}

// selection adds the IDs in args.
func (a *app) selection(flags selectionFlags, args []string) (s deadletter.Selection, err error) {
	s = flags.Selection
	if s.IDs, err = parseIDs(args); err != nil {
		return s, err
	}
	if s.States, err = parseStates(flags.states); err != nil {
		return s, err
	}
	if !s.All && len(s.IDs)+len(s.States)+len(s.Metadata) == 0 && s.Consumer+s.Source+s.Cause+s.Error+flags.since+flags.until == "" {
		return s, usagef("no letters are selected: give IDs, a filter such as --consumer or --since, or --all")
	}

	s.Since, s.Until, err = a.period("letters parked", flags.since, flags.until)
	return s, err
}

// period reads --since and --until, and says how. One that is not given is the zero time.
func (a *app) period(what, sinceFlag, untilFlag string) (since, until time.Time, err error) {
	now := time.Now()
	if sinceFlag != "" {
		if since, err = parseTime(sinceFlag, now); err != nil {
			return since, until, usagef("--since %q: %w", sinceFlag, err)
		}
		a.notef("Selecting %s at or after %s.", what, zoned(since))
	}
	if untilFlag != "" {
		if until, err = parseTime(untilFlag, now); err != nil {
			return since, until, usagef("--until %q: %w", untilFlag, err)
		}
		a.notef("Selecting %s before %s.", what, zoned(until))
		if !since.Before(until) {
			return since, until, usagef("--since must be earlier than --until")
		}
	}
	return since, until, nil
}

// selected makes the RunE of a command that works on a selection.
func (a *app) selected(flags *selectionFlags, run func(context.Context, *deadletter.Client, deadletter.Selection) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, args []string) error {
		selection, err := a.selection(*flags, args)
		if err != nil {
			return err
		}
		client, err := a.letters(ctx)
		if err != nil {
			return err
		}
		return run(ctx, client, selection)
	})
}

func parseStates(words []string) (states []deadletter.State, _ error) {
	if words != nil && len(words) == 0 {
		return nil, usagef("--state is empty")
	}
	for _, word := range words {
		switch state := deadletter.State(strings.ToLower(strings.TrimSpace(word))); state {
		case deadletter.StateRetrying, deadletter.StateWaiting, deadletter.StateParked, deadletter.StateMarked:
			states = append(states, state)
		default:
			return nil, usagef("--state is %q; it must be retrying, waiting, parked or marked", word)
		}
	}
	return states, nil
}

// parseIDs takes lists as they are pasted, with commas or line ends.
func parseIDs(args []string) ([]int64, error) {
	var ids []int64
	for _, arg := range args {
		words := strings.FieldsFunc(arg, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		if len(words) == 0 {
			words = []string{arg}
		}
		for _, word := range words {
			id, err := strconv.ParseInt(word, 10, 64)
			if err != nil || id < 1 {
				return nil, usagef("%q is not a letter's ID, which is a number in the first column of 'dlq list'", word)
			}
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func (a *app) noteNoMatch() { a.notef("No letters match.") }

// finishTable prints the rest of a table of letters, of which there were n.
func (a *app) finishTable(t *table, n int) error {
	if n == 0 {
		a.noteNoMatch()
	}
	return t.flush()
}
