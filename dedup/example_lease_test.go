package dedup_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/dedup"
)

func ExampleDo() {
	ctx := context.Background()
	leases, db := openLeases(ctx, dedup.LeaseConfig{})
	defer db.Close()

	type charge struct{ ID string }
	order := dedup.Request{Key: dedup.Key{Consumer: "charge", ID: "order-17"}}
	for range 2 {
		paid, err := dedup.Do(ctx, leases, order, func(ctx context.Context) (charge, error) {
			// If this process dies here, the next run sends the bank the same key.
			key, _ := dedup.KeyFromContext(ctx)
			fmt.Println("charging with Idempotency-Key", key.Derive("bank"))
			return charge{ID: "ch_1"}, nil
		})
		check(err)
		fmt.Println("paid by", paid.ID)
	}
	// Output:
	// charging with Idempotency-Key 102b643b-8df5-8890-8345-908367ce5530
	// paid by ch_1
	// paid by ch_1
}

func ExampleLeaseConfig_hold() {
	ctx := context.Background()
	leases, db := openLeases(ctx, dedup.LeaseConfig{Hold: true})
	defer db.Close()

	payout := dedup.Request{Key: dedup.Key{Consumer: "payout", ID: "invoice-4"}}
	pay := func(bank error) {
		called := false
		_, err := dedup.Do(ctx, leases, payout, func(context.Context) (string, error) {
			called = true
			return "transfer-1", bank
		})
		fmt.Printf("called the bank: %v, held: %v\n", called, errors.Is(err, dedup.ErrHeld))
	}
	pay(dedup.NotApplied(errors.New("connection refused")))
	pay(context.DeadlineExceeded) // the money may have moved
	pay(nil)

	// Someone has checked the bank's statement, and the transfer is not on it.
	_, err := leases.Settle(ctx, payout.Key, dedup.Settlement{Done: false})
	check(err)
	pay(nil)
	// Output:
	// called the bank: true, held: false
	// called the bank: true, held: true
	// called the bank: false, held: true
	// called the bank: true, held: false
}

func openLeases(ctx context.Context, config dedup.LeaseConfig) (*sqlstore.LeasedStore, *sql.DB) {
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	db.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
	leases, err := sqlstore.NewLeased(db, sqlstore.SQLite, sqlstore.LeasedConfig{Logger: slog.New(slog.DiscardHandler), Lease: config})
	check(err)
	check(leases.Migrate(ctx))
	return leases, db
}
