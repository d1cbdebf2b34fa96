package console_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/test/internal/leasetest"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

func (f fixture) rowsOf(table, condition string) int {
	return f.db.Int(f.t, "SELECT count(*) FROM "+f.db.Table(table)+" WHERE "+condition)
}

func (f fixture) strandInOutbox(age time.Duration) {
	f.db.Exec(f.t, `INSERT INTO `+f.db.Table("outbox")+` (created_at, lane, topic, uuid, metadata, payload)
		VALUES ($1, '00000000000000000000000000000001', 'receipts', '', '', '')`, f.db.Time(time.Now().Add(-age)))
}

func TestOverview(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		require.Contains(t, f.get("/").text(), "No consumer has used this store yet")
		f.strandInOutbox(5 * time.Hour)
		require.Contains(t, f.get("/").text(), "Something needs a person Outbox The outbox is 5 h behind.")

		f.deliver(consumer.Handler{}, events("paid", 3)...)
		f.deliver(consumer.Handler{Retention: 40 * 24 * time.Hour}, events("paid", 5)...)
		worker, err := consumer.New(f.db.Open(t, testdb.Options{}), consumer.Config{})
		require.NoError(t, err)
		require.NoError(t, worker.Add(consumer.Handler{Name: "receipts", Handle: testworker.Apply}))
		endpoint, err := worker.Endpoint("receipts")
		require.NoError(t, err)
		require.NoError(t, errors.Join(endpoint.Deliver(t.Context(), events("sent", 2)...)...))
		f.deliver(consumer.Handler{Name: "totals", HandleBatch: func(context.Context, []*message.Message) error { return nil }},
			append(events("sum", 6), events("sum", 1)...)...)

		f.park("no rate for day 1", events("a", 2)...)
		f.park("no rate for day 2", events("b", 1)...)
		f.park("timeout", events("c", 1)...)
		f.db.Exec(t, "UPDATE "+f.db.Table("dead_letters")+" SET cause = 0 WHERE letter IN (1, 4)") // as after an upgrade
		check := func(window string) {
			require.Regexp(t, `billing no worker · since .* Events processed 5 .* Open letters 4 4 parked 0 retrying 0 waiting 0 marked `+
				`no rate for day # 3 first .* timeout 1 .* totals no worker .* Events processed 6 .* receipts pushed .* Events processed 2 `, f.get("/?window="+window).text())
		}
		for _, n := range []string{"5", "2", "6"} {
			f.until("Events processed " + n)
		}
		check("1h")
		require.Contains(t, f.get("/letters?cause=no+rate+for+day+%23").text(), "1 to 3 of 3")
		filed, err := letters.Of(f.store).Reports.FileCauses(t.Context())
		require.NoError(t, err)
		require.Equal(t, []int{2, 0}, []int{filed, f.rowsOf("dead_letters", "cause = 0")})
		check("24h")

		past := f.db.Time(time.Unix(1, 0))
		prune := func(tables ...string) {
			for _, table := range tables {
				f.db.Exec(t, "UPDATE "+f.db.Table(table)+" SET expires_at = $1", past)
			}
			_, err = f.store.Prune(t.Context())
			require.NoError(t, err)
			for _, table := range tables {
				require.Zero(t, f.rowsOf(table, "true"), table)
			}
		}
		prune("processed_events")
		check("7d")
		f.deliver(failing("boom"), events("bad", 1)...)
		f.until("ago: boom")
		prune("counts", "troubles")

		if f.db.IsMySQL() {
			return // every release for it stores causes
		}
		rewrite := func(text, want string) { // as a program does that stores no cause
			f.db.Exec(t, "UPDATE "+f.db.Table("dead_letters")+" SET last_error = $1 WHERE letter = 3", []byte(text))
			require.Contains(t, f.get("/").text(), want+" first")
		}
		rewrite("timeout", "timeout 2")
		require.Contains(t, f.get("/letters?cause=timeout").text(), "1 to 2 of 2")
		rewrite("no rate for day 9", "day # 3")
		rewrite("", "day # 2")
		_, err = letters.Of(f.store).Reports.FileCauses(t.Context())
		require.NoError(t, err)
		require.Zero(t, f.rowsOf("dead_letters", "cause = 0"))
	})
}

