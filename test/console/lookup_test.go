package console_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/leasetest"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// process stores a key as the bare middleware does, and calls during while it is taken.
func (f fixture) process(store dedup.Store, key dedup.Key, during func()) (yes string) {
	f.t.Helper()
	record, err := store.Do(f.t.Context(), dedup.Request{Key: key, Fingerprint: []byte{1}}, func(context.Context) (dedup.Result, error) {
		if during != nil {
			during()
		}
		return dedup.Result{}, nil
	})
	require.NoError(f.t, err)
	return "processed Yes, at " + record.ProcessedAt.UTC().Format(time.DateTime)
}

func forget(t *testing.T, store testdb.Store, key dedup.Key) {
	t.Helper()
	was, err := store.Forget(t.Context(), key)
	require.NoError(t, err)
	require.True(t, was)
}

func TestLookup(t *testing.T) {
	testdb.Each(t, testdb.AndMySQL(testdb.Ungrouped), func(t *testing.T, db *testdb.DB) {
		f, leases := serve(t, db, ""), db.OpenLeased(t)
		says := func(query string, wanted ...string) {
			t.Helper()
			text := f.get("/lookup?" + query).text()
			for _, want := range wanted {
				require.Regexp(t, want, text, query)
			}
		}
		f.process(f.store, dedup.Key{Consumer: "billing", Scope: "\x00", ID: "other"}, nil)
		billed := f.process(f.store, dedup.Key{Consumer: "billing", Scope: "acme", ID: "paid"}, nil)
		mailed := f.process(leases, dedup.Key{Consumer: "mail", Scope: "\xff", ID: "paid"}, func() { says("key=paid", "mail scope: .xff running") })
		f.process(f.store, dedup.Key{Consumer: "audit", ID: "other"}, nil)
		says("key=paid", "billing scope: acme "+billed, "mail scope: .xff "+mailed, "audit not stored")

		// One name has keys of both kinds, and no record of which are its own.
		f.process(leases, dedup.Key{Consumer: "billing", Scope: "acme", ID: "paid"}, nil)
		f.process(leases, dedup.Key{Consumer: "billing", ID: "leased"}, nil)
		says("key=paid", "billing scope: acme "+billed+".* finished under a lease")
		says("key=leased", "billing done under a lease")

		// Nothing tells a key that was removed from one that never was, so the page must allow for both.
		gone := dedup.Key{Consumer: "audit", ID: "gone"}
		for _, remove := range []func(){
			func() { forget(t, f.store, gone) },
			func() { db.Exec(t, "DELETE FROM "+db.Table("processed_events")+" WHERE id = $1", []byte(gone.ID)) },
		} {
			says("key=gone&consumer=audit", "audit "+f.process(f.store, gone, nil))
			remove()
			says("key=gone&consumer=audit", "audit not stored The key .* Either the event is yet to be processed.* or its key was removed")
		}

		const odd = "stuck\xff\n"
		f.park("first", event(odd, "1"))
		_, err := f.Discard(t.Context(), deadletter.Selection{All: true}, "by mistake")
		require.NoError(t, err)
		store := letters.Of(f.store).Letters
		retrying, waiting := newLetter("billing", "second", event(odd, "2")), newLetter("billing", "third", event(odd, "3"))
		retrying.Retry.After, retrying.OrderingKey, waiting.OrderingKey = time.Hour, "line", "line"
		_, err = store.Park(t.Context(), &retrying, dedup.Key{})
		require.NoError(t, err)
		_, err = store.Append(t.Context(), &waiting)
		require.NoError(t, err)
		story := `billing not stored .* #3 waiting .* #2 retrying .* due .* #1 discarded`
		says(f.get("/letters/1").all(`href="[./]*/lookup\?([^"]*)"`)[0], story)
		says("key=stuck%FF%0A", story)

		db.Exec(t, "UPDATE "+db.Table("leases")+" SET lapses_at = $1 WHERE consumer = 'mail'", db.Time(time.Unix(1, 0)))
		says("key=paid", "mail scope: .xff unfinished .* has lapsed")
		db.Exec(t, "UPDATE "+db.Table("leases")+" SET hold = true")
		says("key=paid", "mail scope: .xff held")
		db.Exec(t, "UPDATE "+db.Table("processed_events")+" SET result = $1 WHERE consumer = 'audit'", []byte("\x00oncemill: committed halfway\x00"))
		says("key=other", "audit unfinished .* only a part")

		db.Exec(t, "UPDATE "+db.Table("processed_events")+" SET expires_at = $1", db.Time(time.Unix(1, 0)))
		_, err = f.store.Prune(t.Context())
		require.NoError(t, err)
		says("key=other", "billing unknown If it was processed by .* may have been pruned")
		if db.Kind == testdb.MySQL {
			tracingReadsFewRows(t, db)
		}
	})
}

