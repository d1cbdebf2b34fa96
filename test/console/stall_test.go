package console_test

import (
	"io"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// impatient is for a console whose every call is to stall, so that a slow machine changes nothing.
var impatient = console.Config{StoreTimeout: 100 * time.Millisecond}

const gaveUp = "did not answer within 100ms"

func TestEveryPageOfAStalledDatabaseIsA503(t *testing.T) {
	testdb.Each(t, []testdb.Kind{testdb.Pgx, testdb.SQLPostgres}, func(t *testing.T, db *testdb.DB) {
		proxied, proxy := db.Proxied(t)
		f := serveWith(t, proxied, "", impatient)
		f.park("boom", events("e", 1)...)
		_, resume := proxy.Stall()
		defer resume()

		var pages sync.WaitGroup
		for _, path := range []string{
			"/", "/letters", "/letters/1", "/letters/1/payload", "/letters/1/edit", "/discard?all=1", "/preview?all=1", "/lookup", "/lookup?key=e-1",
			"/pause?consumer=billing", "/causes", "/done?all=1", "/replays", "/replays/A",
		} {
			pages.Go(func() {
				response, err := http.Get(f.url + path)
				if !assert.NoError(t, err) { //nolint:testifylint // this is not the test's goroutine
					return
				}
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body)
				assert.Equal(t, http.StatusServiceUnavailable, response.StatusCode, path)
				assert.Contains(t, string(body), gaveUp, path)
				assert.NotContains(t, string(body), "outcome is unknown", path)
			})
		}
		response, err := http.PostForm(f.url+"/letters/1/edit", url.Values{"text": {"an hour of work"}, "ends": {"lf"}})
		pages.Wait()
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		require.Equal(t, http.StatusServiceUnavailable, response.StatusCode)
		require.Contains(t, string(body), "an hour of work</textarea>")
	})
}

func TestAChangeWhoseCommitGetsNoAnswerSaysSo(t *testing.T) {
	t.Parallel()
	proxied, proxy := testdb.New(t, testdb.Pgx).Proxied(t)
	f := serve(t, proxied, "")
	f.park("boom", event("e", "old"))
	form := url.Values{"text": {"new"}, "ends": {"lf"}, "base": f.get("/letters/1/edit").all(`base=(\w+)`)}

	proxy.CutNextCommit(testkit.AfterCommit)
	response, err := http.PostForm(f.url+"/letters/1/edit", form)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusServiceUnavailable, response.StatusCode, reply{string(body)}.text())
	require.Contains(t, string(body), "has not confirmed the edit")
	require.Equal(t, "new", string(f.letter(1).EditedPayload))
}

// The form comes from a console that works, and goes to one whose database has stalled.
func stallInBrowser(_ fixture, b tab) {
	t := b.t
	db := testdb.New(t, testdb.Pgx)
	proxied, proxy := db.Proxied(t)
	f, stalled := serve(t, db, ""), serveWith(t, proxied, "", impatient)
	f.park("boom", events("e", 1)...)
	form := f.get("/discard?id=1").body
	_, resume := proxy.Stall()
	defer resume()

	b.loadWith(http.StatusServiceUnavailable, chromedp.Navigate(stalled.url+"/letters"))
	b.says(gaveUp)
	evaluate[bool](b, `document.documentElement.innerHTML = decodeURIComponent("`+url.PathEscape(form)+`"), true`)
	b.loadWith(http.StatusServiceUnavailable, chromedp.SetValue(chromedp.CSS("[name=reason]"), "a test order"), chromedp.Click(chromedp.CSS("#confirm")))
	b.says("The outcome is unknown", gaveUp)
	require.Equal(t, deadletter.StateParked, f.letter(1).State)
}
