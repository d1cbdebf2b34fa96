package mysql

import (
	"context"
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/wait"
)

// A claim never waits for a copy's row. If that copy rolled back, InnoDB would hand each
// waiter a lock on the gap where the row had been. Two waiters would deadlock, and even one
// would keep every other key in that gap out for as long as its handler ran. So copies take
// turns by a named lock. The primary key is still what makes them exclude each other.

// keyLock returns the name of the lock of a key, whose parts are expressions.
func keyLock(o engine.Options, consumer, scope, id string) string {
	return lockName(`'`+o.Schema+`'`, consumer, `LENGTH(`+scope+`)`, scope, id)
}

func keyTable(o engine.Options) string { return "`" + o.Schema + "_processed_events`" }

// claim fails with codeNull while a copy has the lock, and with codeDuplicate if the key exists.
// Unlike a count of rows, those are the same under clientFoundRows. processed_at comes back as
// the ID of the insert.
func claim(o engine.Options) string {
	return unbound + `INSERT INTO {processed_events} (consumer, scope, id, fingerprint, processed_at, expires_at) ` +
		`VALUES (IF(GET_LOCK(` + keyLock(o, "$1", "$2", "$3") + `, 0), $1, NULL), $2, $3, $4, LAST_INSERT_ID({now}), {now+$5})`
}

// Insert implements [session.Inserter]. It polls, because MySQL waits for a lock in whole seconds.
func (*database) Insert(ctx context.Context, s *session.Session, claim *engine.Claim) error {
	deadline := time.Now().Add(claim.Wait)
	insert := bind(engine.Statement{SQL: strings.TrimPrefix(claim.Insert.SQL, unbound), Args: claim.Insert.Args})
	for try := 1; ; try++ {
		result, err := s.Tx.ExecContext(ctx, insert.SQL, insert.Args...)
		switch code := codeOf(err); {
		case err == nil:
			micros, _ := result.LastInsertId() // the driver has it already
			claim.InsertedAt(time.UnixMicro(micros))
			return nil
		case code == codeDuplicate:
			return nil
		case code != codeNull:
			return err
		case time.Now().After(deadline):
			return dedup.ErrInProgress
		case !wait.Sleep(ctx, wait.Backoff(time.Millisecond, 50*time.Millisecond, try)):
			return ctx.Err()
		}
	}
}
