package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

type replayFlags struct {
	selection selectionFlags
	importing importFlags
	config    deadletter.ReplayConfig

	from, to string
	dryRun   bool
}

func (a *app) replayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay [ID...]",
		Short: "Run letters again, without applying any event twice",
		Long: `Show each letter's verdict, ask, and have the consumer's running workers take the
letters that are safe to run. Those already processed are closed. Conflicts and
unverifiable letters stay open, unless --new-key or --force says otherwise.

A replay can be interrupted, repeated, or run twice at once. It exits with 3 if a
letter failed, was held back or was not run.`,
		Example: `  oncemill dlq replay --all --dry-run
  oncemill dlq replay --consumer billing --error timeout --limit 100 --rate 20
  oncemill dlq replay --from sqs:orders-dlq --consumer billing --yes
  oncemill dlq replay --consumer audit --to sqs:orders`,
	}
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		if err := f.validate(cmd); err != nil {
			return err
		}
		return a.replay(ctx, f, args)
	})

	f.selection.register(cmd)
	f.importing.register(cmd)
	a.registerYes(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "print each letter's verdict, and change nothing")
	flags.IntVar(&f.config.Limit, "limit", 0, "send or close at most `N` letters")
	flags.Float64Var(&f.config.Rate, "rate", 0, "send at most `N` letters a second")
	flags.IntVar(&f.config.MaxFailures, "max-failures", 10, "stop once `N` letters have failed; -1 never stops")
	flags.BoolVar(&f.config.Force, "force", false, "run unverifiable letters, which may apply an event twice")
	flags.BoolVar(&f.config.NewKey, "new-key", false, "run conflicts and letters without a key as events of their own")
	flags.DurationVar(&f.config.WorkerWait, "worker-wait", 0, "how long to wait for a consumer that has no worker (default 30s, or 15m if it is pushed to)")
	flags.Var(textFlag{&f.from}, "from", "import this dead-letter `QUEUE` first, and select what came from it; needs --consumer")
	flags.Var(textFlag{&f.to}, "to", "republish to this `QUEUE` or topic, for a consumer that runs no Worker")
	cmd.MarkFlagsMutuallyExclusive("from", "source")
	return cmd
}

// validate refuses a 0, which the library takes for no limit or its default.
func (f replayFlags) validate(cmd *cobra.Command) error {
	switch c := f.config; {
	case cmd.Flags().Changed("limit") && c.Limit < 1:
		return usagef("--limit is %d; it must be at least 1", c.Limit)
	case cmd.Flags().Changed("rate") && !(c.Rate > 0):
		return usagef("--rate is %v; it must be above 0", c.Rate)
	case c.MaxFailures == 0 || c.MaxFailures < -1:
		return usagef("--max-failures is %d; it must be at least 1, or -1 to never stop", c.MaxFailures)
	case cmd.Flags().Changed("worker-wait") && c.WorkerWait <= 0:
		return usagef("--worker-wait is %v; it must be positive", c.WorkerWait)
	case f.from == "":
		return refuseWithout(cmd, "--from", "keep-sns-envelope", "idle", "key-metadata", "key-json", "key-producer", "scope-metadata", "scope-json")
	case f.dryRun:
		return usagef("--dry-run changes nothing, and --from takes messages off the queue: run 'oncemill dlq import' first, then the dry run")
	default:
		return nil
	}
}

func (a *app) replay(ctx context.Context, f replayFlags, args []string) error {
	from, err := queueFlag("from", f.from, sourceForms)
	if err != nil {
		return err
	}
	to, err := queueFlag("to", f.to, destinationForms)
	if err != nil {
		return err
	}
	f.selection.All = f.selection.All || from != nil
	selection, err := a.selection(f.selection, args)
	if err != nil {
		return err
	}
	client, err := a.letters(ctx)
	if err != nil {
		return err
	}

	if to != nil {
		if err := a.republishTo(ctx, to, &f.config); err != nil {
			return err
		}
	}
	if from != nil {
		var imported deadletter.Imported
		selection.Source, imported, err = a.importQueue(ctx, client, from, selection.Consumer, f.importing)
		if selection.Source != "" {
			a.notef("%s", describeImport(imported))
		}
		if err != nil {
			return err
		}
	}
	if f.dryRun {
		return a.dryRun(ctx, client, selection, f.config)
	}
	return a.confirmAndReplay(ctx, client, selection, f.config)
}

func (a *app) republishTo(ctx context.Context, to queue, config *deadletter.ReplayConfig) error {
	d, err := to.destination(ctx, a)
	if err != nil {
		return err
	}
	if d.fansOut {
		a.notef("Warning: %s is a topic, so each letter reaches every subscription, and a subscriber that does not deduplicate applies it again.", d.topic)
	}
	config.Publisher, config.Topic = d.publisher, d.topic
	return nil
}

