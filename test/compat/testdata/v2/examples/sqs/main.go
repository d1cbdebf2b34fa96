// Sqs is a worker that credits accounts from an SQS queue, with Prometheus metrics
// and health checks. One credit is sent twice, and one cannot be decoded.
//
// It needs only Go, since the queue is sqstest and the database is SQLite:
//
//	go run ./examples/sqs
//	go run ./cmd/oncemill --store credits.db dlq list --all
//
// Run it again, and every credit is a duplicate.
package main

import (
	"context"
	"flag"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/web"
)

const tables = `CREATE TABLE IF NOT EXISTS credits (account text NOT NULL, cents integer NOT NULL)`

type credit struct {
	Account string
	Cents   int64
}

// apply writes through the transaction that holds the message's key.
func apply(ctx context.Context, c credit) error {
	_, err := sqlstore.Tx(ctx).ExecContext(ctx, "INSERT INTO credits VALUES (?, ?)", c.Account, c.Cents)
	return err
}

func main() {
	file := flag.String("db", "credits.db", "the SQLite `file` to create and use")
	flag.Parse()
	ctx, stop := local.UntilStopped()
	defer stop()

	store := must.Get(local.SQLite(ctx, *file, tables))
	broker := must.Get(local.SQS("credits"))
	defer broker.Close()

	publisher := must.Get(awssqs.NewPublisher(broker.Client(), awssqs.PublisherConfig{}))
	defer publisher.Close()
	must.Do(publisher.Publish("credits",
		event("credit-1", `{"account": "savings", "cents": 500}`),
		event("credit-1", `{"account": "savings", "cents": 500}`), // a resend: skipped
		event("credit-2", `{"account": "savings", "cents": 500}`), // alike, but another event
		event("credit-3", `{"account": "savings", "cents": "5"}`), // parked as a dead letter
	))

	subscriber := must.Get(awssqs.NewSubscriber(broker.Client(), awssqs.SubscriberConfig{}))
	defer subscriber.Close()
	worker := must.Get(consumer.New(store, consumer.Config{}))
	must.Do(worker.Add(consumer.Handler{Name: "credits", Topic: "credits", Subscriber: subscriber, Handle: consumer.JSON(apply)}))
	must.Do(web.Observe(worker))
	must.Do(worker.Run(ctx))
}

// event returns a message with a new UUID. Only its key says which event it is.
func event(key, payload string) *message.Message {
	msg := message.NewMessage(watermill.NewUUID(), []byte(payload))
	dedup.SetKey(msg, key)
	return msg
}
