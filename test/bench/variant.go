package main

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/oncemill/oncemill/adapters/pgxstore"
)

type guard int

const (
	none     guard = iota // a transaction, and no deduplication
	inbox                 // BEGIN, insert the key, the handler, COMMIT
	oncemill              // dedup.Middleware on the driver's store
)

// variant is a way to consume.
type variant struct {
	guard    guard
	maxGroup int
	entity   bool // set dedup.Config.Entity
	queue    bool // the handler uses pgxstore.Queue
	batch    bool // a batch handler with two set-based statements, on a Worker
	worker   bool // a Worker with default settings in place of a bare router
}

// load is what there is to consume, and under which conditions.
type load struct {
	driver    driver
	delay     time.Duration // added to each round trip to the database
	hot       bool          // 1,000 accounts
	failing   bool          // 1% of events fail their first delivery, after writing
	work      time.Duration // the handler also waits this long
	sqs       bool          // events come through awssqs
	perSecond float64       // events arrive at this rate, if not 0
	keys      *keyTable     // the store has these keys, and is pruned
}

type credit struct {
	Account int    `json:"account"`
	Cents   int64  `json:"cents"`
	Memo    string `json:"memo"`
}

var errInjected = errors.New("injected failure")

const (
	insertKey     = "INSERT INTO inbox (id) VALUES ($1) ON CONFLICT DO NOTHING"
	insertEntry   = "INSERT INTO ledger (event, account, cents) VALUES ($1, $2, $3)"
	updateBalance = "UPDATE accounts SET balance = balance + $1 WHERE id = $2"
)

// apply is the handler of every variant.
func (l load) apply(msg *message.Message, insertEntry, updateBalance string, exec func(query string, args ...any) error) error {
	var c credit
	if err := json.Unmarshal(msg.Payload, &c); err != nil {
		return err
	}
	time.Sleep(l.work)

	if err := exec(insertEntry, msg.UUID, c.Account, c.Cents); err != nil {
		return err
	}
	if err := exec(updateBalance, c.Cents, c.Account); err != nil {
		return err
	}
	if msg.Metadata[failMark] != "" {
		return errInjected
	}
	return nil
}

func (s *schema) handler(v variant, l load) message.NoPublishHandlerFunc {
	apply := func(msg *message.Message, tx pgx.Tx) error {
		return l.apply(msg, insertEntry, updateBalance, func(query string, args ...any) error {
			_, err := tx.Exec(msg.Context(), query, args...)
			return err
		})
	}
	switch {
	case v.queue:
		return func(msg *message.Message) error {
			return l.apply(msg, insertEntry, updateBalance, func(query string, args ...any) error {
				pgxstore.Queue(msg.Context(), query, args...)
				return nil
			})
		}
	case v.guard == oncemill:
		return func(msg *message.Message) error { return apply(msg, pgxstore.Tx(msg.Context())) }
	}
	return func(msg *message.Message) error {
		return pgx.BeginFunc(msg.Context(), s.pool, func(tx pgx.Tx) error {
			if v.guard == inbox {
				if tag, err := tx.Exec(msg.Context(), insertKey, msg.UUID); tag.RowsAffected() == 0 {
					return err
				}
			}
			return apply(msg, tx)
		})
	}
}

func (v variant) entityOf() func(*message.Message) string {
	if !v.entity {
		return nil
	}
	return func(msg *message.Message) string { return msg.Metadata[accountMark] }
}
