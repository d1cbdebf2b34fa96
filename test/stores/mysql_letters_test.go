package stores_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

// oddSession returns db with settings that are as far from the defaults as they go.
func oddSession(t *testing.T, db *testdb.DB) *testdb.DB {
	t.Helper()
	mode := "ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE"
	if onMariaDB(t, db) {
		mode += ",ORACLE,EMPTY_STRING_IS_NULL,SIMULTANEOUS_ASSIGNMENT"
	}
	odd := *db
	odd.URL += "?parseTime=true&loc=Asia%2FTokyo&time_zone='-11:00'&clientFoundRows=true&charset=latin1&sql_safe_updates=1&sql_mode='" + mode + "'"
	return &odd
}

// Tables are slow to create, so the subtests take turns at one database.
func TestMySQLLettersConform(t *testing.T) {
	t.Parallel()
	for _, session := range []string{"plain", "odd"} {
		t.Run(session, func(t *testing.T) {
			t.Parallel()
			db, turn := testdb.New(t, testdb.MySQL), sync.Mutex{}
			opened := db
			if session == "odd" {
				opened = oddSession(t, db)
			}
			testkit.TestLetters(t, func(t *testing.T, test func(*testing.T, testkit.LetterBackend)) {
				turn.Lock()
				defer turn.Unlock()
				defer emptyTables(t, db)
				test(t, letterBackend(t, opened))
			})
		})
	}
}

// emptyTables removes all rows, and brings back the tables that letterBackend's Break has renamed.
func emptyTables(t *testing.T, db *testdb.DB) {
	t.Helper()
	for _, table := range []string{"processed_events", "letter_history", "dead_letters", "failures", "workers", "operations", "consumers", "prune_marks", "leases"} {
		if db.Int(t, "SELECT count(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = $1", "lost_"+table) > 0 {
			db.Exec(t, "ALTER TABLE lost_"+table+" RENAME TO "+db.Table(table))
		}
		db.Exec(t, "DELETE FROM "+db.Table(table))
	}
}

func letterOf(id, orderingKey string) letters.Letter {
	l := letters.New(message.NewMessage(id, nil), dedup.Key{Consumer: "billing", ID: id}, true)
	l.OrderingKey = orderingKey
	return l
}

func TestMySQLLettersKeepExactBytes(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	names := []string{"a", "A", "a ", "á", "a\x00", "\xff", strings.Repeat("x", 1023) + "a", strings.Repeat("x", 1023) + "b"}
	for consumer, session := range map[string]*testdb.DB{"plain": db, "Plain": oddSession(t, db), "pláin": db.With(t, "interpolateParams", "true")} {
		store, ctx := letters.Of(session.Open(t, testdb.Options{})).Letters, t.Context()
		for i, name := range names {
			key := dedup.Key{Consumer: consumer, ID: name}
			cause := strings.Repeat("\xff'\\", letters.MaxErrorSize)[:letters.MaxErrorSize]
			failures, err := store.CountFailure(ctx, letters.NewCount(key), errors.New(cause))
			require.NoError(t, err)
			require.Equal(t, []any{1, cause}, []any{failures.Attempts, failures.FirstError})

			payload := []byte(name)
			if i == 0 {
				payload = bytes.Repeat([]byte("\xfe\x00'\\"), 1<<18)
			}
			l := letters.New(message.NewMessage(name, payload), key, true)
			l.OrderingKey, l.LastError = name, cause
			_, err = store.Add(ctx, []letters.Letter{l, l})
			require.NoError(t, err)

			head, length, err := store.Head(ctx, letters.Group{Consumer: consumer, OrderingKey: name}, 10)
			require.NoError(t, err)
			require.Equal(t, []any{1, key, cause}, []any{length, head.Key, head.LastError})
			loaded, err := store.Load(ctx, true, head.ID)
			require.NoError(t, err)
			require.True(t, bytes.Equal(payload, loaded[0].Payload))
		}
		lines, err := store.Lines(ctx, consumer, "")
		require.NoError(t, err)
		require.Len(t, lines, len(names))
	}
}

// The server's own refusal passes for an outage, so each delivery of the message would pause the whole Worker.
func TestMySQLRefusesALetterTooLargeForItsPackets(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	store, ctx := letters.Of(db.Open(t, testdb.Options{})).Letters, t.Context()
	packet, large := db.Int(t, "SELECT @@max_allowed_packet"), letterOf("large", "a")
	large.Payload = make([]byte, packet+1)

	_, parking := store.Park(ctx, &large, dedup.Key{})
	small, err := store.Park(ctx, new(letterOf("small", "a")), dedup.Key{})
	require.NoError(t, err)
	_, appending := store.Append(ctx, &large)
	_, adding := store.Add(ctx, []letters.Letter{letterOf("beside it", ""), large})
	_, editing := store.Edit(ctx, small, large.Payload, "me")
	for _, err := range []error{parking, appending, adding, editing} {
		require.NotErrorIs(t, err, dedup.ErrUnavailable)
		require.ErrorContains(t, err, fmt.Sprint("the database's limit on a statement is ", packet))
		require.False(t, dedup.IsPermanent(err), "the message must stay with its broker")
	}
	require.Equal(t, 1, db.Int(t, "SELECT count(*) FROM "+db.Table("dead_letters")))
}