func (a *app) confirmAndReplay(ctx context.Context, client *deadletter.Client, selection deadletter.Selection, config deadletter.ReplayConfig) error {
	plan, err := newForecast(ctx, client)
	if err != nil {
		return err
	}
	shown := map[int64]deadletter.Permit{}
	for p, err := range client.Preview(ctx, selection, config) {
		if err != nil {
			return err
		}
		plan.add(p)
		shown[p.Letter.ID] = p.Permit
	}
	if plan.letters == 0 {
		a.noteNoMatch()
		return nil
	}
	plan.print(a.notef, config)

	question := "Replay?"
	if config.Publisher != nil {
		question = fmt.Sprintf("Republish to %s?", config.Topic)
	}
	if err := a.confirm(ctx, question); err != nil {
		return err
	}
	config.Confirmed = shown
	return a.watchReplay(ctx, client, selection, config, plan.letters)
}

// forecast sums up the previews of a replay.
type forecast struct {
	letters  int
	verdicts map[string]int

	sends, closes int
	referred      int // that stay open unless a worker finds them safe
	guessed       int // sent for a worker to judge, since the verdict rests on a guessed key

	pauses  map[string]deadletter.Pause
	stalled map[string]int // letters that would be sent, by paused consumer
}

func newForecast(ctx context.Context, client *deadletter.Client) (*forecast, error) {
	pauses, err := client.Pauses(ctx)
	return &forecast{verdicts: map[string]int{}, pauses: pauses, stalled: map[string]int{}}, err
}

func (f *forecast) add(p deadletter.Preview) {
	f.letters++
	if p.HeldBackBy != 0 {
		f.verdicts[string(deadletter.OutcomeHeldBack)]++
	} else {
		f.verdicts[verdictOf(p)]++
	}
	switch _, paused := f.pauses[p.Letter.Key.Consumer]; {
	case p.Sends && paused:
		f.stalled[p.Letter.Key.Consumer]++
	case p.Referred && p.Verdict == deadletter.VerdictAlreadyProcessed:
		f.closes++
	case p.Referred:
		f.referred++
	case p.Sends:
		f.sends++
	case p.Permit != 0:
		f.closes++
	}
	if !p.Letter.KeyConfirmed {
		f.guessed++
	}
}

func (f *forecast) print(printf func(string, ...any), config deadletter.ReplayConfig) {
	printf("Verdicts on %s:", plural(f.letters, "letter"))
	printCounts(printf, f.verdicts)
	if open := f.letters - f.sends - f.closes; f.referred == 0 {
		printf("A replay sends %d, closes %d and leaves %d open.", f.sends, f.closes, open)
	} else {
		printf("A replay sends %d, closes %d and leaves up to %d open. A worker judges %d of those anew, and runs any that it finds safe.",
			f.sends, f.closes, open, f.referred)
	}
	for _, consumer := range slices.Sorted(maps.Keys(f.stalled)) {
		printf("It cannot send %s until consumer %q is resumed, which was %v", plural(f.stalled[consumer], "letter"), consumer, f.pauses[consumer])
	}
	switch {
	case f.guessed == 0:
	case config.Publisher == nil:
		printf("The consumer has not confirmed the key of %s. Its worker gets those, and judges them by its own rule before any runs.", plural(f.guessed, "letter"))
	default:
		printf("The consumer has not confirmed the key of %s. Those verdicts hold only if the import was given its rule.", plural(f.guessed, "letter"))
	}
	if config.Force {
		printf("Warning: --force runs unverifiable letters, which may apply an event twice.")
	}
	if config.NewKey {
		printf("Warning: --new-key applies a conflict beside the event that was processed under its key.")
	}
}

// printCounts puts the largest first.
func printCounts[K ~string](printf func(string, ...any), counts map[K]int) {
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	}) {
		printf("%8d %s", counts[name], name)
	}
}

func verdictOf(p deadletter.Preview) string {
	if p.Letter.State == deadletter.StateWaiting {
		return string(deadletter.OutcomeWaiting)
	}
	if p.HeldBackBy != 0 {
		return qualified(deadletter.OutcomeHeldBack, "behind letter "+number(p.HeldBackBy))
	}
	if p.Letter.KeyUnread() {
		return qualified(p.Verdict, "a replay looks for a key in the edited payload")
	}
	if p.FollowUps {
		return qualified(p.Verdict, "follow-ups go out again")
	}
	return qualified(p.Verdict, p.Reason)
}

func (a *app) dryRun(ctx context.Context, client *deadletter.Client, selection deadletter.Selection, config deadletter.ReplayConfig) error {
	plan, err := newForecast(ctx, client)
	if err != nil {
		return err
	}
	t := newTable(a.out, "ID", "CONSUMER", "KEY", "VERDICT", "LAST ERROR")
	for p, err := range client.Preview(ctx, selection, config) {
		if l := p.Letter; err == nil {
			err = a.row(t, p, number(l.ID), l.Key.Consumer, letters.Clip(l.Key.ID, keyWidth), verdictOf(p), letters.Clip(l.LastError, errorWidth))
		}
		if err != nil {
			return cmp.Or(t.flush(), err)
		}
		plan.add(p)
	}
	if err := a.finishTable(t, plan.letters); err != nil || plan.letters == 0 {
		return err
	}
	plan.print(a.reportf, config)
	a.reportf("This was a dry run: nothing has changed.")
	return nil
}

