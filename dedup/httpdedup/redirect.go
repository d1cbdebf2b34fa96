package httpdedup

import (
	"context"
	"errors"
	"net/http"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/stored"
)

// A redirected request uses its key at the new address. A client that misses the
// response starts again at the old one, where 422 would tell it that nothing was
// done. So the redirect is kept under a key of its own, to be given again.

var errNoRedirect = errors.New("httpdedup: the request has not been redirected")

func isRedirect(status int) bool {
	return status == http.StatusMovedPermanently || status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// redirectClaim's ID has a tab, which no client's key can have.
func (x *exchange) redirectClaim() dedup.Request {
	claim, request := x.claim, x.content
	if request == nil {
		request = claim.Fingerprint
	}
	claim.Key.ID = "redirect\t" + identity.Derive(claim.Key.ID, string(request))
	return claim
}

// keepRedirect keeps the handler's response, if it is a redirect.
func (x *exchange) keepRedirect(ctx context.Context) error {
	if x.keyless || !isRedirect(x.response.Status) {
		return nil
	}
	_, err := x.store.Do(ctx, x.redirectClaim(), func(context.Context) (dedup.Result, error) {
		return dedup.Result{Value: stored.EncodeResponse(storable(x.response))}, nil
	})
	return err
}

// keptRedirect returns the redirect that this request got before, or errNoRedirect.
func (x *exchange) keptRedirect(ctx context.Context) (stored.Response, error) {
	record, err := x.store.Do(ctx, x.redirectClaim(), func(context.Context) (dedup.Result, error) {
		return dedup.Result{}, dedup.NotApplied(errNoRedirect)
	})
	if err != nil {
		return stored.Response{}, err
	}
	return stored.DecodeResponse(record.Value)
}
