// Checkout follows an order from a client to a charge, and charges it once:
//
//	client.go -> POST /orders (api.go) -> outbox -> SQS -> worker.go -> payments.go
//
// Both APIs lose a third of their responses. The parts share a process here; the
// test gives the API and the worker their own, and kills them. It needs PostgreSQL:
//
//	ONCEMILL_SERVERS=postgres scripts/with-servers go run ./examples/checkout
//	go run ./examples/checkout -postgres postgres://localhost/mydb
package main

import (
	"flag"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/web"
)

const (
	queue  = "orders"
	tables = `CREATE TABLE IF NOT EXISTS orders (id bigserial PRIMARY KEY, item text NOT NULL, cents bigint NOT NULL, charge text)`
)

type order struct {
	ID    int64  `json:"id,omitempty"`
	Item  string `json:"item"`
	Cents int64  `json:"cents"`
}

func main() {
	postgres := local.PostgresFlags("example_checkout")
	flag.Parse()
	ctx, stop := local.UntilStopped()
	defer stop()

	store := must.Get(postgres.Open(ctx, tables))
	broker := must.Get(local.SQS(queue))
	defer broker.Close()
	payments := newPaymentAPI()
	paymentsURL := must.Get(web.Serve(lossy(payments)))
	ordersURL := must.Get(web.Serve(lossy(newOrderAPI(store))))
	log.Printf("serving %s/orders; Ctrl-C stops, and shows the payment API's ledger", ordersURL)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return runRelay(ctx, store, broker.Client()) })
	group.Go(func() error { return runWorker(ctx, store, broker.Client(), paymentsURL) })
	client := newClient()
	for _, o := range []order{{Item: "tea", Cents: 450}, {Item: "kettle", Cents: 3900}, {Item: "cup", Cents: 800}, {Item: "cup", Cents: 800}} {
		group.Go(func() error {
			if _, err := post[order](ctx, client, ordersURL+"/orders", o); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	must.Do(group.Wait())

	for _, c := range payments.ledger() {
		log.Printf("ledger: %s, %d cents for order %d (%s)", c.ID, c.Order.Cents, c.Order.ID, c.Order.Item)
	}
}

// lossy lets next do its work on every request, but hangs up on every third.
func lossy(next http.Handler) http.Handler {
	var requests atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%3 == 0 {
			next.ServeHTTP(httptest.NewRecorder(), r)
			log.Printf("lost a response to POST %q", r.URL.Path)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
}