func TestALargeUpgradedBacklogIsNotSortedAtEachVisit(t *testing.T) {
	t.Parallel()
	f := serve(t, testdb.New(t, testdb.Pgx), "")
	f.park("boom", events("new", 1)...)
	fillWithLetters(t, f.db, 6000)
	f.db.Exec(t, "UPDATE "+f.db.Table("dead_letters")+" SET cause = 0, last_error = 'boom' WHERE letter > 1")
	text := f.get("/").text()
	require.Contains(t, text, "Open letters 1,500 1,500 parked 0 retrying 0 waiting 0 marked Causes show here once")
	require.NotContains(t, text, "boom", "some of the others may have that cause")
	require.Contains(t, f.get("/causes?consumer=c1").text(), "1,500 letters with 1 cause")
}

func TestLeasedConsumersAreCounted(t *testing.T) {
	leasetest.Each(t, func(t *testing.T, open leasetest.Open) {
		keys := open(dedup.LeaseConfig{Hold: true})
		var config consumer.Config
		home, inDatabase := keys.(consumer.LetterStore)
		if !inDatabase {
			home = testdb.New(t, testdb.SQLite).Open(t, testdb.Options{})
			config.Letters = home
		}
		line := testworker.NewLine()
		worker := testworker.Start(t, keys, config, consumer.Handler{Subscriber: line, Handle: func(msg *message.Message) error {
			if msg.UUID == "e-2" {
				return dedup.Permanent(errors.New("the line went dead"))
			}
			return nil
		}})
		for _, msg := range append(events("e", 4), events("e", 1)...) {
			require.True(t, line.Deliver(t, msg))
		}
		worker.Stop(t)

		counted := regexp.MustCompile(`Events processed 3 .* Failed attempts 1 `)
		testworker.Until(t, "the counts are saved", func() bool { return counted.MatchString(overviewOf(t, home)) })
		if inDatabase {
			require.Contains(t, overviewOf(t, home), "1 key held for a person")
		}
	})
}

func overviewOf(tb testing.TB, store consumer.LetterStore) string {
	tb.Helper()
	pages, err := console.New(store, func(*http.Request) string { return "operator" }, console.Config{})
	require.NoError(tb, err)
	defer pages.Close()
	page := httptest.NewRecorder()
	pages.ServeHTTP(page, httptest.NewRequestWithContext(tb.Context(), http.MethodGet, "/", nil))
	text := reply{page.Body.String()}.text()
	require.Equal(tb, http.StatusOK, page.Code, text)
	return text
}

func overviewLeadsWithWhatIsWrong(f fixture, b tab) {
	t := f.t
	f.deliver(consumer.Handler{}, events("paid", 2)...)
	f.deliver(consumer.Handler{Retention: time.Hour}, events("paid", 4)...)
	f.deliver(consumer.Handler{Name: "audit"}) // it leaves nothing but its record
	f.deliver(failing("the bank answered status 503"), events("late", 3)...)
	f.deliver(failing("the bank answered status 401"), events("denied", 2)...)
	for _, cause := range []string{"no rate", "no account", "no address", "no order"} {
		f.park(cause, events(cause, 1)...)
	}
	line := testworker.NewLine()
	leased := testworker.Start(t, f.db.OpenLeased(t), consumer.Config{}, consumer.Handler{Name: "mail", Subscriber: line, Handle: func(*message.Message) error { return nil }})
	require.True(t, line.Deliver(t, event("sent", "")))
	leased.Stop(t)
	meter := letters.Of(f.store).Reports.Meter()
	for range 50_000 {
		meter.Counter("api", false).Count(true, nil)
	}
	require.NoError(t, meter.Flush(t.Context()))
	f.strandInOutbox(5 * time.Hour)
	f.until("Events processed 4")
	f.until("Failed attempts 5")
	f.until("Events processed 1 ")

	testworker.Until(t, "the page loads before the throttle is out of date", func() bool {
		meter.Counter("texts", false).Hinder(letters.Throttled)
		require.NoError(t, meter.Flush(t.Context()))
		b.open(f.url)
		return strings.Contains(evaluate[string](b, mainText), "texts throttled")
	})
	open, keys := f.rowsOf("dead_letters", "closed_at IS NULL"), f.rowsOf("processed_events", "consumer = 'billing'")
	require.Regexp(t, fmt.Sprintf(`^Something needs a person Outbox The outbox is 5 h behind.* billing No worker is running.* Attempts are failing.* %d letters parked`, open),
		evaluate[string](b, `document.querySelector("#summary").innerText.replace(/\s+/g, " ")`))
	for name, want := range map[string]string{
		"billing": fmt.Sprintf("Events processed %d .* Failed attempts 5 .* %d parked 0 retrying", keys, open),
		"audit":   "^audit no worker · since ",
		"api":     "^api middleware only .* Events processed 50,000 ",
		"mail":    fmt.Sprintf("Events processed %d ", f.rowsOf("leases", "true")),
	} {
		require.Regexp(t, want, evaluate[string](b, `document.querySelector(".consumer[aria-label=`+name+`]").innerText.replace(/\s+/g, " ")`))
	}

	// The table has a column's sum once it is open, by keyboard, and shuts at a tap.
	const sum = `[...document.querySelectorAll(".values td:nth-child(2)")].filter(e => e.checkVisibility()).reduce((n, e) => n + +e.textContent, 0)`
	b.do(chromedp.Focus(chromedp.CSS(".values summary")), chromedp.KeyEvent(kb.Enter))
	require.Equal(t, keys, evaluate[int](b, sum))
	b.do(chromedp.Click(chromedp.CSS(".values summary")))
	require.Zero(t, evaluate[int](b, sum))

	b.says("the bank answered status 503 3 first", "the bank answered status 401 2 first")
	b.follow(".largest a")
	require.Equal(t, f.rowsOf("dead_letters", "CAST(last_error AS TEXT) LIKE '%503'"), b.count("tbody tr"))
	b.open(f.url)
	b.follow(`.by-cause a[href*="/causes"]`)
	require.Equal(t, f.db.Int(t, "SELECT count(DISTINCT last_error) FROM "+f.db.Table("dead_letters")), b.count("a.cause"))

	f.worker(consumer.Handler{})
	b.open(f.url)
	b.follow("a.pause")
	b.load(chromedp.SendKeys(chromedp.CSS("[name=reason]"), "the bank is down"+kb.Enter))
	b.says("billing paused · 1 worker", "Paused by operator", "the bank is down")
	require.Equal(t, 1, f.rowsOf("consumers", "paused_at IS NOT NULL AND CAST(paused_by AS TEXT) = 'operator'"))
	b.follow("button.resume")
	b.says("billing running · 1 worker")
	require.Zero(t, f.rowsOf("consumers", "paused_at IS NOT NULL"))
}

