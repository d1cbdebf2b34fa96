package httpdedup

import (
	"net/http"
	"slices"
	"strings"

	"github.com/oncemill/oncemill/internal/stored"
)

// Action says what becomes of a handler's writes and of its key. Under each, the
// client gets the handler's response.
type Action int

const (
	// Commit keeps the writes, and replays the response to retries.
	Commit Action = iota + 1

	// Remember rolls the writes back, and replays the response to retries.
	Remember

	// Release rolls the writes back and frees the key, so that a retry runs the
	// handler again.
	Release
)

// DefaultPolicy releases the key after a status that asks for the same request
// again: elsewhere (305, 307, 308, 421, 426), with other headers (401, 403, 407,
// 411, 412, 415, 417, 428, 431) or later (408, 409, 423, 425, 429, and 500 or
// above). Otherwise it commits below 400, and remembers a 4xx.
//
// The middleware also releases the key after any of those other 4xx whose response
// has a Retry-After header, and after a 301, 404 or 405 from a run that had a
// transaction and did not use it, such as a router's.
func DefaultPolicy(status int) Action {
	switch {
	case isTransient(status) || slices.Contains(sendAgain, status):
		return Release
	case status < http.StatusBadRequest:
		return Commit
	default:
		return Remember
	}
}

// sendAgain are about the address, the headers or the moment, and not about what
// the request asks for. 301, 302 and 303 are not among them: handlers answer with
// those once they have done the work, and clients follow them with a GET.
var sendAgain = []int{
	http.StatusUseProxy, http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
	http.StatusMisdirectedRequest, http.StatusUpgradeRequired,

	http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusLengthRequired,
	http.StatusPreconditionFailed, http.StatusUnsupportedMediaType, http.StatusExpectationFailed,
	http.StatusPreconditionRequired, http.StatusRequestHeaderFieldsTooLarge,

	http.StatusLocked,
}

// wrongAddress come from routers, before any work, and also from handlers, after it.
var wrongAddress = []int{http.StatusMovedPermanently, http.StatusNotFound, http.StatusMethodNotAllowed}

// actionFor applies the policy. A refusal that invites a retry frees the key, and so
// does a router's answer, unless the policy has singled their status out.
func (c Config) actionFor(response stored.Response, didNothing func() bool) Action {
	invitesRetry := slices.ContainsFunc(response.Edits, func(edit stored.Edit) bool {
		return edit.Op == stored.Add && strings.EqualFold(edit.Name, "Retry-After")
	})
	action := c.Policy(response.Status)
	if action != DefaultPolicy(response.Status) {
		return action
	}
	if invitesRetry && action == Remember || slices.Contains(wrongAddress, response.Status) && didNothing() {
		return Release
	}
	return action
}

// isTransient reports a status that the very same request may not get later.
func isTransient(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	default:
		return status >= http.StatusInternalServerError
	}
}
