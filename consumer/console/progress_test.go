package console_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/deduptest"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/testkit"
)

// hooked calls before ahead of each change that an operation makes, which fails if that does.
type hooked struct {
	letters.Store
	before func() error
}

func (h hooked) Mark(ctx context.Context, requests map[int64]letters.Request, to letters.Handover, actor string) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Store.Mark(ctx, requests, to, actor)
}

func (h hooked) Unmark(ctx context.Context, ids []int64, actor, why string) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Store.Unmark(ctx, ids, actor, why)
}

func (h hooked) End(ctx context.Context, id int64, e letters.Ending) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Store.End(ctx, id, e)
}

func (h hooked) Report(ctx context.Context, id string, report []byte, ended bool) (string, error) {
	if err := h.before(); err != nil {
		return "", err
	}
	return h.Store.Report(ctx, id, report, ended)
}

// anotherConsole starts one on the same store, and sends the requests there.
func (f *fixture) anotherConsole(before func() error) {
	backend := letters.Of(f.store)
	if before != nil {
		backend.Letters = hooked{backend.Letters, before}
	}
	store := struct {
		*deduptest.MemoryStore
		letters.Handle
	}{f.store, letters.Hold(backend)}
	pages, err := console.New(store, signedIn, console.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(f.t, err)
	f.t.Cleanup(pages.Close)
	f.site = mux(prefix+"/", pages)
}

func TestAnyConsoleShowsAndStopsAReplay(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 3)...)
		f.worker(f.apply)
		preview := f.form("/preview?all=1")
		replay := preview.confirm("rate", "0.001").path

		f.anotherConsole(nil)
		require.Equal(t, replay, preview.confirm().path)
		time.Sleep(time.Minute)
		require.Contains(t, f.get(replay).text(), "Replay running")
		f.form(replay).confirm()
		text := f.until(replay, "Replay stopped")
		require.Regexp(t, "Stopped by operator.* 1 of 3 letters with an outcome It ended with no outcome for 2 letters .* 1 replayed", text)
		require.Equal(t, []string{"e-1"}, f.ledger())

		f.console.Close()
		f.anotherConsole(nil)
		require.Equal(t, text, f.get(replay).text())
		require.Equal(t, []string{replay}, f.links(f.get("/replays"), replays))
	})
}

func TestAReplayWhoseConsoleDiedShowsWhereItsLettersStand(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 12)...)
		f.park("not chosen", events("other", 1)...)
		var dead atomic.Bool
		f.anotherConsole(func() error {
			if dead.Load() {
				return dedup.ErrUnavailable
			}
			return nil
		})
		f.worker(func(msg *message.Message) error {
			dead.Store(true) // with ten letters marked
			return f.apply(msg)
		})
		replay := f.form("/preview?error=boom").confirm().path
		time.Sleep(2 * letters.HeartbeatLife)
		require.Contains(t, f.get(replay).text(), "Replay running", "its own console knows better than the store")

		f.anotherConsole(nil)
		require.Regexp(t, "Where its 12 letters stand now 10 replayed .* 2 parked", f.until(replay, "Replay interrupted"))
		require.Len(t, f.ledger(), 10)
	})
}

func TestALetterDiscardedDuringAReplayIsCountedAsThat(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 1)...)
		f.worker(f.apply).deliver(events("e", 1)...)
		f.parkWith(func(l *letters.Letter) { l.Key.Consumer = "unattended" }, "boom", events("other", 1)...)
		f.anotherConsole(func() error {
			_, err := f.Discard(t.Context(), deadletter.Selection{All: true}, "")
			return err
		})
		preview := f.form("/preview?all=1")
		require.Contains(t, preview.page.text(), "1 already-processed")
		replay := preview.confirm().path
		time.Sleep(time.Minute)
		require.Contains(t, f.get(replay).text(), "2 of 2 letters with an outcome 2 discarded")
	})
}

