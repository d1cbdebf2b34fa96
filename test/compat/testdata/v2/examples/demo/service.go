package main

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
)

// A service is a consumer that a Worker runs in the demo's own process, with its letters.
type service struct {
	*stage
	store   *sqlstore.Store
	letters *deadletter.Client
}

func newService(ctx context.Context, s *stage) (*service, error) {
	store, err := s.bank.store(ctx, s.db)
	if err != nil {
		return nil, err
	}
	letters, err := deadletter.New(store, deadletter.Config{Actor: "demo"})
	return &service{s, store, letters}, err
}

// run has a Worker book credits for as long as meanwhile takes.
func (s *service) run(ctx context.Context, retry consumer.Retry, mishap func(credit) error, meanwhile func(context.Context) error) error {
	return s.serve(ctx, consumer.Handler{
		Name:   "payouts",
		Topic:  queue,
		Handle: consumer.JSON(func(ctx context.Context, c credit) error { return book(ctx, sqlstore.Tx(ctx), c, mishap) }),
		Retry:  retry,
	}, meanwhile)
}

// serve has a Worker run a handler on SQS for as long as meanwhile takes.
func (s *service) serve(ctx context.Context, handler consumer.Handler, meanwhile func(context.Context) error) error {
	subscriber, err := awssqs.NewSubscriber(s.sqs.Client(), awssqs.SubscriberConfig{})
	if err != nil {
		return err
	}
	defer subscriber.Close()
	worker, err := consumer.New(s.store, consumer.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	handler.Subscriber = subscriber
	if err := worker.Add(handler); err != nil {
		return err
	}
	return alongside(ctx, worker.Run, meanwhile)
}

// alongside runs background for as long as meanwhile takes.
func alongside(ctx context.Context, background, meanwhile func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return background(ctx) })
	err := meanwhile(ctx)
	stop()
	return errors.Join(group.Wait(), err)
}

// settle returns once each credit that was sent has been applied or parked.
func (s *service) settle(ctx context.Context) error {
	if err := s.awaitEmpty(ctx, func(int) {}); err != nil {
		return err
	}
	return awaitNone(ctx, "retrying letters", func() (int, error) { return s.countLetters(ctx, deadletter.StateRetrying) }, func(int) {})
}

func (s *service) countLetters(ctx context.Context, state deadletter.State) (n int, err error) {
	for _, err := range s.letters.List(ctx, deadletter.Selection{States: []deadletter.State{state}}) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}
