package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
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
		// No test sees these, and each costs a process or a new frame for every page.
		chromedp.Flag("disable-features", "Translate,BackForwardCache,RenderDocument,SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup"),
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

// await waits for a page that updates itself.
func (b tab) await(want string) {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(`new Promise(end => {
		const text = () => %s, check = () => text().includes(%q) && end(text());
		new MutationObserver(check).observe(document, {subtree: true, childList: true, attributes: true});
		setTimeout(() => end(text()), %d);
		check();
	})`, mainText, want, testworker.Patience.Milliseconds()), chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	require.Contains(b.t, text, want)
}

func (b tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}

// field returns what a field of a form holds.
func (b tab) field(name string) string {
	b.t.Helper()
	return evaluate[string](b, `document.querySelector("[name=`+name+`]").value`)
}

// typeAtEnd puts the caret at the end of a field, and returns the step that types there.
func (b tab) typeAtEnd(name, keys string) step {
	b.t.Helper()
	evaluate[bool](b, `(e => (e.focus(), e.setSelectionRange(e.value.length, e.value.length), true))(document.querySelector("[name=`+name+`]"))`)
	return chromedp.KeyEvent(keys)
}

// signIn opens a page, types user and password into the browser's dialog up to tries times,
// and then cancels it. It returns the status of the page that is left.
func (b tab) signIn(url, user, password string, tries int) int {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.ctx)
	var answering sync.WaitGroup
	defer answering.Wait()
	defer cancel()

	// An answer that fails shows in the page's load.
	requests, dialogs := chromedp.Events(ctx, fetch.RequestPaused), chromedp.Events(ctx, fetch.AuthRequired)
	answering.Go(func() {
		for request, err := range requests {
			if err == nil {
				_, _ = chromedp.Call(ctx, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: request.RequestID})
			}
		}
	})
	answering.Go(func() {
		for dialog, err := range dialogs {
			answer := &fetch.AuthChallengeResponse{Response: fetch.AuthChallengeResponseResponseProvideCredentials, Username: user, Password: password}
			if tries--; tries < 0 {
				answer = &fetch.AuthChallengeResponse{Response: fetch.AuthChallengeResponseResponseCancelAuth}
			}
			if err == nil {
				_, _ = chromedp.Call(ctx, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{RequestID: dialog.RequestID, AuthChallengeResponse: answer})
			}
		}
	})

	_, err := chromedp.Call(b.ctx, fetch.Enable, fetch.EnableParams{HandleAuthRequests: new(true)})
	require.NoError(b.t, err)
	response, err := chromedp.RunResponse(b.ctx, chromedp.Navigate(url))
	_, disabling := chromedp.Call(b.ctx, fetch.Disable, cdp.Empty{})
	require.NoError(b.t, errors.Join(err, disabling))
	return int(response.Status)
}
