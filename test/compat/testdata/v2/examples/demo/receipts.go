package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
)

const receiptQueue = "receipts"

// relay moves receipts from the outbox to their queue until ctx ends.
func relay(ctx context.Context, store sqloutbox.Store, client *sqs.Client) error {
	publisher, err := awssqs.NewPublisher(client, awssqs.PublisherConfig{})
	if err != nil {
		return err
	}
	defer publisher.Close()
	r, err := sqloutbox.NewRelay(store, publisher, sqloutbox.RelayConfig{
		LeaseDuration: 2 * time.Second, // how long a killed worker's receipts are held up
	})
	if err != nil {
		return err
	}
	return r.Run(ctx)
}

// mailReceipts runs the second consumer, and a relay for what the killed workers left in
// the outbox. It fails unless each credit then has one receipt.
func (s *service) mailReceipts(ctx context.Context, credits []credit) error {
	if _, err := s.db.ExecContext(ctx, `CREATE TABLE demo_receipts (credit text NOT NULL)`); err != nil {
		return err
	}
	mailer := consumer.Handler{Name: "mailer", Topic: receiptQueue, Handle: consumer.JSON(func(ctx context.Context, c credit) error {
		_, err := sqlstore.Tx(ctx).ExecContext(ctx, `INSERT INTO demo_receipts (credit) VALUES ($1)`, c.ID)
		return err
	})}
	err := s.serve(ctx, mailer, func(ctx context.Context) error {
		return alongside(ctx, func(ctx context.Context) error { return relay(ctx, s.store, s.sqs.Client()) }, func(ctx context.Context) error {
			return awaitNone(ctx, "receipts on their way", func() (int, error) { return s.unmailed(ctx) }, func(int) {})
		})
	})
	if err != nil {
		return err
	}

	mailed, err := queryMap[string](ctx, s.db, `SELECT credit, count(*) FROM demo_receipts GROUP BY credit`)
	if err != nil {
		return err
	}
	for _, c := range credits {
		if mailed[c.ID] != 1 {
			return fmt.Errorf("%s has %d receipts", c.ID, mailed[c.ID])
		}
	}
	fmt.Printf("Each also sent a receipt through the outbox, whose relays were killed with the workers.\n"+
		"A second consumer mailed each of the %d receipts exactly once.\n", len(credits))
	return nil
}

// unmailed counts the outbox first, so that it misses no receipt that is moving to the queue.
func (s *service) unmailed(ctx context.Context) (n int, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT count(*) FROM `+s.bank.table("outbox")).Scan(&n)
	return n + s.remainingIn(receiptQueue), err
}
