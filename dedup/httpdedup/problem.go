package httpdedup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/stored"
)

// problem is an answer of the middleware's own, in the form of RFC 9457. It never
// holds the text of a store's error.
type problem struct {
	status int
	code   string
	detail string
}

func (p problem) Error() string { return p.detail }

var (
	errKeyMissing = problem{http.StatusBadRequest, "key_missing",
		"This request needs an Idempotency-Key header. Send a unique value, such as a UUID, and the same one with each retry."}
	errBodyUnreadable = problem{http.StatusBadRequest, "body_unreadable",
		"The request's body is cut short or malformed."}
	errNoScope = problem{http.StatusForbidden, "scope_missing",
		"An Idempotency-Key belongs to a user or account, and this request has none."}
	errBodyTimeout = problem{http.StatusRequestTimeout, "body_timeout",
		"The request's body did not arrive in time."}
	errInProgress = problem{http.StatusConflict, "in_progress",
		"Another request is in progress. Retry with the same Idempotency-Key."}
	errKeyReused = problem{http.StatusUnprocessableEntity, "key_reused",
		"This Idempotency-Key was used with another method, path, query or body. A retry must repeat them; a new request needs a new key."}
	errInternal = problem{http.StatusInternalServerError, "internal_error",
		"The request could not be completed."}
	errNotKept = problem{http.StatusInternalServerError, "response_not_kept",
		"The request ran, but its response could not be kept. It will not run again under this Idempotency-Key."}
	errResponseLost = problem{http.StatusInternalServerError, "response_lost",
		"A request with this Idempotency-Key was processed, but its response is not available."}
	errKeyHeld = problem{http.StatusInternalServerError, "key_held",
		"The request may or may not have been applied, and its Idempotency-Key is held until an operator finds out. Do not send it under a new key."}
	errUnavailable = problem{http.StatusServiceUnavailable, "unavailable",
		"The request could not be completed now. Retry with the same Idempotency-Key."}
	errOutcomeUnknown = problem{http.StatusServiceUnavailable, "outcome_unknown",
		"The request may or may not have been applied. Only a retry with the same Idempotency-Key is safe."}
)

func invalidKey(cause error) problem {
	return problem{http.StatusBadRequest, "key_invalid", fmt.Sprintf("The Idempotency-Key cannot be used: %v.", cause)}
}

func bodyTooLarge(limit int64) problem {
	return problem{http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("The request's body is over the limit of %d bytes.", limit)}
}

// problemOf says what the client is told of err.
func problemOf(err error) problem {
	switch p, ok := errors.AsType[problem](err); {
	case ok:
		return p
	case errors.Is(err, dedup.ErrHeld):
		return errKeyHeld
	case errors.Is(err, dedup.ErrOutcomeUnknown), errors.Is(err, dedup.ErrLeaseLost):
		return errOutcomeUnknown
	case dedup.IsPermanent(err):
		return errInternal
	case errors.Is(err, dedup.ErrInProgress):
		return errInProgress
	case errors.Is(err, dedup.ErrUnavailable), errors.Is(err, errInterrupted),
		errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return errUnavailable
	default:
		return errInternal
	}
}

func (p problem) response() stored.Response {
	body, _ := json.Marshal(struct { // strings and a number always marshal
		Title  string `json:"title"`
		Status int    `json:"status"`
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{http.StatusText(p.status), p.status, p.code, p.detail})

	header := http.Header{"Content-Type": {"application/problem+json"}}
	if p.status == http.StatusConflict || p.status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	return stored.Response{Status: p.status, Body: append(body, '\n'), Edits: headerEdits(nil, header)}
}
