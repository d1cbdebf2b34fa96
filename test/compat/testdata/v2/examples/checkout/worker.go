package main

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
)

type billing struct {
	client      *http.Client
	paymentsURL string
}

// pay charges an order. No rollback can undo a charge, so it is a step: once its result is
// recorded, no later run of pay charges again. After a crash before that, the client sends the
// step's key again, and is answered with the first charge. No connection is held until Tx.
func (b billing) pay(ctx context.Context, o order) error {
	c, err := dedup.Step(ctx, "charge", func(ctx context.Context, _ string) (charge, error) {
		return post[charge](ctx, b.client, b.paymentsURL+"/charges", o)
	})
	if err != nil {
		return err
	}
	log.Printf("order %d is paid by %s", o.ID, c.ID)
	_, err = pgxstore.Tx(ctx).Exec(ctx, "UPDATE orders SET charge = $1 WHERE id = $2", c.ID, o.ID)
	return err
}

// runWorker pays for the orders in the queue until ctx ends.
func runWorker(ctx context.Context, store *pgxstore.Store, client *sqs.Client, paymentsURL string) error {
	subscriber := must.Get(awssqs.NewSubscriber(client, awssqs.SubscriberConfig{
		VisibilityTimeout: 2 * time.Second, // how long a killed worker's messages stay hidden
	}))
	defer subscriber.Close()
	billing := billing{client: newClient(), paymentsURL: paymentsURL}

	worker := must.Get(consumer.New(store, consumer.Config{}))
	must.Do(worker.Add(consumer.Handler{Name: "billing", Topic: queue, Subscriber: subscriber, Steps: true, Handle: consumer.JSON(billing.pay)}))
	return worker.Run(ctx)
}
