//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/gcppubsub"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
)

// The workers' timeouts are short, so that faults can outlast them.
const (
	lease          = 2 * time.Second // on messages, and on the outbox's lanes
	idleTimeout    = 2 * time.Second
	handlerTimeout = 3 * time.Second

	workerConnections = 10
)

// What a worker counts.
const (
	deliveries  counter = "deliveries"
	duplicated  counter = "SQS delivers a message twice"
	reordered   counter = "SQS delivers out of order"
	erred       counter = "a handler returns an error"
	panicked    counter = "a handler panics"
	tripped     counter = "a breaker trips"
	batched     counter = "events share a batch"
	batchFailed counter = "a batch fails"
	chained     counter = "a commit carries the next claim"
	paused      counter = "paused"
	ready       counter = "ready"
	trapped     counter = "trapped"

	// These are counted once everything is closed, against the worker's start.
	extraGoroutines  counter = "goroutines"
	extraConnections counter = "connections"
)

type workerJob struct {
	Name                  string
	Store                 storeKind
	Guard                 guard
	Seed                  uint64
	MaxGroup              int
	Database, SQS, PubSub string // addresses
	Dependency            dependency

	reporter *child // set in the worker's own process
}

// work runs a Worker until SIGTERM, and then counts what it left behind.
func work(ctx context.Context, c *child, j workerJob) error {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	h := &handlers{child: c, dialect: j.Store.dialect(), dependency: j.Dependency, random: rand.New(rand.NewPCG(j.Seed, 0))}
	go h.takeOrders()

	// The signal package's own goroutine never ends, and NotifyContext's does.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	goroutines := runtime.NumGoroutine()
	active, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()

	brokers, err := connect(ctx, j.SQS, j.PubSub, &tap{child: c})
	if err != nil {
		return err
	}
	j.reporter = c
	pool, err := h.dialect.open(j, brokers.dial)
	if err != nil {
		return err
	}
	if err := j.serve(active, pool, brokers, h); err != nil || j.Guard != oncemill {
		return err // a control is not checked for leaks: the Deduplicator's goroutine never ends
	}

	pool.close()
	_ = brokers.Close()
	for deadline := time.Now().Add(patience / 2); ; time.Sleep(tick) {
		brokers.transport.CloseIdleConnections()
		extra, sockets := max(runtime.NumGoroutine()-goroutines, 0), int(brokers.sockets.Load())
		if extra+sockets == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			c.count(extraGoroutines, extra)
			c.count(extraConnections, sockets)
			return pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
		}
	}
}

func (j workerJob) openSQLStore(db *sql.DB, dialect sqlstore.Dialect) (connection, error) {
	db.SetMaxOpenConns(workerConnections)
	db.SetMaxIdleConns(workerConnections)
	store, err := sqlstore.New(db, dialect, sqlstore.Config{MaxGroup: j.MaxGroup, IdleTimeout: idleTimeout})
	return connection{store, db, func() { _ = db.Close() }}, err
}

func (j workerJob) serve(ctx context.Context, pool connection, brokers *clients, h *handlers) error {
	store := pool.store
	if err := store.Migrate(ctx); err != nil {
		return fmt.Errorf("%w: %w", errNotStarted, err)
	}
	guarded, err := j.Guard.around(store, pool.db, h.dialect)
	if err != nil {
		return err
	}
	config := consumer.Config{Logger: slog.New(logCounter{slog.Default().Handler(), h.child})}
	worker, workerErr := consumer.New(guarded, config)
	outbox, outboxErr := sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{})
	relay, relayErr := sqloutbox.NewRelay(store, brokers, sqloutbox.RelayConfig{LeaseDuration: lease, PollInterval: time.Second / 2, MaxBackoff: time.Second})
	fromSQS, sqsErr := awssqs.NewSubscriber(brokers.sqs, awssqs.SubscriberConfig{VisibilityTimeout: lease})
	fromPubSub, pubSubErr := gcppubsub.NewSubscriber(brokers.pubSub, gcppubsub.SubscriberConfig{AckDeadline: lease})
	if err := errors.Join(workerErr, outboxErr, relayErr, sqsErr, pubSubErr); err != nil {
		return err
	}
	defer fromSQS.Close()
	defer fromPubSub.Close()
	h.outbox = outbox

	// Tasks start once every subscription is open.
	err = worker.AddTask("outbox", func(ctx context.Context) error {
		h.count(ready, 1)
		return relay.Run(ctx)
	})
	for _, r := range routes {
		from := [...]subscriber{fromSQS, fromSQS, fromPubSub}[r]
		for topic, handle := range map[string]func(context.Context, event) error{r.topic(ledger): h.credit, r.topic(receipts): h.receive} {
			added := handler(topic, from, handle)
			// Each seat, and each restart, has another route in batches. So they meet single messages and groups.
			if j.Guard == oncemill && r == routes[j.Seed%uint64(len(routes))] {
				added.Handle, added.HandleBatch = nil, h.inBatches(handle)
			}
			err = errors.Join(err, worker.Add(added))
		}
	}
	if err != nil {
		return err
	}

	err = worker.Run(ctx)
	h.update(func(s *status) {
		if err != nil && s.Counts[ready] == 0 {
			err = fmt.Errorf("%w: %w", errNotStarted, err)
		}
	})
	return err
}
