package console_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
)

// overview returns the text of the tile at the top, and that of the consumers' cards.
func (f *fixture) overview() (top, cards string) {
	page := f.get("/")
	text := func(pattern string) string { return reply{body: strings.Join(page.all(pattern), " ")}.text() }
	return text(`(?s)<section id="summary"[^>]*>(.*?)</section>`), text(`(?s)<section class="card consumer[^>]*>(.*?)</section>`)
}

// bank is a handler that fails while it is down.
type bank struct{ down atomic.Bool }

func (b *bank) handle(msg *message.Message) error {
	if b.down.Load() {
		return fmt.Errorf("the bank answered 503 for %s\nwith a second line", msg.UUID)
	}
	return nil
}

// deliverAll has each message delivered until it is acked.
func deliverAll(t *testing.T, to *testkit.Line, messages []*message.Message) {
	t.Helper()
	for _, msg := range messages {
		for !to.Deliver(t, msg) {
			time.Sleep(time.Millisecond)
		}
	}
}

func TestTheOverviewFollowsAnOutageToItsEnd(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		var bank bank
		orders := testkit.NewLine()
		testkit.StartWorker(t, f.store, consumer.Config{}, consumer.Handler{Subscriber: orders, Handle: bank.handle, Retry: consumer.Retry{MaxAttempts: 1, For: time.Hour}})
		deliverAll(t, orders, events("good", 3))
		top, card := f.overview()
		require.Equal(t, "No problem found", top)
		require.Contains(t, card, "billing running · 1 worker")

		time.Sleep(time.Second)
		began := time.Now().UTC().Format(time.DateTime)
		bank.down.Store(true)
		deliverAll(t, orders, events("bad", 200))
		time.Sleep(7 * time.Minute)
		top, card = f.overview()
		require.Regexp(t, `^Something needs a person billing Throttled, .* Attempts are failing, for [78] min \(since `+began+` UTC\)\. 200 letters to be tried again`, top)
		require.Regexp(t, `^billing throttled · 1 worker .* ago: the bank answered 503 for bad-\d+ 200 letters`, card)
		require.Contains(t, card, "0 parked 200 retrying 0 waiting 0 marked the bank answered 503 for # 200 first")

		bank.down.Store(false)
		deliverAll(t, orders, events("later", 1))
		time.Sleep(2 * time.Minute)
		top, card = f.overview()
		require.Equal(t, "No problem found", top)
		require.Contains(t, card, "Events processed 204 ")
	})
}

func TestAHandlerThatIgnoresItsTimeoutShowsAsStuck(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		orders := testkit.NewLine()
		testkit.StartWorker(t, f.store, consumer.Config{}, consumer.Handler{Subscriber: orders, Timeout: time.Second, Handle: func(*message.Message) error {
			time.Sleep(time.Minute)
			return nil
		}})
		orders.Send(t, event("slow", "slow"), consumer.Delivery{})
		time.Sleep(30 * time.Second)
		top, card := f.overview()
		require.Contains(t, top, "Something needs a person billing A handler in one of its workers has ignored its timeout")
		require.Contains(t, card, "billing stuck · 1 worker")

		time.Sleep(time.Minute)
		_, card = f.overview()
		require.Contains(t, card, "billing running · 1 worker")
	})
}

func TestAConsumerWithoutWorkersStaysOnThePage(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		top, _ := f.overview()
		require.Equal(t, "No Worker is running", top)

		testkit.StartWorker(t, f.store, consumer.Config{}, consumer.Handler{Name: "audit"})
		testkit.StartWorker(t, f.store, consumer.Config{}, consumer.Handler{}).Stop(t)
		stopped := time.Now().UTC().Format(time.DateTime)
		time.Sleep(5 * time.Hour)
		top, cards := f.overview()
		require.Equal(t, "Something needs a person billing No worker is running, for 5 h (since "+stopped+" UTC).", top)
		require.Regexp(t, `^billing no worker · since `+stopped+` .* audit running`, cards)

		require.NoError(t, letters.Of(f.store).Registry.Revise(t.Context(), func(roll letters.Roll) ([]letters.Consumer, error) {
			retired, _, err := roll.Retire("billing", "")
			return []letters.Consumer{retired}, err
		}))
		top, cards = f.overview()
		require.Equal(t, "No problem found", top)
		require.Contains(t, cards, "billing retired")
	})
}

func TestFailuresAreDatedAcrossARestart(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		// Each counter stands for a process.
		meter, began := letters.Of(f.store).Reports.Meter(), time.Now().Add(time.Hour).UTC().Format(time.DateTime)
		meter.Counter("billing", false).Count(false, errors.New("long ago"))
		time.Sleep(time.Hour)
		meter.Counter("billing", false).Count(false, errors.New("before the restart"))
		meter.Counter("billing", false).Hinder(letters.StoreDown)
		_, card := f.overview()
		require.Contains(t, card, "billing store unavailable")

		time.Sleep(8 * time.Minute)
		meter.Counter("billing", true).Count(false, errors.New("after it"))
		time.Sleep(4 * time.Minute)
		_, card = f.overview()
		require.Contains(t, card, "billing middleware only Attempts are failing , for 12 min (since "+began+" UTC). The last, 4 min ago: after it")
	})
}

