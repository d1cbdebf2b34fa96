//go:build unix

package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// settings is all that decides a campaign.
type settings struct {
	kind   storeKind
	guard  guard
	seed   uint64
	events int
	faults int
	freeze time.Duration // of the one long freeze; 0 for none
}

func (s settings) dialect() *dialect { return s.kind.dialect() }

const (
	maxEvents = 5_000_000
	maxFaults = 10_000
	maxFreeze = 5 * time.Minute
)

func main() {
	if job, ok := os.LookupEnv(jobVariable); ok {
		os.Exit(runChild(job))
	}

	s := settings{guard: oncemill}
	flag.StringVar((*string)(&s.kind), "store", string(onPgx), "or "+string(onSQLPostgres)+", or "+string(onMySQL))
	flag.Uint64Var(&s.seed, "seed", 1, "decides the events and the faults")
	flag.IntVar(&s.events, "events", 3000, "the least number of distinct events")
	flag.IntVar(&s.faults, "faults", 2*len(onPgx.dialect().faults()), "the least number of scheduled faults")
	flag.DurationVar(&s.freeze, "freeze", 32*time.Second, "the length of the one long SIGSTOP")
	flag.Parse()

	signal.Ignore(syscall.SIGPIPE) // a closed output must not cut the cleaning up short
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, s)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func (s settings) validate() error {
	if s.dialect() == nil {
		return fmt.Errorf("store is %q; it must be %s, %s or %s", s.kind, onPgx, onSQLPostgres, onMySQL)
	}
	switch faults := s.dialect().faults(); {
	case s.events < 1 || s.events > maxEvents:
		return fmt.Errorf("events is %d; it must be from 1 to %d", s.events, maxEvents)
	case s.faults < len(faults) || s.faults > maxFaults:
		return fmt.Errorf("faults is %d; it must be from %d, one of each kind, to %d", s.faults, len(faults), maxFaults)
	case s.freeze < 0 || s.freeze > maxFreeze:
		return fmt.Errorf("freeze is %v; it must be from 0 to %v", s.freeze, maxFreeze)
	case os.Getenv(s.dialect().programs) == "":
		return fmt.Errorf("%s must name the directory of %s's programs; make chaos sets it", s.dialect().programs, s.dialect().name)
	default:
		return nil
	}
}

// control returns the start of the same campaign, for another guard.
func (s settings) control(g guard) settings {
	s.guard, s.events, s.faults, s.freeze = g, min(s.events, 300), len(s.dialect().faults()), 0
	return s
}

// run has the campaign and its controls go side by side, each on its own servers.
func run(ctx context.Context, s settings) error {
	if err := s.validate(); err != nil {
		return err
	}
	fmt.Printf("%s, seed %d: at least %d events and %d faults\n", s.kind, s.seed, s.events, s.faults)

	if s.kind == onPgx {
		drilled, err := runStepDrill(ctx, s)
		if err != nil {
			return fmt.Errorf("the drill of steps: %w", err)
		}
		fmt.Println(drilled)
	}

	all := []settings{s, s.control(deduplicator), s.control(keyApart)}
	results := make([]result, len(all))
	campaigns, ctx := errgroup.WithContext(ctx)
	for i, s := range all {
		campaigns.Go(func() (err error) {
			if results[i], err = runCampaign(ctx, s); err != nil {
				return fmt.Errorf("%s, seed %d: %w", s.guard, s.seed, err)
			}
			return nil
		})
	}
	err := campaigns.Wait()
	for _, r := range results {
		r.print(os.Stdout)
	}
	if err == nil {
		fmt.Println("\npassed: the guarantee held, and both controls broke it")
	}
	return err
}