func TestAPlainStopIsNoError(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 1)...)
		f.parkWith(func(l *letters.Letter) { l.Key.Consumer = "audit" }, "boom", events("other", 1)...)
		replay := f.form("/preview?all=1").confirm().path
		f.until(replay, "No worker is running")
		f.form(replay).confirm()
		require.Contains(t, f.until(replay, "Replay stopped"), "2 not-run")
		require.NotContains(t, f.get(replay).body, `role="alert"`)
	})
}

func TestLettersWithoutAKeyAreShownToStayOpenUntilOneIsEditedIn(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		live := make(line)
		testkit.StartWorker(t, f.store, consumer.Config{}, consumer.Handler{Subscriber: live, Handle: f.apply, Key: dedup.FromJSON("order")})
		live.deliver(event("a", "{}"), event("b", "{}"), event("c", "{}"))
		preview := f.form("/preview?all=1")
		require.Contains(t, preview.page.text(), "sends 0, closes 0 and leaves up to 3 open")
		replay := preview.confirm().path
		require.Contains(t, f.until(replay, "Replay finished · 3 left open"), "3 unverifiable · no-key")
		require.NotContains(t, f.get(replay).body, "badge good")

		f.upload([]byte(`{"order": 7}`))
		for _, path := range []string{"/letters/1", "/preview?id=1"} {
			require.NotRegexp(t, "It has no key|billing no key|Key None", f.get(path).text())
		}
		require.Contains(t, f.until(f.form("/preview?id=1").confirm().path, "Replay finished"), "#1 billing 7 ")
		require.Equal(t, []string{`{"order": 7}`}, f.ledger())
	})
}

func TestAPausedConsumersLettersAreShownToStayOpen(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 2)...)
		f.worker(f.apply)
		_, err := f.Pause(t.Context(), "billing", "a bad deploy")
		require.NoError(t, err)
		require.Regexp(t, "billing is paused.* sends 0, closes 0 and leaves 2 open", f.get("/preview?all=1").text())
	})
}

func TestTheResultOfADiscardCanBeReloadedAndSentAgain(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 2)...)
		discard := f.form("/discard?all=1")
		for _, r := range []reply{discard.confirm(), f.get(discard.confirm().path)} {
			require.Contains(t, r.text(), "Discarded 2 letters 2 discarded")
		}
	})
}

func TestALetterDoneByHandKeepsAResendFromRunning(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 2)...)
		f.parkWith(func(l *letters.Letter) { l.KeyConfirmed = false }, "boom", event("guessed", "guessed"))
		live := f.worker(f.apply)
		done := f.form("/done?all=1")
		live.deliver(event("e-2", "e-2"))

		text := done.confirm("reason", "refunded").text()
		for _, want := range []string{"finished · 1 left open", "1 done-by-hand", "1 already-processed Its event had been applied, or sent to be. Do not", "1 unverifiable · key-guessed"} {
			require.Contains(t, text, want)
		}
		require.Contains(t, f.get("/letters/1").text(), "done-by-hand by operator: refunded")
		require.Contains(t, f.form("/done?all=1").confirm("trust-keys", "1").text(), "1 done-by-hand")
		live.deliver(event("e-1", "e-1"), event("guessed", "guessed"))
		require.Equal(t, []string{"e-2"}, f.ledger())
	})
}

func TestAReadOnlyConsoleClosesNothingAsDone(t *testing.T) {
	inMemory(t, console.Config{ReadOnly: true}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 1)...)
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			require.Equal(t, http.StatusForbidden, f.send(method, "/done?all=1", everything(), nil).status)
		}
		require.Empty(t, f.actions(1))
	})
}

func TestALetterShowsItsSteps(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		live := make(line)
		testkit.StartWorker(t, f.store, consumer.Config{}, consumer.Handler{Subscriber: live, Steps: true, Handle: func(msg *message.Message) error {
			_, err := dedup.Step(msg.Context(), "charge", func(context.Context, string) (string, error) { return "ch_1", nil })
			return dedup.Permanent(errors.Join(err, errors.New("no address")))
		}})
		live.deliver(events("e", 1)...)
		require.Regexp(t, `Steps .* charge done It does not run again. "ch_1"`, f.get("/letters/1").text())
	})
}
