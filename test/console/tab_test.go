package console_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

// tab is a page of headless Chromium, which can reach nothing but loopback.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Chromium(t)),
		chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("ignore-certificate-errors", true), // httptest signs its own
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WindowSize(1280, 900),
	)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 10*testworker.Patience) // for every page of every case
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := tab{t, ctx}
	b.do()
	return b
}

type step = chromedp.Action[chromedp.Void]

func (b tab) do(steps ...step) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// load takes steps that lead to another page, and waits for it.
func (b tab) load(steps ...step) {
	b.t.Helper()
	b.loadWith(http.StatusOK, steps...)
}

func (b tab) loadWith(status int, steps ...step) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	require.NoError(b.t, err)
	require.EqualValues(b.t, status, response.Status, response.URL)
}

func (b tab) open(url string) {
	b.t.Helper()
	b.load(chromedp.Navigate(url))
}

// follow uses a link or a button, by keyboard.
func (b tab) follow(target chromedp.CSS) {
	b.t.Helper()
	b.load(chromedp.Focus(target), chromedp.KeyEvent(kb.Enter))
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err)
	return value
}

const mainText = `document.querySelector("main").innerText.replace(/\s+/g, " ")`

func (b tab) says(wanted ...string) {
	b.t.Helper()
	text := evaluate[string](b, mainText)
	for _, want := range wanted {
		require.Contains(b.t, text, want)
	}
}

// await waits for a page that refreshes itself, and so may be gone when asked.
func (b tab) await(want string) {
	b.t.Helper()
	testworker.Until(b.t, "the page says "+want, func() bool {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? `+mainText+` : ""`))
		return err == nil && strings.Contains(text, want)
	})
}
