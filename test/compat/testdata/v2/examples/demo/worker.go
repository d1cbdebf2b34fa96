package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/awssqs/sqstest"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/dedup"
)

// A mode is how a worker guards against duplicates. The first two are controls.
type mode string

const (
	unguarded    mode = "no deduplication"
	deduplicator mode = "Watermill's Deduplicator"
	oncemill     mode = "oncemill"
)

var modes = []mode{unguarded, deduplicator, oncemill}

// A worker is a process that applies the credits in a queue to a bank.
type worker struct {
	Mode     mode
	Endpoint string
	Bank     bank
	Failures failures
}

func (w worker) run(ctx context.Context) error {
	db, err := w.Bank.open()
	if err != nil {
		return err
	}
	defer db.Close()

	subscriber, err := awssqs.NewSubscriber(sqstest.NewClient(w.Endpoint), awssqs.SubscriberConfig{
		MaxInFlight:       20,
		VisibilityTimeout: 2 * time.Second, // how long a killed worker's messages stay hidden
		NackDelay:         time.Millisecond,
	})
	if err != nil {
		return err
	}

	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(announce)
	switch w.Mode {
	case oncemill:
		return w.runOncemill(ctx, router, subscriber, db)
	case deduplicator:
		err = w.addDeduplicator(router, subscriber, db)
	case unguarded:
		router.AddConsumerHandler("credits", queue, subscriber, w.inOwnTransaction(db))
	}
	if err != nil {
		return err
	}
	return router.Run(ctx)
}

// runOncemill has the handler write through the transaction that holds the message's
// key, and publish a receipt in it, so that all three commit together or not at all.
func (w worker) runOncemill(ctx context.Context, router *message.Router, subscriber message.Subscriber, db *sql.DB) error {
	store, err := w.Bank.store(ctx, db)
	if err != nil {
		return err
	}
	once, err := dedup.Middleware(store, dedup.Config{Consumer: "credits"})
	if err != nil {
		return err
	}
	outbox, err := sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{})
	if err != nil {
		return err
	}
	router.AddConsumerHandler("credits", queue, subscriber, func(msg *message.Message) error {
		receipt := message.NewMessageWithContext(msg.Context(), watermill.NewUUID(), msg.Payload)
		if err := outbox.Publish(receiptQueue, receipt); err != nil {
			return err
		}
		return w.apply(sqlstore.Tx(msg.Context()), msg)
	}).AddMiddleware(once)
	return alongside(ctx, func(ctx context.Context) error { return relay(ctx, store, sqstest.NewClient(w.Endpoint)) }, router.Run)
}

// addDeduplicator gives Watermill's middleware the same key as oncemill reads,
// and a window far longer than the demo.
func (w worker) addDeduplicator(router *message.Router, subscriber message.Subscriber, db *sql.DB) error {
	keys, err := middleware.NewMapExpiringKeyRepository(24 * time.Hour)
	if err != nil {
		return err
	}
	guard := middleware.Deduplicator{
		KeyFactory: middleware.NewMessageHasherFromMetadataField("deduplication_id"),
		Repository: keys,
	}
	router.AddConsumerHandler("credits", queue, subscriber, w.inOwnTransaction(db)).AddMiddleware(guard.Middleware)
	return nil
}

// inOwnTransaction is the controls' handler. It never applies half a credit.
func (w worker) inOwnTransaction(db *sql.DB) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		tx, err := db.BeginTx(msg.Context(), nil)
		if err != nil {
			return err
		}
		if err := w.apply(tx, msg); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		return tx.Commit()
	}
}

type transaction interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// apply is the business logic, which is the same in every mode.
func (w worker) apply(tx transaction, msg *message.Message) error {
	var c credit
	if err := json.Unmarshal(msg.Payload, &c); err != nil {
		return err
	}
	return book(msg.Context(), tx, c, w.Failures.strike)
}

// book makes a credit's two writes. Between them it calls mishap, since a failure
// there that is not rolled back leaves a double.
func book(ctx context.Context, tx transaction, c credit, mishap func(credit) error) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO demo_ledger (credit, account, cents) VALUES ($1, $2, $3)`, c.ID, c.Account, c.Cents); err != nil {
		return err
	}
	if err := mishap(c); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `UPDATE demo_accounts SET cents = cents + $1 WHERE account = $2`, c.Cents, c.Account)
	return err
}

// announce prints a line for each delivery, by which the demo times its kills.
func announce(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		defer fmt.Println(msg.UUID)
		followUps, err := next(msg)
		if err != nil && !errors.Is(err, errScripted) {
			slog.Error("a credit failed outside the script", "error", err)
		}
		return followUps, err
	}
}
