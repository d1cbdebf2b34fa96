package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
)

const outageCredits = 500

// An outage is a time in which an API that the handler calls is down. The Worker
// has its default settings, and nobody replays.
type outage struct {
	*service
	length  time.Duration
	credits []credit

	over        atomic.Bool
	failedCalls atomic.Int64
}

func newOutage(s *service, length time.Duration) *outage {
	o := &outage{service: s, length: length}
	for i := range outageCredits {
		o.credits = append(o.credits, credit{ID: fmt.Sprintf("transfer-%d", i+1), Account: 1 + i%accounts, Cents: int64(100 + i)})
	}
	return o
}

func (o *outage) callAPI(credit) error {
	if o.over.Load() {
		return nil
	}
	o.failedCalls.Add(1)
	return errors.New("the API is down")
}

func (o *outage) play(ctx context.Context) error {
	if err := resetTables(ctx, o.db); err != nil {
		return err
	}
	fmt.Printf("\nNow an API that the handler calls is down for %v, while %d more credits come.\n"+
		"The Worker has its default settings, and nobody will replay anything.\n\n", o.length, outageCredits)
	return o.run(ctx, consumer.Retry{}, o.callAPI, func(ctx context.Context) error {
		if err := o.endure(ctx); err != nil {
			return err
		}
		return o.end(ctx)
	})
}

// endure shows the Worker slowing down. On a slow machine it goes on until that has begun.
func (o *outage) endure(ctx context.Context) error {
	if err := o.send(o.credits); err != nil {
		return err
	}
	for began := time.Now(); ; {
		if err := sleep(ctx, max(o.length/4, time.Second)); err != nil {
			return err
		}
		retrying, err := o.countLetters(ctx, deadletter.StateRetrying)
		if err != nil {
			return err
		}
		age := time.Since(began)
		fmt.Printf("%4v  %3d failed calls, %3d credits in the queue, %3d stored to be tried again\n",
			age.Round(time.Second), o.failedCalls.Load(), o.remaining(), retrying)
		switch {
		case age >= o.length && retrying > 0:
			return nil
		case age >= o.length+patience:
			return errors.New("no credit became a retrying letter, so this outage proves nothing")
		}
	}
}

func (o *outage) end(ctx context.Context) error {
	o.over.Store(true)
	began := time.Now()
	if err := o.settle(ctx); err != nil {
		return err
	}
	took := time.Since(began)

	found, err := audit(ctx, o.db, o.credits)
	if err != nil {
		return err
	}
	if found != (findings{}) {
		return fmt.Errorf("after the outage the ledger is wrong: %v", found)
	}
	fmt.Printf("\nThe API is back. %.1fs later, each of the %d credits was applied exactly once.\n", took.Seconds(), outageCredits)
	return nil
}
