package cli

import (
	"crypto/rand"
	"crypto/subtle"
	"hash/maphash"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A source has freeGuesses wrong passwords, and then one each guessInterval.
	freeGuesses, guessInterval = 10, time.Second
	// addressSlots is how many allowances all addresses share, which bounds both memory and
	// the guesses of someone with many addresses.
	addressSlots = 256
)

// signIn asks for a password, and limits wrong ones. Past the limit it checks none, or a guesser
// would still learn which is right. An operator may share the guesser's address, behind a proxy
// or on loopback, so a browser with a pass is counted apart. It gets one by signing in, or from
// a link that is announced when the limit is first reached. A pass alone lets nobody in.
type signIn struct {
	users    credentials
	next     http.Handler
	cookie   string
	announce func()

	// These are fixed, but for the allowances' counts.
	passes    map[string]pass // by user
	linked    pass
	addresses [addressSlots]*rate.Limiter
	seed      maphash.Seed

	checking sync.Mutex // or guesses that arrive together would all find the allowance unspent
}

type pass struct {
	secret    string
	allowance *rate.Limiter
}

func newAllowance() *rate.Limiter { return rate.NewLimiter(rate.Every(guessInterval), freeGuesses) }

func (p pass) is(offered string) bool {
	return p.secret != "" && subtle.ConstantTimeCompare([]byte(offered), []byte(p.secret)) == 1
}

// newSignIn calls announce at most once, with the query of that link.
func newSignIn(users credentials, next http.Handler, bound net.Addr, announce func(query string)) *signIn {
	_, port, _ := net.SplitHostPort(bound.String())
	s := &signIn{
		users: users, next: next, cookie: "oncemill-pass-" + port, // consoles on one host share their cookies
		passes: map[string]pass{}, linked: pass{rand.Text(), newAllowance()}, seed: maphash.MakeSeed(),
	}
	s.announce = sync.OnceFunc(func() { announce("?pass=" + s.linked.secret) })
	for _, known := range users {
		s.passes[known.user] = pass{rand.Text(), newAllowance()}
	}
	for i := range s.addresses {
		s.addresses[i] = newAllowance()
	}
	return s
}

func offeredBy(r *http.Request) credential {
	user, password, _ := r.BasicAuth()
	return newCredential(user, password)
}

func (s *signIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	give := func(p pass) {
		http.SetCookie(w, &http.Cookie{Name: s.cookie, Value: p.secret, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	}
	if s.linked.is(r.URL.Query().Get("pass")) {
		give(s.linked)
		w.Header().Set("Location", "./")
		w.WriteHeader(http.StatusSeeOther)
		return
	}

	offered := offeredBy(r)
	allowance, hasPass := s.allowanceOf(r, offered.user)
	status := http.StatusUnauthorized
	if _, _, tried := r.BasicAuth(); tried {
		status = s.check(offered, allowance)
	}
	switch status {
	case http.StatusOK:
		if !hasPass {
			give(s.passes[offered.user])
		}
		s.next.ServeHTTP(w, r)
	case http.StatusTooManyRequests:
		s.announce()
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many wrong passwords have come from your address, so this one was not checked. "+
			"Wait a second and reload, or open the link that the console has written to its standard error.", status)
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="oncemill", charset="UTF-8"`)
		http.Error(w, "Sign in to use the console.", status)
	}
}

func (s *signIn) allowanceOf(r *http.Request, user string) (_ *rate.Limiter, hasPass bool) {
	for _, cookie := range r.CookiesNamed(s.cookie) {
		for _, p := range []pass{s.passes[user], s.linked} {
			if p.is(cookie.Value) {
				return p.allowance, true
			}
		}
	}
	return s.addresses[s.slotOf(r.RemoteAddr)], false
}

func (s *signIn) check(offered credential, allowance *rate.Limiter) (status int) {
	s.checking.Lock()
	defer s.checking.Unlock()
	switch {
	case allowance.Tokens() < 1:
		return http.StatusTooManyRequests
	case s.users.has(offered):
		return http.StatusOK
	default:
		allowance.Allow()
		return http.StatusUnauthorized
	}
}

// slotOf takes an IPv6 network for one address, since one host can use all of it.
func (s *signIn) slotOf(remote string) uint64 {
	source, _ := netip.ParseAddrPort(remote)
	address := source.Addr().Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return maphash.Comparable(s.seed, network) % addressSlots
}