// watchReplay runs a replay of about so many letters, and reports as it goes.
func (a *app) watchReplay(ctx context.Context, client *deadletter.Client, selection deadletter.Selection, config deadletter.ReplayConfig, expected int) error {
	bar := a.progressBar(expected)
	told := make(chan struct{})
	untold := context.AfterFunc(ctx, func() {
		defer close(told)
		_ = bar.Clear()
		fmt.Fprintln(a.stderr, "Stopping: waiting for the letters that have begun. Interrupt again to leave without their outcomes.")
	})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var unwritten error
	heldKeys := 0
	config.OnNoWorker = func(consumer string) {
		_ = bar.Clear()
		a.notef("No worker is running consumer %q. Waiting %v for one; if it has no Worker, use --to.", consumer, cmp.Or(config.WorkerWait, letters.WorkerWait))
	}
	config.OnPushed = func(consumer string, lastRun time.Time, limit time.Duration) {
		_ = bar.Clear()
		a.notef("Consumer %q is pushed to, so its letters run with its next message or scheduled call. It last ran at about %s. Waiting up to %v.",
			consumer, stamp(lastRun), limit)
	}
	config.OnResult = func(r deadletter.Result) {
		if r.Outcome == deadletter.OutcomeUnverifiable && (r.Reason == deadletter.ReasonLeaseLapsed || r.Reason == deadletter.ReasonStepHeld) {
			heldKeys++
		}
		if a.json || r.Letter.State != deadletter.StateClosed {
			_ = bar.Clear()
			if unwritten = cmp.Or(unwritten, a.printResult(r), a.out.Flush()); unwritten != nil {
				cancel() // outcomes that nobody can see are not worth having
			}
		}
		_ = bar.Add(1)
	}
	outcomes, err := client.Replay(ctx, selection, config)
	if !untold() {
		<-told
	}
	_ = bar.Clear()

	a.printOutcomes(outcomes, heldKeys)
	return cmp.Or(unwritten, replayError(outcomes, err))
}

// progressBar draws only on a terminal. Its errors are those of standard error,
// which have nowhere to be reported.
func (a *app) progressBar(total int) *progressbar.ProgressBar {
	if !isTerminal(a.stderr) {
		return progressbar.NewOptions(total, progressbar.OptionSetWriter(io.Discard), progressbar.OptionSetVisibility(false))
	}
	return progressbar.NewOptions(total,
		progressbar.OptionSetWriter(a.stderr),
		progressbar.OptionSetDescription("Replaying"),
		progressbar.OptionSetWidth(25),
		progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
	)
}

func (a *app) printResult(r deadletter.Result) error {
	switch {
	case a.json:
		return a.emit(r)
	case r.Outcome == deadletter.OutcomeFailed:
		a.printf("Letter %d: failed: %s", r.Letter.ID, letters.Clip(r.Letter.LastError, 2*errorWidth))
	default:
		a.printf("Letter %d: %s", r.Letter.ID, qualified(r.Outcome, r.Reason))
	}
	return nil
}

func (a *app) printOutcomes(outcomes map[deadletter.Outcome]int, heldKeys int) {
	if len(outcomes) == 0 {
		a.notef("No letter got as far as an outcome.")
		return
	}
	a.reportf("Outcomes:")
	printCounts(a.reportf, outcomes)
	if outcomes[deadletter.OutcomeConflict] > 0 {
		a.notef("A conflict's key was processed with another payload. Discard it, or replay it with --new-key if it is another event.")
	}
	if heldKeys > 0 {
		a.notef("A lease-lapsed or step-held letter may have been applied, and its key is held. Check your own records, run 'oncemill keys settle', and replay it.")
	}
	if unverifiable := outcomes[deadletter.OutcomeUnverifiable]; unverifiable > heldKeys {
		which := "An"
		if heldKeys > 0 {
			which = "Any other"
		}
		a.notef("%s unverifiable letter may have been applied. Check your own records, then discard it or replay it with --force.", which)
	}
	if outcomes[deadletter.OutcomeWaiting] > 0 {
		a.notef("A waiting letter runs by itself, once the earlier letters of its ordering key have closed.")
	}
	if outcomes[deadletter.OutcomeHeldBack] > 0 {
		a.notef("A letter is held back until the failed one before it, under the same ordering key, is replayed or discarded.")
	}
}

func replayError(outcomes map[deadletter.Outcome]int, err error) error {
	failed, held, notRun := outcomes[deadletter.OutcomeFailed], outcomes[deadletter.OutcomeHeldBack], outcomes[deadletter.OutcomeNotRun]
	switch {
	case errors.Is(err, deadletter.ErrTooManyFailures):
		return incompleteError{fmt.Errorf("%w (--max-failures); the rest are still open", err)}
	case errors.Is(err, deadletter.ErrNoWorker), errors.Is(err, deadletter.ErrPaused):
		return incompleteError{err}
	case err == nil && failed+held+notRun > 0:
		return incompleteError{fmt.Errorf("the replay is incomplete: %d failed, %d held back, %d not run", failed, held, notRun)}
	default:
		return err
	}
}
