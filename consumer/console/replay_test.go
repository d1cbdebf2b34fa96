package console_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
)

const replays = `href="([./]*/replays/\w+)"`

func failing(text string) message.NoPublishHandlerFunc {
	return func(*message.Message) error { return dedup.Permanent(errors.New(text)) }
}

func TestConfirmingTwiceKeepsToTheLimit(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 5)...)
		f.worker(f.apply)
		replay := f.form("/preview?all=1")
		for range 2 {
			f.until(replay.confirm("limit", "2").path, "Replay finished")
		}
		require.Equal(t, []string{"e-1", "e-2"}, f.ledger())
		require.Len(t, f.get("/replays").all(replays), 1)
	})
}

func TestARateHoldsLettersBackUntilTheReplayIsStopped(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 3)...)
		f.worker(f.apply)
		watching := f.form("/preview?all=1").confirm("rate", "0.001")
		require.Contains(t, watching.header.Get("Content-Security-Policy"), "; script-src 'nonce-"+watching.all(`<script defer nonce="(\w+)"`)[0]+"'")
		require.Contains(t, f.until(watching.path, "1 replayed"), "Replay running")

		f.form(watching.path).confirm()
		text := f.until(watching.path, "Replay stopped")
		require.Contains(t, text, "Stopped by operator")
		require.NotContains(t, text, "canceled")
		require.NotContains(t, f.get(watching.path).header.Get("Content-Security-Policy"), "script")
		require.Equal(t, []string{"e-1"}, f.ledger())
	})
}

func TestStoppingWaitsForWhatHasBegunAndCountsIt(t *testing.T) {
	for name, stop := range map[string]func(f *fixture, replay string){
		"operator": func(f *fixture, replay string) { f.form(replay).confirm() },
		"the console's shutdown": func(f *fixture, _ string) {
			f.console.Close()
			assert.NotEmpty(f.t, f.ledger(), "Close has returned while letters run")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
				f.park("boom", events("e", 40)...)
				var begun atomic.Int64
				release := make(chan struct{})
				f.worker(func(msg *message.Message) error {
					begun.Add(1)
					<-release
					return f.apply(msg)
				})
				replay := f.form("/preview?all=1").confirm().path
				time.Sleep(3 * time.Second)
				running := int(begun.Load())
				assert.Positive(t, running)
				assert.Greater(t, len(f.get("/letters").all(`class="[^"]*">(marked)[ <]`)), running, "there is nothing to take back")

				go stop(f, replay)
				time.Sleep(10 * time.Second)
				assert.Contains(t, f.get(replay).text(), "Replay stopping")
				close(release)
				text := f.until(replay, "Replay stopped")
				require.Contains(t, text, "Stopped by "+name)
				require.Contains(t, text, fmt.Sprintf(" %d replayed ", running))
				require.Len(t, f.ledger(), running)

				time.Sleep(time.Minute)
				require.Len(t, f.ledger(), running, "a letter began after the stop")
				require.Len(t, f.get("/letters").all(`class="[^"]*">(parked)[ <]`), 40-running)
			})
		})
	}
}

func TestFailuresAreShownAsTheyHappened(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 12)...)
		f.worker(failing("still broken"))
		text := f.until(f.form("/preview?all=1").confirm().path, "Replay incomplete")
		for _, want := range []string{"10 failed", "too many letters failed", "still broken"} {
			require.Contains(t, text, want)
		}
	})
}

func TestRunningReplaysAreBoundedAndEndWithTheConsole(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 1)...)
		require.Contains(t, f.get("/preview?all=1").text(), "No worker is running billing")
		for range 4 {
			f.until(f.form("/preview?all=1").confirm().path, "No worker is running billing")
		}
		require.Equal(t, http.StatusTooManyRequests, f.form("/preview?all=1").confirm().status)

		f.form(f.links(f.get("/replays"), replays)[0]).confirm()
		synctest.Wait()
		require.Len(t, f.get("/replays").all(`>(running)<`), 3)

		f.console.Close()
		require.Len(t, f.get("/replays").all(`>(stopped)<`), 4)
		require.Equal(t, http.StatusServiceUnavailable, f.form("/preview?all=1").confirm().status)
		f.worker(f.apply)
		time.Sleep(time.Minute)
		require.Equal(t, deadletter.StateParked, f.letter(1).State)
	})
}

func TestOnlyTheLastReplaysAreListed(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		var paths []string
		for id := "A"; len(id) <= 51; id += "A" {
			paths = append(paths, f.post("/replays/"+id+"?id=1", url.Values{"shown": {"1.0"}}).path)
			f.until("/replays/"+id, "Replay finished")
		}
		require.ElementsMatch(t, paths[1:], f.links(f.get("/replays"), replays))
	})
}
