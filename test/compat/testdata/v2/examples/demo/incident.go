package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"time"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
)

// Of the incident's credits, some are parked, and of those, some are resent.
const incidentCredits, parkedCredits, resentCredits = 100, 20, 5

// A release of the worker differs from the next by what goes wrong in it.
type release func(credit) error

func buggy(c credit) error {
	if c.Cents > math.MaxInt16 {
		return fmt.Errorf("%d cents is out of range", c.Cents)
	}
	return nil
}

func fixed(credit) error { return nil }

// An incident is a bug that parks credits, and the replay that follows its fix.
type incident struct {
	*service
	credits []credit // the large ones first
}

// playIncident ends by serving the console, unless listener is nil.
func playIncident(ctx context.Context, s *service, listener net.Listener) error {
	in, err := newIncident(ctx, s)
	if err != nil {
		return err
	}
	fmt.Printf("\nNow a release with a bug meets %d more credits, and parks the %d large ones.\n"+
		"Above each table is the command that does what the demo does in Go.\n", incidentCredits, parkedCredits)
	if err := in.deploy(ctx, buggy, in.park); err != nil {
		return err
	}
	fmt.Printf("\nThe bug is fixed. Before anyone replays, the producer resends %d of them.\n", resentCredits)
	if err := in.deploy(ctx, fixed, in.repair); err != nil {
		return err
	}
	fmt.Printf("\nAfter the replay, each of the %d credits was applied exactly once.\n", incidentCredits)
	if listener == nil {
		return nil
	}
	return in.handOver(ctx, listener, func(link string) { fmt.Println("The console is at", link) })
}

func newIncident(ctx context.Context, s *service) (*incident, error) {
	in := &incident{service: s}
	for i := range incidentCredits {
		c := credit{ID: fmt.Sprintf("payout-%d", i+1), Account: 1 + i%accounts, Cents: int64(100 + i)}
		if i < parkedCredits {
			c.Cents += math.MaxInt16
		}
		in.credits = append(in.credits, c)
	}
	return in, resetTables(ctx, s.db)
}

// deploy runs a Worker of one release for as long as meanwhile takes.
func (in *incident) deploy(ctx context.Context, r release, meanwhile func(context.Context) error) error {
	// With MaxAttempts set, a credit is parked after them, where by default it would be tried for 6 hours.
	return in.run(ctx, consumer.Retry{MaxAttempts: 2, Backoff: 100 * time.Millisecond}, r, meanwhile)
}

var all = deadletter.Selection{All: true}

func (in *incident) park(ctx context.Context) error {
	if err := in.deliver(ctx, in.credits); err != nil {
		return err
	}
	groups, err := in.letters.Summary(ctx, all)
	if err != nil {
		return err
	}
	causes := map[string]int{}
	for _, g := range groups {
		causes[g.Cause] += g.Letters
	}
	printCommand("dlq summary --all", "Cause", causes)
	return in.expectMissing(ctx, parkedCredits)
}

func (in *incident) repair(ctx context.Context) error {
	if err := in.deliver(ctx, in.credits[:resentCredits]); err != nil {
		return err
	}
	if err := in.dryRun(ctx); err != nil {
		return err
	}
	return in.replay(ctx)
}

func (in *incident) dryRun(ctx context.Context) error {
	verdicts := map[deadletter.Verdict]int{}
	for preview, err := range in.letters.Preview(ctx, all, deadletter.ReplayConfig{}) {
		if err != nil {
			return err
		}
		verdicts[preview.Verdict]++
	}
	printCommand("dlq replay --all --dry-run", "Verdict", verdicts)
	return errors.Join(
		expectCounts(verdicts, deadletter.VerdictWillRun, deadletter.VerdictAlreadyProcessed),
		in.expectMissing(ctx, parkedCredits-resentCredits),
	)
}

func (in *incident) replay(ctx context.Context) error {
	outcomes, err := in.letters.Replay(ctx, all, deadletter.ReplayConfig{})
	if err != nil {
		return err
	}
	printCommand("dlq replay --all --yes", "Outcome", outcomes)
	return errors.Join(
		expectCounts(outcomes, deadletter.OutcomeReplayed, deadletter.OutcomeAlreadyProcessed),
		in.expectMissing(ctx, 0),
	)
}

// deliver returns once each credit has been applied or parked.
func (in *incident) deliver(ctx context.Context, credits []credit) error {
	if err := in.send(credits); err != nil {
		return err
	}
	return in.settle(ctx)
}

// expectMissing audits the bank, which must lack n credits and be right otherwise.
// The large credits are each for an account of their own.
func (in *incident) expectMissing(ctx context.Context, n int) error {
	found, err := audit(ctx, in.db, in.credits)
	if err != nil {
		return err
	}
	if want := (findings{lost: n, wrongBalances: n}); found != want {
		return fmt.Errorf("the ledger is wrong: %v; it should have %v", found, want)
	}
	fmt.Printf("The ledger has %d of %d credits, and none twice.\n", incidentCredits-n, incidentCredits)
	return nil
}

// expectCounts checks that the resent credits' letters were skipped, and only they.
func expectCounts[K ~string](counts map[K]int, run, skipped K) error {
	want := map[K]int{run: parkedCredits - resentCredits, skipped: resentCredits}
	if !maps.Equal(counts, want) {
		return fmt.Errorf("the letters came out as %v, and should be %v", counts, want)
	}
	return nil
}
