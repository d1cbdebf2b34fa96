// Cloudrun applies each credit that Pub/Sub pushes to PostgreSQL exactly once, as a Cloud Run
// service. main.tf deploys it. Its database needs 'oncemill migrate', and:
//
//	CREATE TABLE credits (account text NOT NULL, cents bigint NOT NULL);
//
// With -emulator it takes the pushes of Google's emulator, which have no token.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncemill/oncemill/adapters/gcppubsub"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
)

type credit struct {
	Account string
	Cents   int64
}

// apply writes through the transaction that holds the message's key.
func apply(ctx context.Context, c credit) error {
	_, err := pgxstore.Tx(ctx).Exec(ctx, "INSERT INTO credits (account, cents) VALUES ($1, $2)", c.Account, c.Cents)
	return err
}

func main() {
	emulator := flag.Bool("emulator", false, "check no token, and listen only on loopback")
	flag.Parse()
	ctx, stop := local.UntilStopped()
	defer stop()

	pool := must.Get(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	store := must.Get(pgxstore.New(pool, pgxstore.Config{Schema: os.Getenv("ONCEMILL_SCHEMA")}))
	worker := must.Get(consumer.New(store, consumer.Config{}))
	must.Do(worker.Add(consumer.Handler{Name: "credits", Handle: consumer.JSON(apply)}))

	// These settings repeat what main.tf says of the subscription.
	pushes := must.Get(gcppubsub.NewPushHandler(worker, "credits", gcppubsub.PushConfig{
		Audience:        os.Getenv("PUSH_AUDIENCE"),
		ServiceAccount:  os.Getenv("PUSH_SERVICE_ACCOUNT"),
		Unauthenticated: *emulator,
		AckDeadline:     time.Minute,
	}))

	// A handler that ignores its context keeps a connection until Cloud Run replaces the instance.
	mux := http.NewServeMux()
	mux.Handle("/", pushes)
	mux.Handle("GET /live", worker.Liveness())

	host := "127.0.0.1"
	if onCloudRun := os.Getenv("K_SERVICE") != ""; onCloudRun && !*emulator {
		host = "0.0.0.0"
	}
	listener := must.Get(net.Listen("tcp", net.JoinHostPort(host, cmp.Or(os.Getenv("PORT"), "8080"))))
	log.Printf("taking pushes at http://%s", listener.Addr())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); ctx.Err() == nil {
			log.Fatal(err)
		}
	}()

	// Cloud Run kills the process 10 seconds after SIGTERM. A push that is cut off comes again.
	<-ctx.Done()
	must.Do(server.Shutdown(context.WithoutCancel(ctx)))
}
