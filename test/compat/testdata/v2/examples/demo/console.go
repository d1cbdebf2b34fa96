package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
)

// listenForConsole returns nil for an empty address.
func listenForConsole(address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	if !isLoopback(address) {
		return nil, fmt.Errorf("-console takes a loopback address, such as 127.0.0.1:8484, and not %q", address)
	}
	return net.Listen("tcp", address)
}

func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// serveConsole announces a link with a token, which keeps the machine's other users out. It
// returns once ctx has ended and the console's replays have stopped.
func serveConsole(ctx context.Context, listener net.Listener, store consumer.LetterStore, announce func(link string)) error {
	pages, err := console.New(store, func(*http.Request) string { return "demo" }, console.Config{})
	if err != nil {
		return err
	}
	defer pages.Close()
	guarded, token := console.RequireToken(pages)
	announce(fmt.Sprintf("http://%s/?token=%s", listener.Addr(), token))
	server := &http.Server{Handler: guarded, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// handOver plays the incident again with other credits, and leaves its replay to
// whoever opens the console. When ctx ends it says what they made of the ledger.
func (in *incident) handOver(ctx context.Context, listener net.Listener, announce func(link string)) error {
	for i := range in.credits {
		in.credits[i].ID = fmt.Sprintf("refund-%d", i+1)
	}
	if err := resetTables(ctx, in.db); err != nil {
		return err
	}
	if err := in.deploy(ctx, buggy, func(ctx context.Context) error { return in.deliver(ctx, in.credits) }); err != nil {
		return err
	}
	err := in.deploy(ctx, fixed, func(ctx context.Context) error {
		if err := in.deliver(ctx, in.credits[:resentCredits]); err != nil {
			return err
		}
		fmt.Printf("\nYour turn. The bug has parked %d more credits, and a worker with the fix is running.\n"+
			"Replay them, and press Ctrl-C to audit the ledger.\n", parkedCredits)
		return serveConsole(ctx, listener, in.store, announce)
	})
	if err != nil {
		return err
	}
	found, err := audit(context.WithoutCancel(ctx), in.db, in.credits)
	if err == nil {
		fmt.Printf("\nThe ledger has %d of those %d credits, and %d twice.\n", incidentCredits-found.lost, incidentCredits, found.doubled)
	}
	return err
}
