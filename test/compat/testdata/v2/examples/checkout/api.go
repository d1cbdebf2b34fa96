package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/httpdedup"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
)

// newOrderAPI serves POST /orders. A request's key, its order, the order's event
// and the response commit together, and a retry gets that response.
func newOrderAPI(store *pgxstore.Store) http.Handler {
	once := must.Get(httpdedup.Middleware(store, httpdedup.Config{
		Consumer: "orders-api",
		Scope:    httpdedup.SingleTenant, // an API with accounts returns the authenticated one
	}))
	mux := http.NewServeMux()
	mux.Handle("POST /orders", once(orderAPI{outbox: must.Get(sqloutbox.NewPublisher(store, sqloutbox.PublisherConfig{}))}))
	return mux
}

type orderAPI struct {
	outbox message.Publisher
}

func (a orderAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var o order
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil || o.Item == "" || o.Cents < 1 {
		http.Error(w, `an order is JSON like {"item": "tea", "cents": 450}`, http.StatusBadRequest)
		return
	}
	placed, err := a.place(r.Context(), o)
	if err != nil {
		log.Print("placing an order: ", err)
		http.Error(w, "the order was not placed", http.StatusInternalServerError) // rolls back, and frees the key
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(placed) // a client that misses it asks again
}

// place writes an order and its event in ctx's transaction, and returns its JSON.
func (a orderAPI) place(ctx context.Context, o order) ([]byte, error) {
	row := pgxstore.Tx(ctx).QueryRow(ctx, "INSERT INTO orders (item, cents) VALUES ($1, $2) RETURNING id", o.Item, o.Cents)
	if err := row.Scan(&o.ID); err != nil {
		return nil, err
	}
	placed, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	event := message.NewMessageWithContext(ctx, watermill.NewUUID(), placed)
	dedup.SetKey(event, fmt.Sprintf("order-%d-placed", o.ID))
	return placed, a.outbox.Publish(queue, event)
}

// runRelay moves events from the outbox to SQS, at least once, until ctx ends.
func runRelay(ctx context.Context, store *pgxstore.Store, client *sqs.Client) error {
	publisher := must.Get(awssqs.NewPublisher(client, awssqs.PublisherConfig{}))
	defer publisher.Close()
	relay := must.Get(sqloutbox.NewRelay(store, publisher, sqloutbox.RelayConfig{
		LeaseDuration: 2 * time.Second, // how long a killed relay holds events up
	}))
	return relay.Run(ctx)
}
