package mysql

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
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

// lockOf is keyLock worked out here, since the server takes half as long over that as over the insert.
func (d *database) lockOf(consumer string, scope, id []byte) word {
	var name []byte
	if home := d.atHome.Load(); home != nil { // or there is no table to claim in
		name = append(make([]byte, 0, 256), home.name...)
	}
	sum := sha256.Sum224(fmt.Appendf(name, "\x00%s\x00%s\x00%d\x00%s\x00%s", d.options.Schema, consumer, len(scope), scope, id))
	return word(hex.AppendEncode([]byte("oncemill"), sum[:]))
}

func keyTable(o engine.Options) string { return "`" + o.Schema + "_processed_events`" }

// claimSQL fails with codeNull while a copy has the lock, and with codeDuplicate if the key exists.
// Unlike a count of rows, those are the same under clientFoundRows. processed_at comes back as
// the ID of the insert.
//
// On a session that comes straight from a commit, it does what no SET has: it gives up the last
// key's lock, and it fails with codeNull for the column id if the server has become read-only.
const claimSQL = unbound + `INSERT INTO {processed_events} (consumer, scope, id, fingerprint, processed_at, expires_at) ` +
	`VALUES (IF(RELEASE_ALL_LOCKS() >= 0 AND GET_LOCK($6, 0), $1, NULL), $2, ` +
	`IF(` + isDemoted + `, NULL, $3), $4, LAST_INSERT_ID({now}), processed_at + $5)`

// Insert implements [session.Inserter]. It polls, because MySQL waits for a lock in whole seconds.
func (d *database) Insert(ctx context.Context, s *session.Session, claim *engine.Claim) error {
	deadline := time.Now().Add(claim.Wait)
	args := claim.Insert.Args[:5:5]
	lock := d.lockOf(args[0].(string), args[1].([]byte), args[2].([]byte))
	insert := engine.Statement{SQL: strings.TrimPrefix(claim.Insert.SQL, unbound), Args: append(args, lock)}
	if s.Prepared != nil && len(args[3].([]byte)) < inlineLimit {
		insert = apart(insert)
	} else {
		insert = bind(insert)
	}
	for try := 1; ; try++ {
		result, err := s.ExecContext(ctx, insert.SQL, insert.Args...)
		switch code := codeOf(err); {
		case err == nil:
			micros, _ := result.LastInsertId() // the driver has it already
			claim.InsertedAt(time.UnixMicro(micros))
			return nil
		case code == codeDuplicate:
			return nil
		case code != codeNull:
			return err
		case strings.Contains(err.Error(), "'id'"):
			return errReadOnly
		case time.Now().After(deadline):
			return dedup.ErrInProgress
		case !wait.Sleep(ctx, wait.Backoff(time.Millisecond, 50*time.Millisecond, try)):
			return ctx.Err()
		}
	}
}
