package console_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/program"
)

// oncemill prepares a command on the database.
func (f fixture) oncemill(args ...string) *exec.Cmd {
	cmd := exec.Command(program.Oncemill(f.t), append(args, "--store", f.db.URL, "--schema", f.db.Schema, "--json")...)
	cmd.Env = []string{
		"HOME=" + f.t.TempDir(), "GORACE=atexit_sleep_ms=0",
		"AWS_ENDPOINT_URL=" + testkit.MotoURL(f.t), "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
	}
	return cmd
}

// command runs `oncemill console` until the test ends. It returns the link that it prints, and
// a function that returns its standard error so far.
func (f fixture) command(flags ...string) (link string, log func() string) {
	t := f.t
	cmd := f.oncemill(append([]string{"console", "--listen", "127.0.0.1:0", "--store-timeout", testkit.Patience.String()}, flags...)...)
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer stderr.Close()
	log = func() string {
		text, err := os.ReadFile(stderr.Name())
		require.NoError(t, err)
		return string(text)
	}
	cmd.Stderr = stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // it may have ended
		require.NoError(t, cmd.Wait(), log())
		require.NotContains(t, log(), "token")
	})
	var printed struct{ URL string }
	require.NoError(t, json.NewDecoder(stdout).Decode(&printed), log())
	return printed.URL, log
}

func tokenBehindTLS(f fixture, b tab) {
	t := f.t
	f.park("boom", events("e", 2)...)
	printed, _ := f.command("--actor", "ada")
	link, err := url.Parse(printed)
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

func passwordsAndGuesses(f fixture, b tab) {
	t := f.t
	f.park("boom", event("e", "a secret"))
	const twelve, former = "пароль-ночью", "left-last-spring"
	users := filepath.Join(t.TempDir(), "users")
	require.NoError(t, os.WriteFile(users, []byte("ada:"+strings.TrimSuffix(twelve, "ю")), 0o600))
	// With --actor, a command that took the password would still end.
	refusal, err := f.oncemill("console", "--credentials-file", users, "--actor", "ada").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(refusal), "shorter than 12 characters", "though it has 21 bytes")

	require.NoError(t, os.WriteFile(users, []byte("#bob:"+former+"\nada:"+twelve), 0o600))
	home, log := f.command("--credentials-file", users)
	discard := home + "discard?id=1"
	for _, user := range []string{"#bob", "bob"} {
		require.Equal(t, http.StatusUnauthorized, b.signIn(discard, user, former, 1), user)
	}

	// A slow machine earns some tries back as it goes.
	testkit.Until(t, "guesses are slowed", func() bool { return b.signIn(discard, "ada", "a-wrong-password", 20) == http.StatusTooManyRequests })
	require.Contains(t, evaluate[string](b, "document.body.innerText"), "Too many wrong passwords")
	require.Empty(t, f.history(1))

	require.Equal(t, http.StatusOK, b.signIn(regexp.MustCompile(`http\S+pass=\w+`).FindString(log()), "ada", twelve, 1))
	b.open(discard)
	b.follow("#confirm")
	b.await("Discarded 1 letter")
	require.Equal(t, []string{"discarded by ada"}, f.history(1))
	require.NotRegexp(t, twelve+"|"+former+"|a-wrong-password", log())
}
