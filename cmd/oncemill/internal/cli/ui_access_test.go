package cli

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const password = "correct: horse battery"

func someUsers(t *testing.T) credentials {
	t.Helper()
	parsed, err := parseCredentials("\r\n on-call:" + password + " \r\n\r\nsupport:another password\r\n")
	require.NoError(t, err)
	return parsed
}

func TestOnlyLoopbackGoesWithoutACredential(t *testing.T) {
	for address, want := range map[string]string{"127.0.0.1:80": "127.0.0.1:80", "[::1]:0": "[::1]:0", "LocalHost:80": "127.0.0.1:80"} {
		got, err := listenAddress(address, nil)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, address := range []string{":80", "0.0.0.0:80", "[::]:80", "192.0.2.1:80", "localhost.example:80"} {
		_, err := listenAddress(address, nil)
		require.ErrorContains(t, err, "needs a credential", address)
		_, err = listenAddress(address, someUsers(t))
		require.NoError(t, err)
	}
	for _, address := range []string{"8484", "localhost", "localhost:", "localhost:65536", "http://localhost:80"} {
		_, err := listenAddress(address, nil)
		require.ErrorContains(t, err, "is not HOST:PORT", address)
	}
}

func TestBadCredentialsAreNamedAndNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                  "no user:password",
		"\nhunter2hunter2":                     "line 2 is not user:password",
		":hunter2hunter2":                      "line 1 is not user:password",
		"on-call: hunter2hunter2":              "a space beside its colon",
		"on-call:hunter2":                      "shorter than 12",
		"on-call:hunter2é€ü":                   "shorter than 12",
		"on-call:hunter2e\u0301e\u0301e\u0301": "shorter than 12",
		"on-call:hunter2hunter2\xe9":           "not UTF-8",
		"#on-call:hunter2hunter2":              "no user:password",
		"# old\ron-call:hunter2hunter2":        "carriage return",
		";on-call:hunter2hunter2":              "must begin with #",
		"\u200b#on-call:hunter2hunter2":        "must begin with #",
	} {
		_, err := parseCredentials(text)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOnlyLinesThatAreNotCommentedOutSignIn(t *testing.T) {
	const gone = "left:the company today"
	users, err := parseCredentials("\ufeff#" + gone + "\r\n\r\n  # " + gone + "\n# a remark\n\ufeff#" + gone + "\nzoe\u0308:#пароль-из-12")
	require.NoError(t, err)
	require.Equal(t, credentials{newCredential("zoë", "#пароль-из-12")}, users)
}

// door is a sign-in, and the links that it has announced.
type door struct {
	http.Handler
	links []string
}

func newDoor(t *testing.T) *door {
	t.Helper()
	d, greet := &door{}, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "in: ", offeredBy(r).user) }
	d.Handler = newSignIn(someUsers(t), http.HandlerFunc(greet), &net.TCPAddr{Port: 8484}, func(query string) { d.links = append(d.links, "/"+query) })
	return d
}

// visitor is a browser at an address, with its cookies.
type visitor struct {
	from    string
	cookies []*http.Cookie
}

func (v *visitor) knock(d *door, path string, signIn ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.RemoteAddr = v.from
	if signIn != nil {
		request.SetBasicAuth(signIn[0], signIn[1])
	}
	for _, cookie := range v.cookies {
		request.AddCookie(cookie)
	}
	d.ServeHTTP(response, request)
	if set, err := http.ParseSetCookie(response.Header().Get("Set-Cookie")); err == nil {
		v.cookies = []*http.Cookie{set}
	}
	return response
}

// guess returns how many of n wrong passwords were checked.
func (v *visitor) guess(d *door, n int) (checked int) {
	for range n {
		if v.knock(d, "/", "on-call", "not the password").Code == http.StatusUnauthorized {
			checked++
		}
	}
	return checked
}

func TestWithCredentialsAUserSignsInAndIsNamed(t *testing.T) {
	d, v := newDoor(t), &visitor{from: "127.0.0.1:1"}
	require.Equal(t, "in: support", v.knock(d, "/", "support", "another password").Body.String())
	require.Equal(t, "in: on-call", v.knock(d, "/", "on-call", password).Body.String())
	for _, wrong := range [][]string{nil, {"on-call", ""}, {"support", password}, {"", ""}} {
		r := v.knock(d, "/?pass=", wrong...)
		require.Equal(t, http.StatusUnauthorized, r.Code)
		require.Contains(t, r.Header().Get("WWW-Authenticate"), "Basic")
	}
}

func TestWrongPasswordsAreSlowedAndLockNoOperatorOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const proxy = "127.0.0.1:1"
		d, regular, colleague, newcomer, guesser := newDoor(t), &visitor{from: proxy}, &visitor{from: proxy}, &visitor{from: proxy}, &visitor{from: "127.0.0.1:2"}
		status := func(v *visitor) int { return v.knock(d, "/", "on-call", password).Code }
		require.Equal(t, http.StatusOK, status(regular))
		colleague.knock(d, "/", "support", "another password")
		require.Empty(t, d.links)

		require.Equal(t, freeGuesses, guesser.guess(d, 100))
		require.Equal(t, http.StatusTooManyRequests, status(guesser), "a right guess must look like a wrong one")
		require.Zero(t, colleague.guess(d, 1), "a pass is for one user")
		time.Sleep(3 * guessInterval)
		require.Equal(t, 3, guesser.guess(d, 100))

		require.Equal(t, http.StatusOK, status(regular))
		require.Equal(t, http.StatusTooManyRequests, status(newcomer))
		require.Len(t, d.links, 1)
		newcomer.knock(d, d.links[0])
		require.Equal(t, http.StatusUnauthorized, newcomer.knock(d, "/").Code, "the link is no password")
		require.Equal(t, http.StatusOK, status(newcomer))
		require.Equal(t, freeGuesses, regular.guess(d, 100), "a pass has a limit too")
		require.Equal(t, http.StatusOK, status(newcomer))
	})
}

func TestManyAddressesShareABoundedAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checked := func(format string, addresses int) (n int) {
			d := newDoor(t)
			for i := range addresses {
				n += (&visitor{from: fmt.Sprintf(format, i)}).guess(d, freeGuesses)
			}
			return n
		}
		require.Equal(t, freeGuesses, checked("[2001:db8::%x]:1", 20))
		many := checked("[2001:db8:%x::1]:1", 2*addressSlots)
		require.Greater(t, many, addressSlots, "one guesser has stopped other addresses")
		require.LessOrEqual(t, many, addressSlots*freeGuesses)
	})
}

func TestOnLoopbackTheHostMustBeLoopback(t *testing.T) {
	status := func(bound net.IP, host string) int {
		response := httptest.NewRecorder()
		checkHost(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), &net.TCPAddr{IP: bound, Port: 8484})(response, &http.Request{Host: host})
		return response.Code
	}
	for host, want := range map[string]int{
		"localhost:9000": http.StatusOK, "LOCALHOST": http.StatusOK, "[::1]:80": http.StatusOK,
		"console.example": http.StatusForbidden, "localhost.example:80": http.StatusForbidden, "127.0.0.1.example": http.StatusForbidden,
	} {
		require.Equal(t, want, status(net.IPv4(127, 0, 0, 1), host), host)
		require.Equal(t, want, status(net.IPv6loopback, host), host)
		require.Equal(t, http.StatusOK, status(net.IPv4zero, host), host)
	}
}