func TestTheMiddlewareAloneIsCountedAndNotVouchedFor(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		var bank bank
		once, err := dedup.Middleware(f.store, dedup.Config{Consumer: "billing", Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		handle := once(func(msg *message.Message) ([]*message.Message, error) { return nil, bank.handle(msg) })
		for i, msg := range append(events("e", 40), events("e", 2)...) {
			bank.down.Store(i == 7)
			time.Sleep(time.Second)
			_, _ = handle(msg)
		}
		top, card := f.overview()
		require.Regexp(t, `^Something needs watching billing Some attempts are failing.* cannot be seen from here`, top)
		require.Regexp(t, `^billing middleware only .* Events processed 39 .* Failed attempts 1 `, card)
		require.NotContains(t, card, "Pause")
		time.Sleep(time.Hour)
		top, _ = f.overview()
		require.Contains(t, top, "No problem is visible from here")
		require.Equal(t, http.StatusNotFound, f.post("/pause?consumer=billing", url.Values{"reason": {"why not"}}).status)
	})
}

func TestAWorkerCountsEachEventOnceWhereverItsKeysAre(t *testing.T) {
	for name, keys := range map[string]func(*fixture) dedup.Store{
		"beside the letters": func(f *fixture) dedup.Store { return f.store },
		"in another store":   func(*fixture) dedup.Store { return testkit.NewMemory() },
		"behind a wrapper":   func(f *fixture) dedup.Store { return struct{ dedup.Store }{f.store} },
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
				orders := testkit.NewLine()
				testkit.StartWorker(t, keys(f), consumer.Config{Letters: f.store}, consumer.Handler{Subscriber: orders, Handle: func(msg *message.Message) error {
					if msg.UUID == "e-2" {
						return dedup.Permanent(errors.New("no such account"))
					}
					return nil
				}})
				deliverAll(t, orders, append(events("e", 5), events("e", 1)...))
				_, card := f.overview()
				require.Regexp(t, `1 letter parked for a person .* Events processed 4 .* Failed attempts 1 `, card)
			})
		})
	}
}

func TestCountsOutliveTheirKeysAndNotTheCharts(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		for i, retention := range []time.Duration{time.Hour, time.Minute, 30 * 24 * time.Hour} {
			_, err := f.store.Do(t.Context(), dedup.Request{Key: dedup.Key{Consumer: "billing", ID: fmt.Sprint(i)}, Retention: retention},
				func(context.Context) (dedup.Result, error) { return dedup.Result{}, nil })
			require.NoError(t, err)
			time.Sleep(20 * time.Hour)
		}
		_, err := f.store.Prune(t.Context())
		require.NoError(t, err)
		for window, want := range map[string]string{"1h": "0", "24h": "1", "7d": "3"} {
			require.Contains(t, f.get("/?window="+window).text(), "Events processed "+want+" ")
		}
		require.Equal(t, http.StatusBadRequest, f.send(http.MethodGet, "/?window=1y", nil, nil).status)
	})
}

func TestEachCauseOpensAsManyLettersAsItCounts(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		for i, cause := range []string{"status 503", "status 401", "timeout", "timeout of the ledger", "", "rare", "rarer"} {
			f.park(cause, events(fmt.Sprint("c", i), 8-i)...)
		}
		page := f.get("/")
		links, counts := f.links(page, `<li><a href="([^"]*cause=[^"]*)"`), page.all(`</a> <strong>(\d+)</strong>`)
		require.Equal(t, []string{"8", "7", "6", "5", "4"}, counts)
		for i, link := range links {
			require.Equal(t, counts[i], fmt.Sprint(len(f.get(link).all(listed))), link)
		}
		require.Contains(t, page.text(), "All 7 causes")
	})
}

func TestPauseAndResume(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.worker(f.apply)
		paused := func() string {
			pauses, err := f.Pauses(t.Context())
			require.NoError(t, err)
			return pauses["billing"].Reason
		}
		asking := f.form(f.links(f.get("/"), `class="button pause" href="([^"]*)"`)[0])
		long := strings.Repeat("é", 513)
		for _, reason := range []string{" ", long} {
			require.Equal(t, http.StatusBadRequest, asking.confirm("reason", reason).status)
		}
		require.Contains(t, asking.confirm("reason", long).body, long, "the form keeps it")
		require.Empty(t, paused())

		for range 2 { // as after a double click
			require.Regexp(t, `billing paused · 1 worker Resume Paused by operator .* the bank is down`, asking.confirm("reason", "the bank is down").text())
		}
		require.Equal(t, http.StatusConflict, asking.confirm("reason", "another").status)

		stale := f.form("/")
		require.Contains(t, stale.confirm().text(), "No problem found")
		time.Sleep(time.Second)
		_, err := f.Pause(t.Context(), "billing", "a migration")
		require.NoError(t, err)
		require.Contains(t, stale.confirm().text(), "It was paused again")
		require.Equal(t, "a migration", paused())
	})
}

func TestAReadOnlyOverviewOffersNoPause(t *testing.T) {
	inMemory(t, console.Config{ReadOnly: true}, func(t *testing.T, f *fixture) {
		f.worker(f.apply)
		require.NotContains(t, f.get("/").text(), "Pause")
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			require.Equal(t, http.StatusForbidden, f.send(method, "/pause?consumer=billing", strings.NewReader("reason=a"), nil).status)
		}
	})
}
