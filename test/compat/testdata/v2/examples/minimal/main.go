// Minimal applies each credit in an SQS queue to PostgreSQL exactly once. It
// reads DATABASE_URL, QUEUE (a name, URL or ARN) and the usual AWS settings,
// and needs this table:
//
//	CREATE TABLE credits (account text NOT NULL, cents bigint NOT NULL);
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/consumer"
)

type credit struct {
	Account string
	Cents   int64
}

// apply writes through the transaction that holds the message's key.
func apply(ctx context.Context, c credit) error {
	_, err := pgxstore.Tx(ctx).Exec(ctx, "INSERT INTO credits (account, cents) VALUES ($1, $2)", c.Account, c.Cents)
	return err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	defer pool.Close()
	store := must(pgxstore.New(pool, pgxstore.Config{}))
	check(store.Migrate(ctx))

	client := sqs.NewFromConfig(must(config.LoadDefaultConfig(ctx)))
	sub := must(awssqs.NewSubscriber(client, awssqs.SubscriberConfig{}))
	defer sub.Close()

	worker := must(consumer.New(store, consumer.Config{}))
	check(worker.Add(consumer.Handler{
		Name: "credits", Topic: os.Getenv("QUEUE"), Subscriber: sub, Handle: consumer.JSON(apply),
	}))
	check(worker.Run(ctx))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
