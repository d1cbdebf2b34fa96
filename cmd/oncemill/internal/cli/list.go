package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

// How many characters of a key and of an error fit in a table.
const (
	keyWidth   = 40
	errorWidth = 80
)

func (a *app) listCommand() *cobra.Command {
	var flags selectionFlags
	cmd := &cobra.Command{
		Use:   "list [ID...]",
		Short: "List letters, in the order they were sent",
		Long:  "List letters without their payloads, in the order they were sent.",
		Example: `  oncemill dlq list --all
  oncemill dlq list --consumer billing --since 2h
  oncemill dlq list --metadata tenant=acme --closed --json`,
		RunE: a.selected(&flags, a.list),
	}
	flags.register(cmd)
	flags.registerClosed(cmd)
	return cmd
}

func (a *app) list(ctx context.Context, client *deadletter.Client, selection deadletter.Selection) error {
	t, listed := newTable(a.out, "ID", "CONSUMER", "KEY", "STATE", "ATTEMPTS", "PARKED (UTC)", "LAST ERROR"), 0
	for l, err := range client.List(ctx, selection) {
		if err == nil {
			err = a.row(t, l, number(l.ID), l.Key.Consumer, letters.Clip(l.Key.ID, keyWidth), stateOf(l),
				number(l.Attempts), stamp(l.ParkedAt), letters.Clip(l.LastError, errorWidth))
		}
		if err != nil {
			return cmp.Or(t.flush(), err)
		}
		listed++
	}
	return a.finishTable(t, listed)
}

func stateOf(l deadletter.Letter) string { return qualified(l.State, l.Outcome) }

// qualified returns a word with its detail, if it has one.
func qualified[W, D ~string](word W, detail D) string {
	if detail == "" {
		return string(word)
	}
	return string(word) + " (" + string(detail) + ")"
}

func (a *app) summaryCommand() *cobra.Command {
	var flags selectionFlags
	cmd := &cobra.Command{
		Use:   "summary [ID...]",
		Short: "Count letters by consumer and cause",
		Long: `Count letters by consumer and cause, largest group first. A cause is the first
line of the last error, with # in place of IDs and numbers. Status and error
codes stay. Pass a cause to --cause to select the letters that it counts.`,
		Example: `  oncemill dlq summary --all
  oncemill dlq summary --since 3d --json`,
		RunE: a.selected(&flags, a.summary),
	}
	flags.register(cmd)
	flags.registerClosed(cmd)
	return cmd
}

type groupJSON struct {
	Consumer string    `json:"consumer"`
	Cause    string    `json:"cause"`
	Letters  int       `json:"letters"`
	Oldest   time.Time `json:"oldest"`
	Newest   time.Time `json:"newest"`
	Example  int64     `json:"example"`
}

func (a *app) summary(ctx context.Context, client *deadletter.Client, selection deadletter.Selection) error {
	groups, err := client.Summary(ctx, selection)
	if err != nil {
		return err
	}
	t := newTable(a.out, "LETTERS", "CONSUMER", "OLDEST (UTC)", "NEWEST (UTC)", "EXAMPLE", "CAUSE")
	for _, g := range groups {
		if err := a.row(t, groupJSON(g), number(g.Letters), g.Consumer, stamp(g.Oldest), stamp(g.Newest), number(g.Example), g.Cause); err != nil {
			return err
		}
	}
	return a.finishTable(t, len(groups))
}
