// Lambda applies each credit in an SQS queue to PostgreSQL exactly once, as an AWS
// Lambda function. template.yaml deploys it. Its database needs 'oncemill migrate', and:
//
//	CREATE TABLE credits (account text NOT NULL, cents bigint NOT NULL);
package main

import (
	"context"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/awslambda"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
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
	pool := must.Get(pgxpool.New(context.Background(), os.Getenv("DATABASE_URL")))
	store := must.Get(pgxstore.New(pool, pgxstore.Config{Schema: os.Getenv("ONCEMILL_SCHEMA")}))

	worker := must.Get(consumer.New(store, consumer.Config{}))
	must.Do(worker.Add(consumer.Handler{Name: "credits", Handle: consumer.JSON(apply)}))

	// Both settings repeat what template.yaml says of the trigger and the queue.
	config := awslambda.Config{PartialResponses: os.Getenv("PARTIAL_RESPONSES") == "true", MaxReceiveCount: 5}
	lambda.Start(must.Get(awslambda.NewHandler(worker, "credits", config)))
}
