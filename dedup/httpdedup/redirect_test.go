package httpdedup_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/leasetest"
	"github.com/oncemill/oncemill/internal/testdb"
)

// followRedirects has a ServeMux redirect /orders to /orders/, as it does by itself.
func (f *fixture) followRedirects(order http.HandlerFunc) {
	t, mux := f.t, http.NewServeMux()
	mux.HandleFunc("POST /orders/", order)
	api := f.serve(mux.ServeHTTP)

	for key, calls := range map[string][2]call{
		"plain":  {{}, {}},
		"upload": {multipartOf("form-data", "first", firstFile), multipartOf("form-data", "second", firstFile)},
	} {
		c, retry := calls[0], calls[1]
		c.key, retry.key = key, key
		first := api.try(c).fresh(t, http.StatusCreated)
		api.try(retry).replays(t, first)
		api.try(retry.sentTo("/orders/")).replays(t, first)
		api.try(call{key: key, body: "pen"}).problem(t, http.StatusUnprocessableEntity, "key_reused")
	}
	require.EqualValues(t, 4, f.runs.Load(), "a redirect and an order for each")
}

func TestRedirectedRequestIsAppliedOnce(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		f.followRedirects(f.order)
		require.Len(t, f.db.Ledger(t), 2)
	})
}

func TestRedirectHoldsNoKey(t *testing.T) {
	leasetest.Each(t, func(t *testing.T, open leasetest.Open) {
		f := onLeases(t, open(dedup.LeaseConfig{Duration: patience, Hold: true}))
		f.followRedirects(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
	})
}

// 422 would say that the request was not applied, which it may have been.
func TestOutageIsNoProofThatThereWasNoRedirect(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		store := f.store
		f.store = storeOf(func(ctx context.Context, req dedup.Request, fn storeFunc) (dedup.Record, error) {
			if req.Key.ID != "307" {
				return dedup.Record{}, dedup.ErrUnavailable
			}
			return store.Do(ctx, req, fn)
		})
		f.serve(statusOfKey).try(call{key: "307"}).problem(t, http.StatusServiceUnavailable, "unavailable")
		api := f.serve(f.order)
		api.try(call{key: "307", target: "/new"}).fresh(t, http.StatusCreated)
		api.try(call{key: "307"}).problem(t, http.StatusServiceUnavailable, "unavailable")
	})
}
