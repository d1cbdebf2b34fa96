package compat

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

// letterKeys are those of letters 1 to 4, named for what becomes of them.
var letterKeys = []string{"open", "edited", "discarded", "replayed"}

var sentAt = time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)

func newClient(t *testing.T, store testdb.Store) *deadletter.Client {
	t.Helper()
	client, err := deadletter.New(store, deadletter.Config{Actor: "on-call"})
	require.NoError(t, err)
	return client
}

func park(t *testing.T, store testdb.Store, keys ...string) {
	t.Helper()
	line := testworker.NewLine()
	worker := testworker.Start(t, store, consumer.Config{}, consumer.Handler{
		Subscriber: line,
		Handle:     func(*message.Message) error { return dedup.Permanent(errors.New("no such account")) },
	})
	for _, key := range keys {
		require.True(t, testworker.Acked(t, line.Send(t, newEvent(key), consumer.Delivery{OrderingKey: "group-" + key, SentAt: sentAt})))
	}
	worker.Stop(t)
}

func replay(t *testing.T, store testdb.Store, ids ...int64) {
	t.Helper()
	worker := testworker.Start(t, store, consumer.Config{}, consumer.Handler{Retention: century})
	outcomes, err := newClient(t, store).Replay(t.Context(), deadletter.Selection{IDs: ids}, deadletter.ReplayConfig{})
	require.NoError(t, err)
	require.Equal(t, map[deadletter.Outcome]int{deadletter.OutcomeReplayed: len(ids)}, outcomes)
	worker.Stop(t)
}

func writeLetters(t *testing.T, store testdb.Store) {
	t.Helper()
	park(t, store, letterKeys...)
	client := newClient(t, store)
	require.NoError(t, client.Edit(t.Context(), 2, []byte("corrected")))
	_, err := client.Discard(t.Context(), deadletter.Selection{IDs: []int64{3}}, "refunded")
	require.NoError(t, err)
	replay(t, store, 4)
}

// requireLetter checks what a letter keeps both in a database and in a file.
func requireLetter(t *testing.T, client *deadletter.Client, id int64) deadletter.Letter {
	t.Helper()
	key := letterKeys[id-1]
	letter, err := client.Get(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, dedup.Key{Consumer: "billing", ID: key}, letter.Key)
	requireMessages(t, []*message.Message{newEvent(key)},
		[]*message.Message{{UUID: letter.UUID, Metadata: letter.Metadata, Payload: letter.Payload}})
	require.Equal(t, "orders", letter.Source)
	require.Equal(t, "group-"+key, letter.OrderingKey)
	require.Equal(t, "no such account", letter.LastError)
	require.WithinDuration(t, sentAt, letter.SentAt, 0)
	require.Equal(t, key == "edited", letter.Edited)
	return letter
}

func checkLetters(t *testing.T, db *testdb.DB, store testdb.Store) {
	t.Helper()
	client := newClient(t, store)
	for id, want := range map[int64]struct {
		state   deadletter.State
		outcome deadletter.Outcome
		history []string
	}{
		1: {deadletter.StateParked, "", nil},
		2: {deadletter.StateParked, "", []string{"edit"}},
		3: {deadletter.StateClosed, deadletter.OutcomeDiscarded, []string{"discarded"}},
		4: {deadletter.StateClosed, deadletter.OutcomeReplayed, []string{"replay", "replayed"}},
	} {
		letter := requireLetter(t, client, id)
		require.Equal(t, want.state, letter.State)
		require.Equal(t, want.outcome, letter.Outcome)
		require.Equal(t, 1, letter.Attempts)
		history, err := client.History(t.Context(), id)
		require.NoError(t, err)
		var actions []string
		for _, entry := range history {
			require.NotEmpty(t, entry.Actor)
			actions = append(actions, string(entry.Action))
		}
		require.Equal(t, want.history, actions)
	}

	park(t, store, "open", "replayed", "new")
	require.Equal(t, len(letterKeys)+1, db.Int(t, "SELECT count(*) FROM "+db.Table("dead_letters")+" WHERE consumer = 'billing'"), "only the new event is a new letter")
	replay(t, store, 1, 2)
	require.Equal(t, []string{"corrected", "open"}, db.Ledger(t))
}

// A letter that got another new key in a later release would be applied again.
func TestNewKeysOfLetters(t *testing.T) {
	conflict := letters.New(newEvent("conflict"), dedup.Key{Consumer: "billing", Scope: "tenant", ID: "conflict"}, true)
	keyless := letters.New(newEvent("keyless"), dedup.Key{Consumer: "billing"}, true)
	conflict.NewKey, keyless.NewKey = true, true
	taken := letters.Facts{Records: map[dedup.Key]dedup.Record{conflict.Key: {Fingerprint: keyless.Fingerprint}}}
	onlyGrows(t, "new-keys.txt", []string{
		"conflict " + letters.Decide(&conflict, taken).Key.ID,
		"keyless " + letters.Decide(&keyless, taken).Key.ID,
	})
}

func TestExportedLetters(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		store := testdb.New(t, testdb.SQLite).Open(t, testdb.Options{})
		writeLetters(t, store)
		var file strings.Builder
		_, err := newClient(t, store).Export(t.Context(), &file, deadletter.Selection{All: true})
		require.NoError(t, err)
		r.write(t, "letters.jsonl", strings.TrimSpace(file.String()))
	}, func(t *testing.T, r release) {
		db := testdb.New(t, testdb.SQLite)
		store := db.Open(t, testdb.Options{})
		client := newClient(t, store)
		imported, err := client.ImportFile(t.Context(), strings.NewReader(r.read(t, "letters.jsonl")), deadletter.ImportConfig{})
		require.NoError(t, err)
		require.Equal(t, 2, imported.New)
		requireLetter(t, client, 1)
		requireLetter(t, client, 2)
		replay(t, store, 1, 2)
		require.Equal(t, []string{"corrected", "open"}, db.Ledger(t))
	})
}
