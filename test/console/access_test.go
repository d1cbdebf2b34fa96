package console_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/program"
)

// command runs `oncemill console` on the database until the test ends, and returns the link that it prints.
func (f fixture) command() string {
	t := f.t
	cmd := exec.Command(program.Oncemill(t), "console", "--store", f.db.URL, "--schema", f.db.Schema, "--listen", "127.0.0.1:0", "--actor", "ada",
		"--store-timeout", testkit.Patience.String(), "--json")
	cmd.Env = []string{
		"HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0",
		"AWS_ENDPOINT_URL=" + testkit.MotoURL(t), "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
	}
	var log strings.Builder
	cmd.Stderr = &log
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // it may have ended
		require.NoError(t, cmd.Wait(), &log)
		require.NotContains(t, log.String(), "token")
	})
	var printed struct{ URL string }
	require.NoError(t, json.NewDecoder(stdout).Decode(&printed))
	return printed.URL
}

func tokenBehindTLS(f fixture, b tab) {
	t := f.t
	f.park("boom", events("e", 2)...)
	link, err := url.Parse(f.command())
	require.NoError(t, err)
	token := link.Query().Get("token")
	require.NotEmpty(t, token)

	var (
		mu     sync.Mutex
		leaked []string
	)
	note := func(text string) {
		mu.Lock()
		defer mu.Unlock()
		leaked = append(leaked, text)
	}
	proxy := httptest.NewTLSServer(http.StripPrefix("/ops", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		note(r.In.Referer())
		r.SetURL(&url.URL{Scheme: "http", Host: link.Host})
		r.SetXForwarded()
	}}))
	defer proxy.Close()
	neighbor := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { note(r.Header.Get("Cookie")) }))
	defer neighbor.Close()

	b.loadWith(http.StatusUnauthorized, chromedp.Navigate(proxy.URL+"/ops/letters/1"))
	b.open(proxy.URL + "/ops/?token=" + token)
	home := evaluate[string](b, "location.href")
	require.NotContains(t, home, token)
	require.Empty(t, evaluate[[]string](b, faults))
	jar, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	require.NoError(t, err)
	require.Len(t, jar.Cookies, 1)
	require.True(t, jar.Cookies[0].Secure && jar.Cookies[0].HTTPOnly)

	b.open(home + "discard?id=1")
	b.load(chromedp.SetValue(chromedp.CSS("[name=reason]"), "a test order"), chromedp.Click(chromedp.CSS("#confirm")))
	b.await("Discarded 1 letter")
	require.Equal(t, deadletter.OutcomeDiscarded, f.letter(1).Outcome)
	require.Equal(t, deadletter.StateParked, f.letter(2).State)
	b.open(home + "letters/1")
	b.says("discarded by ada")

	b.open(neighbor.URL + "/ops/")
	mu.Lock()
	defer mu.Unlock()
	require.NotContains(t, strings.Join(leaked, " "), token)
	require.NotContains(t, strings.Join(leaked, " "), jar.Cookies[0].Value)
}
