package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/test/internal/program"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// One browser serves all of these, since starting it costs the most.
func TestInBrowser(t *testing.T) {
	program.Oncemill(t) // a cold build must not use up the tab's time
	browser := openTab(t)
	for _, c := range []struct {
		name, prefix string
		test         func(fixture, tab)
	}{
		{"letters are found, previewed and replayed under a prefix", "/ops/oncemill", findPreviewAndReplay},
		{"the command asks for its token behind a TLS proxy", "", tokenBehindTLS},
		{"the command asks for a password, and slows guesses", "", passwordsAndGuesses},
		{"the look-up tells a story from each store", "", lookUpInEachStore},
		{"a stalled database is a 503", "", stallInBrowser},
		{"the overview leads with what is wrong", "/ops/oncemill", overviewLeadsWithWhatIsWrong},
		{"markup shows as text", "", markupShowsAsText},
		{"an edit keeps line ends", "", editKeepsLineEnds},
		{"a cause closes only its letters", "", aCauseClosesOnlyItsLetters},
		{"a key is edited in after a refused upload", "", aKeyIsEditedInAfterARefusedUpload},
		{"a letter is discarded under a replay and an edit", "", aLetterIsDiscardedUnderAReplayAndAnEdit},
		{"a replay keeps the focus and outlives its console", "", aReplayKeepsTheFocusAndOutlivesItsConsole},
		{"pages fit in light and dark", "/ops/oncemill", pagesFitInLightAndDark},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.test(serve(t, testdb.New(t, testdb.SQLite), c.prefix), tab{t, browser.ctx})
		})
	}
}

func findPreviewAndReplay(f fixture, b tab) {
	t := f.t
	f.deliver(failing("no exchange rate"), events("credit", 5)...)
	f.deliver(failing("account is closed"), events("refund", 1)...)
	f.deliver(consumer.Handler{}, events("credit", 1)...) // a resend gets through
	f.worker(consumer.Handler{})

	b.open(f.url)
	b.says("no exchange rate 5", "account is closed 1")
	b.follow(`nav a[href$="/letters"]`)
	b.load(chromedp.SendKeys(chromedp.CSS(`[name=error]`), "Exchange"+kb.Enter))
	require.Equal(t, 5, b.count("tbody tr"))

	b.follow("#preview-all")
	b.says("4 will-run", "1 already-processed", "sends 4, closes 1 and leaves 0 open")
	require.Equal(t, []string{"credit-1"}, f.db.Ledger(t))
	b.load(chromedp.SendKeys(chromedp.CSS(`[name=limit]`), "3"+kb.Tab+"100"+kb.Enter))
	b.await("Replay finished")
	b.says("2 replayed", "1 already-processed", "rate: 100 a second")
	require.Equal(t, []string{"credit-1", "credit-2", "credit-3"}, f.db.Ledger(t))

	b.follow("#ended a")
	b.do(chromedp.SendKeys(chromedp.CSS(`[name=id][value="4"]`), " "+kb.Tab+kb.Tab+" "))
	b.follow("#preview-ticked")
	b.says("letter: 4, 5")
	b.follow("#confirm")
	b.await("Replay finished")
	require.Equal(t, []string{"credit-1", "credit-2", "credit-3", "credit-4", "credit-5"}, f.db.Ledger(t))
	require.Equal(t, deadletter.StateParked, f.letter(6).State)
}

func markupShowsAsText(f fixture, b tab) {
	t := f.t
	// Without the policy, this tests the escaping alone.
	bypass := func(enabled bool) {
		_, err := chromedp.Call(b.ctx, page.SetBypassCSP, page.SetBypassCSPParams{Enabled: enabled})
		require.NoError(t, err)
	}
	bypass(true)
	defer bypass(false)

	const markup = `"'></textarea></pre></title><script>window.ran = true</script><b class="stray">bold</b> &amp;`
	msg := event(markup, markup)
	msg.Metadata.Set(markup, markup)
	h := failing(markup)
	h.Name = markup
	f.deliver(h, msg)

	inert := func() {
		t.Helper()
		require.False(t, evaluate[bool](b, `"ran" in window || !!document.querySelector("script, .stray")`))
	}
	for _, path := range []string{"/", "/letters", "/preview?all=1", "/letters/1"} {
		b.open(f.url + path)
		b.says(markup)
		inert()
	}
	require.Equal(t, markup, evaluate[string](b, `document.querySelector(".payload").textContent`))
	b.follow(`a[href*="/lookup?"]`)
	require.Equal(t, markup, b.field("key"))
	inert()
	b.open(f.url + "/letters/1/edit")
	require.Equal(t, markup, b.field("text"))
	inert()

	b.open(f.url + "/discard?id=1")
	inert()
	b.load(chromedp.SetValue(chromedp.CSS("[name=reason]"), markup), chromedp.Click(chromedp.CSS("#confirm")))
	b.open(f.url + "/letters/1")
	b.says("discarded by operator: " + markup)
	inert()
}

func editKeepsLineEnds(f fixture, b tab) {
	t := f.t
	for i, end := range []string{"\n", "\r\n"} {
		payload := end + "\ufeffé\t&amp; +" + end + end
		f.park("boom", event(fmt.Sprint(i), payload))
		b.open(fmt.Sprintf("%s/letters/%d/edit", f.url, i+1))
		b.do(b.typeAtEnd("text", "a"+kb.Enter+"b"))
		b.follow("#confirm")
		require.Equal(t, payload+"a"+end+"b", string(f.letter(int64(i+1)).EditedPayload))
	}
}
