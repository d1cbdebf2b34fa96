package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/console"
)

func TestOnlyABrowserThatOpenedTheLinkGetsIn(t *testing.T) {
	for _, prefix := range []string{"", "/ops/dlq"} {
		guarded, token := console.RequireToken(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "in ", r.URL.Path) }))
		_, another := console.RequireToken(nil)
		site := &fixture{site: http.StripPrefix(prefix, guarded)}
		jar, err := cookiejar.New(nil)
		require.NoError(t, err)
		top, browser, stranger := "http://example.com"+prefix, &http.Client{Transport: site, Jar: jar}, &http.Client{Transport: site}
		get := func(client *http.Client, address string, want int) (*url.URL, string) {
			t.Helper()
			response, err := client.Get(address)
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.Equal(t, want, response.StatusCode, address)
			require.NotContains(t, string(body), token)
			return response.Request.URL, string(body)
		}

		for _, path := range []string{"", "/", "/letters/1", "/static/console.css", "/?token=", "/?token=" + another, "/?token=" + token[1:]} {
			at, _ := get(browser, top+path, http.StatusUnauthorized)
			require.Empty(t, jar.Cookies(at))
		}
		home, _ := get(browser, top+"/letters/1?token="+token, http.StatusOK)
		require.Regexp(t, "^"+top+`/\w{26}/$`, home.String())
		_, body := get(browser, home.String()+"letters/1", http.StatusOK)
		require.Equal(t, "in /letters/1", body)
		get(stranger, home.String(), http.StatusUnauthorized)

		cookie, neighbor := jar.Cookies(home)[0], &url.URL{Scheme: "http", Host: "example.com:81", Path: prefix + "/"}
		require.NotContains(t, strings.ToUpper(home.Path+cookie.Value), token)
		require.Empty(t, jar.Cookies(neighbor), "a server on another port gets the cookie")
		jar.SetCookies(neighbor, []*http.Cookie{{Name: cookie.Name, Value: "planted", Path: home.Path}})
		get(browser, home.String(), http.StatusOK)

		forged, response := httptest.NewRequest(http.MethodGet, home.Path, nil), httptest.NewRecorder()
		forged.AddCookie(&http.Cookie{Name: cookie.Name, Value: "planted"})
		site.site.ServeHTTP(response, forged)
		require.Equal(t, http.StatusUnauthorized, response.Code)
	}
}
