package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/deduptest"
)

func ExampleJSONBatch() {
	store := deduptest.NewMemoryStore() // in a service: pgxstore or sqlstore

	type credit struct{ Cents int }
	handle := consumer.JSONBatch(func(ctx context.Context, credits []credit, msgs []*message.Message) error {
		total := 0
		for i, c := range credits {
			if c.Cents < 0 {
				return consumer.Blame(msgs[i], dedup.Permanent(errors.New("the amount is negative")))
			}
			total += c.Cents
		}
		// In a service: one statement for them all, through pgxstore.Tx(ctx).
		return store.OnCommit(ctx, func() { fmt.Println("committed", len(credits), "credits of", total, "cents") })
	})

	// This handler has its messages pushed to it. One with a Topic and a Subscriber is the same.
	worker := must(consumer.New(store, consumer.Config{Logger: slog.New(slog.DiscardHandler)}))
	check(worker.Add(consumer.Handler{Name: "billing", HandleBatch: handle}))
	answers := must(worker.Endpoint("billing")).Deliver(context.Background(),
		message.NewMessage("credit-1", []byte(`{"cents": 500}`)),
		message.NewMessage("credit-1", []byte(`{"cents": 500}`)), // a copy is skipped
		message.NewMessage("credit-2", []byte(`{"cents": -1}`)),  // this is parked
		message.NewMessage("credit-3", []byte(`{"cents": `)),     // and so is this
		message.NewMessage("credit-4", []byte(`{"cents": 250}`)),
	)
	check(errors.Join(answers...))
	// Output: committed 2 credits of 750 cents
}
