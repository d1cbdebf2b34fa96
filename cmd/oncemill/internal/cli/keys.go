package cli

import (
	"context"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/dedup"
)

func (a *app) keysCommand() *cobra.Command {
	keys := group("keys", "Look up, list, settle, forget, import and explain keys",
		a.keyShowCommand(), a.keyListCommand(), a.settleCommand(), a.forgetCommand(), a.keyImportCommand(), a.explainCommand())
	keys.Example = `  oncemill keys show order-17-paid --consumer billing
  oncemill keys list --held
  oncemill keys explain payload.json`
	return keys
}

var errNoConsumer = usagef("--consumer is required: each consumer has keys of its own")

// onOneKey completes a command whose argument is the ID of a key.
func (a *app) onOneKey(cmd *cobra.Command, run func(context.Context, keyPlace, dedup.Key) error) *cobra.Command {
	var key dedup.Key
	cmd.Flags().Var(textFlag{&key.Consumer}, "consumer", "the `NAME` of the key's consumer (required)")
	cmd.Flags().StringVar(&key.Scope, "scope", "", "the key's `SCOPE`, if the consumer has scopes")
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		if key.ID = args[0]; key.Consumer == "" {
			return errNoConsumer
		}
		if err := key.Validate(); err != nil {
			return usageError{err}
		}
		placeOf, err := a.keyPlaces(ctx, key.Consumer)
		if err != nil {
			return withAdvice(err)
		}
		place, err := placeOf(key)
		if err == nil {
			err = run(ctx, place, key)
		}
		return withAdvice(err)
	})
	return cmd
}

type keyJSON struct {
	Consumer string   `json:"consumer"`
	Scope    jsonText `json:"scope,omitzero"`
	Key      jsonText `json:"key"`
}

func newKeyJSON(key dedup.Key) keyJSON {
	return keyJSON{key.Consumer, jsonText(key.Scope), jsonText(key.ID)}
}

func describeKey(key dedup.Key) string {
	if key.Scope == "" {
		return fmt.Sprintf("key %q of consumer %q", key.ID, key.Consumer)
	}
	return fmt.Sprintf("key %q in scope %q of consumer %q", key.ID, key.Scope, key.Consumer)
}

func (a *app) keyShowCommand() *cobra.Command {
	return a.onOneKey(&cobra.Command{
		Use:   "show KEY",
		Short: "Say whether a consumer has processed a key, and when, or holds it",
		Example: `  oncemill keys show order-17-paid --consumer billing
  oncemill keys show 17 --consumer billing --scope acme --json`,
	}, a.showKey)
}

type recordJSON struct {
	keyJSON
	Processed     bool      `json:"processed"`
	ProcessedAt   time.Time `json:"processed_at,omitzero"`
	Held          bool      `json:"held,omitzero"`
	StartedAt     time.Time `json:"started_at,omitzero"`
	Fingerprint   string    `json:"fingerprint,omitzero"`
	ResultSize    int       `json:"result_size,omitzero"`
	PrunedThrough time.Time `json:"pruned_through,omitzero"`

	Steps []stepJSON `json:"steps,omitzero"`
}

func (a *app) showKey(ctx context.Context, store keyPlace, key dedup.Key) error {
	run, err := runOf(ctx, store.Steps, key)
	if err != nil {
		return err
	}
	records, err := store.Lookup(ctx, key)
	if err != nil {
		return err
	}
	pruned, err := store.PrunedThrough(ctx, key.Consumer)
	if err != nil {
		return err
	}
	record, stored := records[key]
	if since := run.HeldSince(); !stored && !since.IsZero() {
		record = dedup.Record{Held: true, ProcessedAt: since}
	}
	fingerprint, steps := hex.EncodeToString(record.Fingerprint), stepsJSON(run)

	switch {
	case a.json:
		found := recordJSON{keyJSON: newKeyJSON(key), Fingerprint: fingerprint, ResultSize: len(record.Value), PrunedThrough: pruned, Steps: steps}
		if record.Held {
			found.Held, found.StartedAt = true, record.ProcessedAt
		} else {
			found.Processed, found.ProcessedAt = stored, record.ProcessedAt
		}
		return a.emit(found)
	case record.Held:
		a.printf("%s", describeHold(key, record.ProcessedAt))
		a.printf("Find out which, and say so with 'oncemill keys settle'.")
	case stored:
		a.printf("The %s was processed at %s.", describeKey(key), zoned(record.ProcessedAt))
		a.field("Fingerprint", fingerprint)
		a.field("Result", plural(len(record.Value), "byte"))
	case run.Running:
		a.printf("The %s is being worked on.", describeKey(key))
	case pruned.IsZero():
		a.printf("The %s is not stored, and none of that consumer's keys has been pruned.", describeKey(key))
	default:
		a.printf("The %s is not stored. If it was processed by %s, it may have been pruned.", describeKey(key), zoned(pruned))
	}
	a.printSteps(steps)
	return nil
}

type forgetter interface {
	Forget(ctx context.Context, key dedup.Key) (bool, error)
}

type forgottenJSON struct {
	keyJSON
	Forgotten bool `json:"forgotten"`
}

func (a *app) forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget KEY",
		Short: "Remove a key, so that its event can be applied again",
		Long: `Remove a key. If its event is then delivered or replayed, it is applied again, so
undo its effects first.`,
		Example: `  oncemill keys forget order-17-paid --consumer billing`,
	}
	a.registerYes(cmd)
	return a.onOneKey(cmd, func(ctx context.Context, store keyPlace, key dedup.Key) error {
		records, err := store.Lookup(ctx, key)
		if err != nil {
			return err
		}
		record, stored := records[key]
		if record.Held {
			return fmt.Errorf("the %s is held: end that with 'oncemill keys settle'", describeKey(key))
		}
		if stored && store.overruled {
			return usagef("the %s is in %v, and not where --keys says: to forget it there, leave out --keys and $%s", describeKey(key), store.Place, keysVariable)
		}
		if stored && !a.yes {
			a.notef("The %s was processed at %s.", describeKey(key), zoned(record.ProcessedAt))
			err = a.confirm(ctx, "Forget it, so that any copy or letter of its event is applied again?")
		}
		if (stored || a.yes && !store.overruled) && err == nil { // Lookup leaves out a key that was committed halfway
			stored, err = store.Keys.(forgetter).Forget(ctx, key) // the command opens no other kind
		}

		switch result := (forgottenJSON{newKeyJSON(key), stored}); {
		case err != nil:
			return err
		case stored:
			return a.conclude(result, "Forgot the %s.", describeKey(key))
		default:
			return a.conclude(result, "The %s is not stored.", describeKey(key))
		}
	})
}

func describeHold(key dedup.Key, began time.Time) string {
	return fmt.Sprintf("The %s is held. The run that began at %s may or may not have taken effect.", describeKey(key), zoned(began))
}
