package httpdedup

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/oncemill/oncemill/dedup"
)

var (
	errNoStep = dedup.Permanent(errors.New("httpdedup: a request made inside a handler needs a step, " +
		`or each redelivery would send it under a new key: use httpdedup.WithStep(ctx, "charge"), or set the key yourself`))
	errNoHandler = dedup.Permanent(errors.New("httpdedup: the request has a step, but no key to derive its own from: " +
		"pass the handler's context to WithStep, or set the key yourself"))
)

type stepKey struct{}

// WithStep names the request that a handler is about to make with the returned
// context, which must descend from the handler's. [NewTransport] sends it under
// [dedup.Key.Derive] of step.
//
// Each request of one handler needs a name of its own, such as "charge" or
// "refund/"+itemID. Renaming a step changes its keys.
//
// In an HTTP handler, a client that uses its key again after it has expired gets
// the same derived key. Keep [Config.Retention] above the time for which the
// other API keeps keys.
func WithStep(ctx context.Context, step string) context.Context {
	return context.WithValue(ctx, stepKey{}, step)
}

// keyUnder returns the first value in header whose name matches and that is not blank.
func keyUnder(header http.Header, matches func(name string) bool) string {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			if matches(name) && strings.Trim(value, blanks) != "" {
				return value
			}
		}
	}
	return ""
}

// chooseKey returns the key for a request that has none in field.
func chooseKey(req *http.Request, field string) (string, error) {
	// The API may read only field, and oncemill's server refuses two different keys.
	if key := keyUnder(req.Header, isKeyHeader); key != "" && isKeyHeader(field) {
		return key, nil
	}

	// http.Client builds a redirected request from the caller's, not from ours.
	if req.Response != nil && req.Response.Request != nil {
		if key := req.Response.Request.Header.Get(field); key != "" {
			return key, nil
		}
	}

	step, _ := req.Context().Value(stepKey{}).(string)
	switch key, inHandler := dedup.KeyFromContext(req.Context()); {
	case inHandler && step != "":
		return key.Derive(step), nil
	case inHandler:
		return "", errNoStep
	case step != "":
		return "", errNoHandler
	default:
		return uuid.NewString(), nil
	}
}