// In a table this small, the planner would rather read every row.
func TestMySQLLettersDoNotWaitForOthersThatAreBeingClosed(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	home := db.Open(t, testdb.Options{Serializable: true})
	store, ctx := letters.Of(home).Letters, t.Context()
	batch := []letters.Letter{letterOf("1", "a"), letterOf("2", "a"), letterOf("3", "held"), letterOf("4", "b")}
	_, err := store.Add(ctx, batch)
	require.NoError(t, err)

	_, err = home.Do(ctx, dedup.Request{Key: batch[2].Key}, func(inside context.Context) (dedup.Result, error) {
		_, err := store.EndWithEffects(inside, 3, letters.Ending{Outcome: letters.Replayed})
		require.NoError(t, err)

		others, batch := []int64{1, 2, 4}, batch[:2]
		batch[0].ID, batch[1].ID = 1, 2
		require.NoError(t, store.SaveKeys(ctx, batch))
		require.NoError(t, store.Mark(ctx, map[int64]letters.Request{1: {}, 2: {}, 4: {}}, letters.Handover{}, "me"))
		claimed, err := store.Claim(ctx, "billing", "worker", letters.Position{})
		require.NoError(t, err)
		require.Equal(t, others, letters.IDs(claimed))
		require.NoError(t, store.Release(ctx, "billing", "worker", nil))
		require.NoError(t, store.Unmark(ctx, others, "me", ""))
		require.NoError(t, store.Hasten(ctx, "billing"))
		for _, orderingKey := range []string{"a", "b"} {
			_, err = store.Append(ctx, new(letterOf("behind "+orderingKey, orderingKey)))
			require.NoError(t, err)
			_, err = store.ClaimNext(ctx, letters.Group{Consumer: "billing", OrderingKey: orderingKey}, "worker", 10)
			require.NoError(t, err)
		}
		for i := range 20 {
			_, err = store.Park(ctx, new(letterOf(fmt.Sprint("new ", i), "")), dedup.Key{})
			require.NoError(t, err)
		}
		discarded, err := store.Discard(ctx, others, "me", "")
		require.Equal(t, others, discarded)
		return dedup.Result{}, errors.Join(err, store.Leave(ctx, "worker"))
	})
	require.NoError(t, err)
}

func TestMySQLLettersGetPastADeadlock(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, testdb.MySQL)
	store, ctx := letters.Of(db.Open(t, testdb.Options{})).Letters, t.Context()
	_, err := store.Add(ctx, []letters.Letter{letterOf("1", ""), letterOf("2", "")})
	require.NoError(t, err)

	rival, err := db.SQL.BeginTx(ctx, nil)
	require.NoError(t, err)
	run := func(statement string) {
		_, err := rival.ExecContext(ctx, statement)
		require.NoError(t, err)
	}
	run("INSERT INTO ledger VALUES ('the heavier transaction wins')" + strings.Repeat(", ('')", 100))
	run("UPDATE " + db.Table("dead_letters") + " SET attempts = 7 WHERE letter = 2")
	var (
		adding errgroup.Group
		added  int
	)
	adding.Go(func() (err error) {
		added, err = store.Add(ctx, []letters.Letter{letterOf("new", ""), letterOf("1", ""), letterOf("2", "")})
		return err
	})
	testworker.Until(t, "the batch reaches the second letter", func() bool {
		return len(db.Running(t, "^UPDATE.*WHERE letter = 2 ", 0)) > 0
	})
	run("UPDATE " + db.Table("dead_letters") + " SET attempts = 7 WHERE letter = 1")
	require.NoError(t, rival.Commit())
	require.NoError(t, adding.Wait())
	require.Equal(t, 1, added)
	require.Equal(t, 2, db.Int(t, "SELECT count(*) FROM "+db.Table("dead_letters")+" WHERE copies = 2"))
}

