// Outbox chains two consumers. The first stores an order and, in the same
// transaction, puts a request in the outbox. A relay sends that to a second queue,
// whose consumer makes the shipment. One order is sent twice, and one is refused
// after its request was published.
//
// The queues are sqstest, and the outbox needs PostgreSQL:
//
//	ONCEMILL_SERVERS=postgres scripts/with-servers go run ./examples/outbox
//	go run ./examples/outbox -postgres postgres://localhost/mydb
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/web"
)

const tables = `
	CREATE TABLE IF NOT EXISTS orders (id text NOT NULL, quantity integer NOT NULL);
	CREATE TABLE IF NOT EXISTS shipments (order_id text NOT NULL)`

type order struct {
	ID       string
	Quantity int
}

type shipment struct {
	OrderID string
}

type shop struct {
	outbox message.Publisher
}

// accept publishes only if its transaction, which ctx carries, commits. The
// request needs no key: it gets one derived from the order's.
func (s shop) accept(ctx context.Context, o order) error {
	request, err := json.Marshal(shipment{OrderID: o.ID})
	if err != nil {
		return err
	}
	if err := s.outbox.Publish("shipments", message.NewMessageWithContext(ctx, watermill.NewUUID(), request)); err != nil {
		return err
	}
	if o.Quantity < 1 {
		return dedup.Permanent(errors.New("an order needs a quantity")) // parked, and its request is never sent
	}
	_, err = pgxstore.Tx(ctx).Exec(ctx, "INSERT INTO orders VALUES ($1, $2)", o.ID, o.Quantity)
	return err
}

// ship is an ordinary handler. The relay may send a request twice, under one key.
func ship(ctx context.Context, s shipment) error {
	_, err := pgxstore.Tx(ctx).Exec(ctx, "INSERT INTO shipments VALUES ($1)", s.OrderID)
	return err
}

func main() {
	postgres := local.PostgresFlags("example_outbox")
	flag.Parse()
	ctx, stop := local.UntilStopped()
	defer stop()

	store := must.Get(postgres.Open(ctx, tables))
	broker := must.Get(local.SQS("orders", "shipments"))
	defer broker.Close()
	publisher := must.Get(awssqs.NewPublisher(broker.Client(), awssqs.PublisherConfig{}))
	defer publisher.Close()
	subscriber := must.Get(awssqs.NewSubscriber(broker.Client(), awssqs.SubscriberConfig{}))
	defer subscriber.Close()

	for _, o := range []order{{"order-1", 2}, {"order-1", 2}, {"order-2", 1}, {"order-3", 0}} {
		msg := message.NewMessage(watermill.NewUUID(), must.Get(json.Marshal(o)))
		dedup.SetKey(msg, o.ID+"-placed")
		must.Do(publisher.Publish("orders", msg))
	}

	shop := shop{outbox: must.Get(sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{}))}
	relay := must.Get(sqloutbox.NewRelay(store, publisher, sqloutbox.RelayConfig{}))

	worker := must.Get(consumer.New(store, consumer.Config{}))
	must.Do(worker.Add(consumer.Handler{Name: "orders", Topic: "orders", Subscriber: subscriber, Handle: consumer.JSON(shop.accept)}))
	must.Do(worker.AddTask("relay", relay.Run))
	must.Do(worker.Add(consumer.Handler{Name: "shipping", Topic: "shipments", Subscriber: subscriber, Handle: consumer.JSON(ship)}))
	must.Do(web.Observe(worker))
	must.Do(worker.Run(ctx))
}
