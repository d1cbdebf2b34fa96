package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/internal/letters"
)

func (a *app) editCommand() *cobra.Command {
	var verbatim bool
	cmd := &cobra.Command{
		Use:   "edit ID FILE",
		Short: "Correct the payload that a replay will use",
		Long: `Correct the payload that a replay of a parked letter will use. FILE holds the new
payload, or is - for standard input. The key stays, and the original is kept.`,
		Example: `  oncemill dlq show 17 --payload > payload.json
  $EDITOR payload.json
  oncemill dlq edit 17 payload.json`,
		Args: cobra.ExactArgs(2),
		RunE: a.action(func(ctx context.Context, args []string) error {
			ids, err := parseIDs(args[:1])
			if err != nil {
				return err
			}
			if len(ids) > 1 {
				return usagef("edit takes one letter")
			}
			return a.edit(ctx, ids[0], args[1], verbatim)
		}),
	}
	cmd.Flags().BoolVar(&verbatim, "verbatim", false, "store the bytes unchecked, even if they are none, or are malformed JSON")
	return cmd
}

func (a *app) edit(ctx context.Context, id int64, file string, verbatim bool) error {
	client, err := a.letters(ctx)
	if err != nil {
		return err
	}
	payload, err := a.readPayload(ctx, file)
	if err != nil {
		return err
	}
	l, err := client.Get(ctx, id)
	if err != nil {
		return err
	}
	if !verbatim {
		if payload, err = letters.CheckEdit(l.Payload, payload); err != nil {
			return fmt.Errorf("%w; correct it, or pass --verbatim", err)
		}
	}

	if err := client.Edit(ctx, id, payload); err != nil {
		return err
	}
	if l, err = client.Get(ctx, id); err != nil {
		return err
	}
	return a.conclude(l, "Letter %d will be replayed with the new payload of %s.", id, plural(len(payload), "byte"))
}