func TestMySQLCopiesAtOnceShareALetter(t *testing.T) {
	t.Parallel()
	const writers, events = 6, 15
	db := testdb.New(t, testdb.MySQL)
	store := letters.Of(db.With(t, "clientFoundRows", "true").Open(t, testdb.Options{Connections: writers})).Letters
	for event := range events {
		var (
			group errgroup.Group
			ids   [writers]int64
		)
		for i := range writers {
			group.Go(func() (err error) {
				l := letterOf(fmt.Sprint(event), "")
				if _, err = store.CountFailure(t.Context(), letters.NewCount(l.Key), assert.AnError); err == nil {
					ids[i], err = store.Park(t.Context(), &l, l.Key)
				}
				return err
			})
		}
		require.NoError(t, group.Wait())
		for _, id := range ids {
			require.Equal(t, ids[0], id)
		}
	}
	require.Equal(t, events, db.Int(t, "SELECT count(*) FROM "+db.Table("dead_letters")+" WHERE copies = $1", writers))
}

// The server's own count of the rows that it read stands in for time.
func TestMySQLReadsFewOfManyLettersAndKeys(t *testing.T) {
	t.Parallel()
	const (
		many    = 12000
		numbers = `(WITH RECURSIVE few (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM few WHERE i < 999)
			SELECT 12 * a.i + b.i + 1 AS n FROM few a, few b WHERE b.i < 12) numbers`
	)
	db, ctx, now := testdb.New(t, testdb.MySQL), t.Context(), time.Now()
	// A sixth each are closed, marked, owed, retrying, waiting and parked, in three lines, all sent at one time.
	db.Exec(t, `INSERT INTO `+db.Table("dead_letters")+` (letter, digest, consumer, scope, id, key_confirmed, source, uuid, uuid_changed,
			ordering_key, metadata, fingerprint, attempts, first_error, last_error, sent_at, sent_known, first_failed_at, parked_at, size, payload,
			closed_at, state, outcome, due_at, waits)
		SELECT n, n, 'billing', '', n, true, '', '', false, n DIV 6 % 3, '', '', 1, '', '', 0, true, 0, n, 0, '',
			IF(n % 6 = 0, 0, NULL), CASE n % 6 WHEN 0 THEN 'discarded' WHEN 1 THEN 'marked' ELSE 'parked' END,
			IF(n % 6 = 2, 'failed', ''), IF(n % 6 = 3, n, NULL), n % 6 = 4 FROM `+numbers)
	db.Exec(t, `INSERT INTO `+db.Table("processed_events")+` (consumer, scope, id, processed_at, expires_at)
		SELECT 'billing', '', n, $1 - n * 1000, $2 - n * 1000 FROM `+numbers, now.UnixMicro(), now.Add(time.Hour).UnixMicro())
	db.Exec(t, "ANALYZE TABLE "+db.Table("dead_letters")+", "+db.Table("processed_events"))

	home, rowsRead := testdb.CountingReads(t, db)
	store, reports := letters.Of(home).Letters, letters.Of(home).Reports
	line, late := letters.Group{Consumer: "billing", OrderingKey: "1"}, letters.Position{SentAt: time.UnixMicro(0), ID: many - 60}
	within := func(limit int, name string, err any) {
		t.Helper()
		require.Nil(t, err, name)
		assert.Less(t, rowsRead(), limit, name)
	}
	of := func(results ...any) any { return results[len(results)-1] }

	within(200, "Page", of(store.Page(ctx, false, late)))
	within(200, "Page of closed letters", of(store.Page(ctx, true, late)))
	within(200, "WithID", of(store.WithID(ctx, "billing", "5")))
	within(200, "Ahead", of(store.Ahead(ctx, line, late, letters.Position{SentAt: now})))
	for after, want := range map[string][]letters.Line{"": {{OrderingKey: "0"}, {OrderingKey: "1"}, {OrderingKey: "2"}}, "1": {{OrderingKey: "2"}}, "2": nil} {
		lines, err := store.Lines(ctx, "billing", after)
		within(200, "Lines", err)
		assert.Equal(t, want, lines)
	}
	within(200, "Head", of(store.Head(ctx, line, 10)))
	within(200, "Append", of(store.Append(ctx, new(letterOf("new", "1")))))
	within(200, "ClaimNext", of(store.ClaimNext(ctx, line, "worker", 10)))
	within(300, "Claim", of(store.Claim(ctx, "billing", "worker", late)))
	within(300, "ClaimDue", of(store.ClaimDue(ctx, "billing", "worker", 10)))
	within(300, "Tallies", of(reports.Tallies(ctx, "billing", 10)))

	db.Exec(t, "UPDATE "+db.Table("dead_letters")+" SET cause = IF(letter > 11900, 0, 1 + letter % 7)")
	within(500, "WithCause", of(store.WithCause(ctx, "boom", late)))
	// It counts the keys, and reads an entry of one index for each open letter.
	within(4*many, "Overview", of(reports.Overview(ctx, letters.Intervals{}, 5)))
	within(500, "FileCauses", of(reports.FileCauses(ctx)))
}
