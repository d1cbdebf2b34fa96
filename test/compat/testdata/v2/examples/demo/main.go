// Demo credits bank accounts from an SQS queue while the producer resends, the
// handler fails and the workers are killed. It does so with no deduplication,
// with Watermill's Deduplicator and with oncemill, and audits each ledger. With
// oncemill, each credit also sends a receipt through the outbox to a second consumer.
// A Worker then rides out an outage of an API by itself. Last, it parks some credits
// behind a bug, and they are replayed once the bug is fixed.
//
// It needs only Go, since the queue is sqstest and the database is SQLite:
//
//	go run ./examples/demo
//	go run ./examples/demo -postgres postgres://localhost/mydb
//	go run ./examples/demo -console 127.0.0.1:8484
//
// Start reading at worker.go, which is the part that you would write, and then
// receipts.go, service.go, outage.go and incident.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
)

func main() {
	log.SetFlags(0)
	run := demo
	if job, ok := os.LookupEnv(jobVariable); ok {
		run = func() error { return doJob(job) }
	}
	if err := run(); err != nil {
		log.Fatal("demo: ", err)
	}
}

func demo() error {
	postgres := flag.String("postgres", "", "use the PostgreSQL database at this `URL`, in a schema that is dropped afterwards")
	credits := flag.Int("credits", 2000, "how many credits to send")
	seed := flag.Uint64("seed", 1, "decides the credits, the failures and the kills")
	down := flag.Duration("outage", 20*time.Second, "how long the handler's API is down")
	address := flag.String("console", "", "at the end, serve the web console at this loopback `ADDRESS` until Ctrl-C")
	flag.Parse()
	if flag.NArg() > 0 {
		return errors.New("only flags are accepted; a database's URL goes after -postgres")
	}
	if *down < time.Second || *down > time.Hour {
		return fmt.Errorf("-outage is %v; it must be from 1s to 1h", *down)
	}
	script, err := newScript(*credits, *seed)
	if err != nil {
		return err
	}
	listener, err := listenForConsole(*address)
	if err != nil {
		return err
	}

	ctx, stop := local.UntilStopped()
	defer stop()
	err = onStage(ctx, *postgres, func(s *stage) error {
		if err := compare(ctx, s, script); err != nil {
			return err
		}
		service, err := newService(ctx, s)
		if err != nil {
			return err
		}
		if err := service.mailReceipts(ctx, script.credits); err != nil {
			return err
		}
		if err := newOutage(service, *down).play(ctx); err != nil {
			return err
		}
		return playIncident(ctx, service, listener)
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// compare plays the same script once in each mode, and judges the ledgers.
func compare(ctx context.Context, s *stage, script script) error {
	printIntroduction(script, s.bank)
	var results []result
	for _, mode := range modes {
		result, err := playRound(ctx, s, script, mode)
		if err != nil {
			return fmt.Errorf("%s: %w", mode, err)
		}
		results = append(results, result)
	}
	printTable(results)
	if err := verdict(results); err != nil {
		return err
	}
	fmt.Printf("\nWith oncemill, each of the %d credits was applied exactly once.\n", len(script.credits))
	return nil
}
