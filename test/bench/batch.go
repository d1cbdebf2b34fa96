package main

import (
	"context"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
)

const (
	insertEntries = "INSERT INTO ledger (event, account, cents) SELECT * FROM unnest($1::text[], $2::integer[], $3::bigint[])"

	// An UPDATE changes a row once, however many rows it joins with.
	updateBalances = `UPDATE accounts SET balance = balance + total
		FROM (SELECT account, sum(cents)::bigint AS total FROM unnest($1::integer[], $2::bigint[]) c (account, cents) GROUP BY account) sums
		WHERE id = account`
)

// applyAll does for a batch what [load.apply] does for an event.
func applyAll(ctx context.Context, credits []credit, msgs []*message.Message) error {
	events, accounts, cents := make([]string, len(msgs)), make([]int32, len(msgs)), make([]int64, len(msgs))
	for i, c := range credits {
		if msgs[i].Metadata[failMark] != "" {
			return consumer.Blame(msgs[i], errInjected)
		}
		events[i], accounts[i], cents[i] = msgs[i].UUID, int32(c.Account), c.Cents
	}
	pgxstore.Queue(ctx, insertEntries, events, accounts, cents)
	pgxstore.Queue(ctx, updateBalances, accounts, cents)
	return nil
}

// serveBatches is [variant.serveWorker] with a batch handler, on pgxstore.
func (v variant) serveBatches(ctx context.Context, store dedup.Store, events source, _ message.NoPublishHandlerFunc) error {
	worker, err := consumer.New(store, consumer.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	err = worker.Add(consumer.Handler{Name: consumerName, Topic: topic, Subscriber: events, HandleBatch: consumer.JSONBatch(applyAll), Entity: v.entityOf()})
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}
