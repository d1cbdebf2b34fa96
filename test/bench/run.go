package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
)

type measurement struct {
	rate, p99Micros         float64
	roundTrips, allocations float64 // for each event
}

// bank is a throwaway set of tables, and a pool on them.
type bank interface {
	store(variant, load) (store, error)
	handler(variant, load) message.NoPublishHandlerFunc
	audit(ctx context.Context, succeeded int64) error
	drop()
}

type store interface {
	dedup.Store
	dedup.Pruner
}

func (o options) newBank(ctx context.Context, l load, link *link, accounts int) (bank, error) {
	if l.driver == pgxPool {
		return newBank(ctx, o.url, link, accounts)
	}
	return o.newSQLBank(ctx, l, link, accounts)
}

// run measures one variant on a new bank and a new store, and audits the ledger.
func (o options) run(ctx context.Context, v variant, l load) (measurement, error) {
	accounts := o.accounts
	if l.hot {
		accounts = 1000
	}
	link := &link{delay: l.delay}
	bank, err := o.newBank(ctx, l, link, accounts)
	if err != nil {
		return measurement{}, err
	}
	defer bank.drop()

	answers := &meter{timed: l.perSecond > 0}
	var events source = &endless{load: l, accounts: accounts, meter: answers}
	backlog := inFlight + int(30_000*o.duration.Seconds())
	if l.sqs {
		subscriber, closeServer, err := newSQS(accounts, backlog)
		if err != nil {
			return measurement{}, err
		}
		defer closeServer()
		events = &metered{source: subscriber, meter: answers}
	}

	link.roundTrips.Store(0)
	allocated := allocations()
	rate, err := o.consume(ctx, bank, v, l, events, answers)
	acked := float64(answers.acked.Load())
	measured := measurement{rate, quantile(answers.micros, .99), float64(link.roundTrips.Load()) / acked, (allocations() - allocated) / acked}
	switch {
	case err != nil:
		return measurement{}, err
	case l.sqs && answers.acked.Load() == int64(backlog):
		return measurement{}, errors.New("the queue ran dry")
	case !l.failing && !v.worker && answers.nacked.Load() > 0: // a Worker nacks what it has not started when it stops
		return measurement{}, fmt.Errorf("%d events were nacked", answers.nacked.Load())
	default:
		return measured, bank.audit(ctx, answers.acked.Load())
	}
}

func allocations() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.Mallocs)
}

// consume returns the rate of acks from the start until the time is up, and sees
// out what is in flight then.
func (o options) consume(ctx context.Context, bank bank, v variant, l load, events source, answers *meter) (float64, error) {
	store, err := bank.store(v, l)
	if err != nil {
		return 0, err
	}
	serve := v.serveRouter
	switch {
	case v.batch:
		serve = v.serveBatches
	case v.worker:
		serve = v.serveWorker
	}

	runtime.GC()
	var (
		rate       float64
		background sync.WaitGroup
	)
	measuring, stop := context.WithCancel(ctx)
	defer stop()
	began := time.Now()
	background.Go(func() {
		select {
		case <-measuring.Done():
		case <-time.After(o.duration):
			rate = float64(answers.acked.Load()) / time.Since(began).Seconds()
			stop()
		}
	})
	if l.keys != nil {
		background.Go(func() { dedup.RunPruner(measuring, store, dedup.PrunerConfig{}) })
	}

	err = serve(measuring, store, events, bank.handler(v, l))
	stop()
	background.Wait()
	return rate, err
}

func (v variant) serveWorker(ctx context.Context, store dedup.Store, events source, handle message.NoPublishHandlerFunc) error {
	worker, err := consumer.New(store, consumer.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	err = worker.Add(consumer.Handler{Name: consumerName, Topic: topic, Subscriber: events, Handle: handle, Entity: v.entityOf()})
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func (v variant) serveRouter(ctx context.Context, store dedup.Store, events source, handle message.NoPublishHandlerFunc) error {
	router := message.NewDefaultRouter(watermill.NopLogger{})
	handler := router.AddConsumerHandler(consumerName, topic, events, handle)
	if v.guard == oncemill {
		once, err := dedup.Middleware(store, dedup.Config{Consumer: consumerName, Entity: v.entityOf()})
		if err != nil {
			return err
		}
		handler.AddMiddleware(once)
	}

	lasting, ended := context.WithoutCancel(ctx), make(chan error, 1)
	go func() { ended <- router.Run(lasting) }()
	select {
	case err := <-ended:
		return err
	case <-router.Running():
	}
	<-ctx.Done()
	return errors.Join(events.Drain(lasting, topic), <-ended)
}