var overviewLetters = flag.Int("overview-letters", 12_000, "how many open letters BenchmarkOverview stores, from 1,000 to a million")

// BenchmarkOverview loads the page.
func BenchmarkOverview(b *testing.B) {
	for _, kind := range []testdb.Kind{testdb.Pgx, testdb.SQLite, testdb.MySQL} {
		b.Run(string(kind), func(b *testing.B) {
			db := testdb.New(b, kind)
			fillWithLetters(b, db, *overviewLetters)
			store := db.Open(b, testdb.Options{})
			for b.Loop() {
				require.Contains(b, overviewOf(b, store), "All 25 causes")
			}
		})
	}
}

// fillWithLetters stores n letters of 500 bytes, and as many keys, for four consumers with 25 causes each.
func fillWithLetters(tb testing.TB, db *testdb.DB, n int) {
	tb.Helper()
	text, bytes, at, tidy := "'c' || (n % 4)", "CAST('error ' || n AS BLOB)", "n", "ANALYZE "
	switch {
	case db.IsMySQL():
		text, bytes, tidy = "CONCAT('c', n % 4)", "CONCAT('error ', n)", "ANALYZE TABLE "
	case db.Kind == testdb.Pgx:
		bytes, at, tidy = "('error ' || n)::bytea", "to_timestamp(n)", "VACUUM ANALYZE "
	}
	numbers := fmt.Sprintf(` FROM (WITH RECURSIVE few (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM few WHERE i < 999)
				SELECT 1000 * a.i + b.i AS n FROM few a, few b WHERE a.i < %d) numbers`, n/1000)
	db.Exec(tb, fmt.Sprintf(`INSERT INTO %s (consumer, digest, id, uuid, first_error, last_error, cause, sent_at, first_failed_at, parked_at,
					scope, source, ordering_key, metadata, fingerprint, payload, key_confirmed, uuid_changed, sent_known, attempts, size)
				SELECT %s, %[3]s, %[3]s, %[3]s, %[3]s, %[3]s, 1 + n %% 25, %[4]s, %[4]s, %[4]s, $1, $1, $1, $1, $1, $2, true, false, true, 5, 500`,
		db.Table("dead_letters"), text, bytes, at)+numbers, []byte{}, make([]byte, 500))
	db.Exec(tb, fmt.Sprintf(`INSERT INTO %s (consumer, scope, id, processed_at, expires_at) SELECT %s, $1, %s, %[4]s, %[4]s`,
		db.Table("processed_events"), text, bytes, at)+numbers, []byte{})
	db.Exec(tb, tidy+db.Table("dead_letters"))
	db.Exec(tb, tidy+db.Table("processed_events"))
}
