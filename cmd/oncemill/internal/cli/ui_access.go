package cli

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// minPasswordLength is in characters.
const minPasswordLength = 12

// credentials are the users who may sign in.
type credentials []credential

type credential struct {
	user   string
	digest [sha256.Size]byte
}

// newCredential normalizes, since systems differ in how they spell an accented letter.
func newCredential(user, password string) credential {
	user = norm.NFC.String(user)
	return credential{user, sha256.Sum256([]byte(user + ":" + norm.NFC.String(password)))}
}

// parseCredentials reads one user:password a line, and skips blank lines and those that begin
// with #. Its errors quote none of the text.
func parseCredentials(text string) (credentials, error) {
	var users credentials
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) // joined files have one each
		switch user, password, found := strings.Cut(line, ":"); {
		case strings.Contains(line, "\r"): // editors disagree on where such a comment ends
			return nil, fmt.Errorf("line %d has a carriage return in it; end each line with LF or CRLF", i+1)
		case line == "" || line[0] == '#':
		case !utf8.ValidString(line):
			return nil, fmt.Errorf("line %d is not UTF-8", i+1)
		case !found || user == "" || strings.ContainsFunc(line, unicode.IsControl):
			return nil, fmt.Errorf("line %d is not user:password", i+1)
		case nearComment.MatchString(user):
			return nil, fmt.Errorf("line %d looks commented out, but a comment must begin with #", i+1)
		case strings.TrimSpace(user)+":"+strings.TrimSpace(password) != line:
			return nil, fmt.Errorf("line %d has a space beside its colon", i+1)
		case utf8.RuneCountInString(norm.NFC.String(password)) < minPasswordLength:
			return nil, fmt.Errorf("the password on line %d is shorter than %d characters", i+1, minPasswordLength)
		default:
			users = append(users, newCredential(user, password))
		}
	}
	if len(users) == 0 {
		return nil, errors.New("there is no user:password in it")
	}
	return users, nil
}

// nearComment matches other files' comments, and a # behind something invisible.
var nearComment = regexp.MustCompile(`^[\pC\pZ]*(#|＃|;|//|--)`)

// has takes the same time for a wrong name as for a wrong password.
func (users credentials) has(offered credential) bool {
	matches := 0
	for _, known := range users {
		matches |= subtle.ConstantTimeCompare(offered.digest[:], known.digest[:])
	}
	return matches == 1
}

// checkHost stops a web page that has pointed a name of its own at loopback.
func checkHost(next http.Handler, bound net.Addr) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if isLoopback(bound.String()) && !isLoopback(r.Host) {
			http.Error(w, "On loopback, the console answers only to localhost or a loopback address in the Host header.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// listenAddress returns what to listen on for address, if the console may. It asks
// no resolver, which could answer differently by the time of listening.
func listenAddress(address string, users credentials) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case err != nil:
		return "", usagef("--listen %q is not HOST:PORT, such as 127.0.0.1:8484", address)
	case !isLoopback(address) && len(users) == 0:
		return "", usagef("--listen %q: an address that is not loopback needs a credential: "+
			"give user:password in --credentials-file or $%s, or listen on 127.0.0.1", address, credentialsVariable)
	case strings.EqualFold(host, "localhost"):
		return net.JoinHostPort("127.0.0.1", port), nil
	default:
		return address, nil
	}
}

// isLoopback takes a host, with any port or none: a tunnel may change it.
func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
