package console

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
)

const tokenCookie = "oncemill-console"

// RequireToken guards pages for a program that has no sign-in of its own. The handler answers
// 401 until a browser has opened it with ?token= and the token, which is new and random.
// Serve it at the root of a server, or under [http.StripPrefix].
//
// A browser sends a host's cookies to all of its ports, and so to any user's server on
// localhost. The pages therefore move under a random path, to which their cookie is confined.
// Neither that path nor the cookie shows the token, and the token leaves the address bar at once.
func RequireToken(pages http.Handler) (guarded http.Handler, token string) {
	gate := tokenGate{token: rand.Text(), session: rand.Text(), home: strings.ToLower(rand.Text())}
	gate.pages = http.StripPrefix("/"+gate.home, pages)
	return gate, gate.token
}

type tokenGate struct {
	token, session, home string
	pages                http.Handler
}

func (g tokenGate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")

	path, query := r.URL.EscapedPath(), r.URL.Query()
	first, rest, below := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	atHome := below && same(first, g.home)
	isSession := func(c *http.Cookie) bool { return same(c.Value, g.session) }
	switch hasToken := r.Method == http.MethodGet && same(query.Get("token"), g.token); {
	case hasToken && atHome && rest == "":
		// Without a Path, the browser confines it to this directory, behind a proxy's prefix too.
		http.SetCookie(w, &http.Cookie{
			Name: tokenCookie, Value: g.session, HttpOnly: true, SameSite: http.SameSiteLaxMode,
			Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
		})
		seeOther(w, "./")
	case hasToken:
		seeOther(w, rootOf(path)+"/"+g.home+"/?token="+g.token)
	case atHome && slices.ContainsFunc(r.CookiesNamed(tokenCookie), isSession): // another port may have set one too
		g.pages.ServeHTTP(w, r)
	default:
		w.Header().Set("WWW-Authenticate", `Token realm="oncemill"`)
		http.Error(w, "Open the link, with its token, that the console printed when it last started.", http.StatusUnauthorized)
	}
}

func same(offered, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(offered), []byte(secret)) == 1
}