// Of the three planners, MySQL's is the readiest to scan.
func tracingReadsFewRows(t *testing.T, db *testdb.DB) {
	t.Helper()
	db.Exec(t, `INSERT INTO `+db.Table("processed_events")+` (consumer, scope, id, processed_at, expires_at)
		WITH RECURSIVE series (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM series WHERE i < 900)
		SELECT 'busy', CAST(i % 2 AS char), CAST(i AS char), 1, 1 FROM series`)
	store, read := testdb.CountingReads(t, db)
	story, err := letters.Routed(store, nil).Story(t.Context(), letters.Consumer{Name: "busy"}, dedup.Key{Consumer: "busy", ID: "7"}, nil)
	require.NoError(t, err)
	require.Len(t, story.Traces, 1)
	_, err = letters.Of(store).Letters.WithKeys(t.Context())
	require.NoError(t, err)
	require.Less(t, read(), 300)
}

// The command is told nothing of Redis and DynamoDB, and finds them by the record of consumers.
func lookUpInEachStore(f fixture, b tab) {
	t := f.t
	f.park("no exchange rate", event("paid", "first try"))
	_, err := f.Discard(t.Context(), deadletter.Selection{All: true}, "by mistake")
	require.NoError(t, err)
	f.park("no exchange rate", event("paid", "second try"))
	retrying := newLetter("billing", "timeout", event("paid", "third try"))
	retrying.Retry.After = 24 * time.Hour
	stores := map[string]dedup.Store{
		"billing": f.store,
		"cache":   leasetest.Redis(t, leasetest.RedisClient(t))(dedup.LeaseConfig{}),
		"mail":    leasetest.Dynamo(t, leasetest.DynamoClient(t))(dedup.LeaseConfig{}),
		"own":     struct{ dedup.Store }{testkit.NewMemory()},
	}
	for name, store := range stores {
		testkit.StartWorker(t, store, consumer.Config{Letters: f.store}, consumer.Handler{Name: name, Handle: func(*message.Message) error { return nil }}).Stop(t)
	}
	_, err = letters.Of(f.store).Letters.Park(t.Context(), &retrying, dedup.Key{})
	require.NoError(t, err)
	f.deliver(consumer.Handler{Name: "payouts", Steps: true, Handle: func(msg *message.Message) error {
		_, err := dedup.Step(msg.Context(), "reserve", func(context.Context, string) (int, error) { return 17, nil })
		return dedup.Permanent(errors.Join(err, errors.New("no address")))
	}}, event("paid", ""))
	leased := f.process(f.db.OpenLeased(t), dedup.Key{Consumer: "texts", Scope: "acme", ID: "paid"}, nil)

	link, _ := f.command()
	b.open(link)
	b.follow(`nav a[href$="/lookup"]`)
	lookUp := func(key, scope string) {
		t.Helper()
		evaluate[string](b, fmt.Sprintf(`document.querySelector("[name=key]").value = %q, document.querySelector("[name=scope]").value = %q`, key, scope))
		b.load(chromedp.SendKeys(chromedp.CSS("[name=consumer]"), kb.Enter))
	}

	var yes []string
	for _, name := range []string{"billing", "cache", "mail"} {
		yes = append(yes, name+" scope: acme "+f.process(stores[name], dedup.Key{Consumer: name, Scope: "acme", ID: "paid"}, nil))
	}
	lookUp("paid", "acme")
	b.says(append(yes, "own scope: acme unknown This consumer's keys cannot be looked up")...)
	lookUp("paid", "")
	b.says(yes[0], "texts scope: acme "+leased, "#1 discarded", "#2 parked", "#3 retrying", "payouts unfinished", "reserve done It does not run again. 17", "#4 parked")
	require.Equal(t, f.rowsOf("dead_letters", "true"), b.count(`.history a`))
	b.says("cache unknown It was not found, but not every scope", "mail unknown It was not found, but not every scope")

	for _, name := range []string{"cache", "mail"} {
		sent := f.process(stores[name], dedup.Key{Consumer: name, ID: "sent"}, func() {
			lookUp("sent", "")
			b.says(name + " running")
		})
		lookUp("sent", "")
		b.says(name+" "+sent, "billing not stored")
	}

	for _, name := range []string{"billing", "cache"} {
		output, err := f.oncemill("keys", "forget", "paid", "--consumer", name, "--scope", "acme", "--yes").CombinedOutput()
		require.NoError(t, err, string(output))
	}
	require.Zero(t, f.rowsOf("processed_events", "true"))
	lookUp("paid", "acme")
	b.says("billing scope: acme not stored", "cache scope: acme unknown If it was processed by", yes[2])
	for _, name := range []string{"billing", "cache"} {
		require.Contains(t, evaluate[string](b, `[...document.querySelectorAll(".answer")].find(e => e.innerText.startsWith("`+name+`")).innerText`), "or its key was removed")
	}
}
