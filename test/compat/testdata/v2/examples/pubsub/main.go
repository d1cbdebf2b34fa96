// Pubsub is a worker that tracks parcels from a Pub/Sub subscription, with
// Prometheus metrics and health checks. Its producer knows nothing of oncemill,
// and sends one scan twice. Another scan fails once, and still keeps its place.
//
// It needs only Go, since the broker is pstest and the database is SQLite:
//
//	go run ./examples/pubsub
package main

import (
	"context"
	"errors"
	"flag"
	"sync/atomic"

	"github.com/oncemill/oncemill/adapters/gcppubsub"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/web"
)

const tables = `CREATE TABLE IF NOT EXISTS scans (id integer PRIMARY KEY, parcel text NOT NULL, status text NOT NULL)`

type scan struct {
	Parcel string `json:"parcel"`
	Status string `json:"status"`
}

var hasFailed atomic.Bool

// track writes through the transaction that holds the message's key.
func track(ctx context.Context, s scan) error {
	_, err := sqlstore.Tx(ctx).ExecContext(ctx, "INSERT INTO scans (parcel, status) VALUES (?, ?)", s.Parcel, s.Status)
	if s.Status == "shipped" && !hasFailed.Swap(true) {
		return errors.New("a passing failure") // the insert is rolled back, and this parcel's later scans wait
	}
	return err
}

func main() {
	file := flag.String("db", "parcels.db", "the SQLite `file` to create and use")
	flag.Parse()
	ctx, stop := local.UntilStopped()
	defer stop()

	store := must.Get(local.SQLite(ctx, *file, tables))
	client := startBroker(ctx)
	defer client.Close()
	publish(ctx, client,
		scan{"A", "packed"},
		scan{"A", "shipped"},
		scan{"B", "packed"},
		scan{"A", "delivered"},
		scan{"B", "packed"}, // a resend, under a new message ID
	)

	subscriber := must.Get(gcppubsub.NewSubscriber(client, gcppubsub.SubscriberConfig{}))
	defer subscriber.Close()
	worker := must.Get(consumer.New(store, consumer.Config{}))
	must.Do(worker.Add(consumer.Handler{
		Name:       "tracking",
		Topic:      subscription,
		Subscriber: subscriber,
		Handle:     consumer.JSON(track),
		Key:        dedup.FromJSON("parcel", "status"), // the producer sets no key
	}))
	must.Do(web.Observe(worker))
	must.Do(worker.Run(ctx))
}
