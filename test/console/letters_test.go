package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

func (f fixture) lettersIn(state string) int {
	return f.db.Int(f.t, "SELECT count(*) FROM "+f.db.Table("dead_letters")+" WHERE state = $1", state)
}

func aCauseClosesOnlyItsLetters(f fixture, b tab) {
	t := f.t
	long := strings.Repeat("calling the bank: ", 12)
	for i, status := range []int{503, 503, 503, 401, 401} {
		msg := event(fmt.Sprint(i), "")
		msg.Metadata.Set("tenant", "acme")
		f.park(fmt.Sprintf("%sorder %d: status %d", long, i, status), msg)
	}
	b.do(chromedp.EmulateViewport(400, 860))
	b.open(f.url + "/causes")
	b.says("5 letters with 2 causes", "3 "+long+"order #: status 503", "2 "+long+"order #: status 401")
	require.True(t, evaluate[bool](b, `[...document.querySelectorAll(".cause")].every(e => e.getBoundingClientRect().right <= innerWidth)`))
	b.do(chromedp.EmulateViewport(1280, 860))

	b.follow(".cause")
	b.do(b.typeAtEnd("consumer", " "))
	b.loadWith(http.StatusBadRequest, b.typeAtEnd("metadata", "tenant"+kb.Enter))
	b.says("Write the metadata as name=value", "status 503")
	require.Equal(t, []string{"billing", "tenant"}, []string{b.field("consumer"), b.field("metadata")})
	require.Zero(t, b.count("tbody tr, #discard-all"))
	b.do(b.typeAtEnd("consumer", " "))
	b.load(b.typeAtEnd("metadata", "=acme "+kb.Enter))
	b.says("1 to 3 of 3")
	require.Equal(t, f.rowsOf("dead_letters", "CAST(last_error AS TEXT) LIKE '%503'"), b.count("tbody tr"))
	b.follow("#tick")
	b.follow("#discard-ticked")
	b.says("Discard 3 letters?")
	b.follow("#cancel")
	b.says("1 to 3 of 3", "status 503")
	b.follow("#discard-all")
	b.follow("#confirm")
	b.await("Discard finished")
	b.load(chromedp.Reload())
	b.says("Discarded 3 letters")
	require.Equal(t, []int{3, 2}, []int{f.lettersIn("discarded"), f.lettersIn("parked")})

	f.worker(consumer.Handler{})
	b.open(f.url + "/letters/4")
	b.follow("#done")
	b.follow("#confirm")
	b.await("1 done-by-hand")
	require.Equal(t, 1, f.lettersIn("done-by-hand"))
	require.Equal(t, 1, f.db.Int(t, "SELECT count(*) FROM "+f.db.Table("processed_events")))
	require.Empty(t, f.db.Ledger(t))
}

func aKeyIsEditedInAfterARefusedUpload(f fixture, b tab) {
	t := f.t
	byOrder := consumer.Handler{Key: dedup.FromJSON("order"), Handle: func(*message.Message) error { return nil }}
	f.deliver(byOrder, event("a", `{"cents": 1,}`), event("b", "{}"))
	f.worker(byOrder)
	b.open(f.url + "/preview?all=1")
	b.says("leaves up to 2 open")
	b.follow("#confirm")
	b.await("finished · 2 left open")
	require.Equal(t, 2, f.lettersIn("parked"))

	file := filepath.Join(t.TempDir(), "payload.json")
	require.NoError(t, os.WriteFile(file, []byte("{\r\n\"order\": 7"), 0o600))
	b.open(f.url + "/letters/1/edit")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[name=file]"), []string{file}))
	b.loadWith(http.StatusBadRequest, chromedp.Click(chromedp.CSS("#confirm")))
	b.says("ends too early, at line 2, column 11")
	require.False(t, f.letter(1).Edited)

	b.do(b.typeAtEnd("text", "}"))
	b.follow("#confirm")
	require.Equal(t, "{\r\n\"order\": 7}", string(f.letter(1).EditedPayload))
	b.says("look for a key in it", "Key Not read from the edited payload yet")
	b.follow("#preview")
	b.follow("#confirm")
	b.await("1 replayed")
	require.Equal(t, "7", f.letter(1).Key.ID)
}

func aLetterIsDiscardedUnderAReplayAndAnEdit(f fixture, b tab) {
	t := f.t
	f.park("boom", events("e", 3)...)
	discard := func(id int64) {
		n, err := f.Discard(t.Context(), deadletter.Selection{IDs: []int64{id}}, "a test order")
		require.NoError(t, err)
		require.Equal(t, 1, n)
	}

	b.open(f.url + "/letters/3/edit")
	b.do(b.typeAtEnd("text", " mended"))
	discard(3)
	b.loadWith(http.StatusConflict, chromedp.Click(chromedp.CSS("#confirm")))
	b.says("Letter 3 is closed")
	require.Equal(t, "e-3 mended", b.field("text"))
	require.Equal(t, []string{"discarded by another"}, f.history(3))

	b.open(f.url + "/preview?all=1")
	b.follow("#confirm")
	b.await("No worker is running")
	discard(2)
	f.worker(consumer.Handler{})
	b.await("Replay finished")
	b.says("2 of 2 letters with an outcome", "1 replayed", "1 discarded", "#2 billing e-2 boom discarded")
	require.Equal(t, []string{"e-1"}, f.db.Ledger(t))
	require.Equal(t, []int{1, 2}, []int{f.lettersIn("replayed"), f.lettersIn("discarded")})
}

func aReplayKeepsTheFocusAndOutlivesItsConsole(f fixture, b tab) {
	t := f.t
	var serving atomic.Pointer[console.Handler]
	start := func() {
		pages, err := console.New(f.store, func(*http.Request) string { return "operator" }, console.Config{StoreTimeout: testworker.Patience})
		require.NoError(t, err)
		t.Cleanup(pages.Close)
		serving.Store(pages)
	}
	start()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pages := serving.Load()
		if pages == nil {
			panic(http.ErrAbortHandler)
		}
		pages.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	f.park("boom", events("e", 200)...)
	f.worker(consumer.Handler{})
	b.open(server.URL + "/preview?all=1")
	b.load(chromedp.SendKeys(chromedp.CSS("[name=rate]"), "1"+kb.Enter))
	require.NotEqual(t, "stop", evaluate[string](b, "document.activeElement.id"))
	b.await("#1 billing")

	// Between the two halves of a click, and while a link has the focus, the page moves on
	// and another console takes the place of the first.
	at := evaluate[[]float64](b, `(r => [r.x + r.width / 2, r.y + r.height / 2])(document.querySelector("#stop").getBoundingClientRect())`)
	b.do(chromedp.MouseEvent(chromedp.MousePressed, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)), chromedp.Focus(chromedp.CSS("tbody a")))
	serving.Store(nil)
	b.await("this page is out of date")
	rows := b.count("tbody tr")
	start()
	b.await(fmt.Sprintf("#%d billing", rows+1))
	require.NotContains(t, evaluate[string](b, mainText), "out of date")
	require.Equal(t, "#1", evaluate[string](b, "document.activeElement.textContent"))

	b.load(chromedp.MouseEvent(chromedp.MouseReleased, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.await("Replay stopped")
	b.says("Stopped by operator", fmt.Sprintf(" %d replayed ", len(f.db.Ledger(t))))
	require.Zero(t, b.count("[role=alert], .bad"), "a plain stop is no error")
	require.Equal(t, 200-len(f.db.Ledger(t)), f.lettersIn("parked"))
}
