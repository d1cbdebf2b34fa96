package http_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/httpdedup"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

func clientOn(t *testing.T, base http.RoundTripper, config httpdedup.TransportConfig) *http.Client {
	t.Helper()
	transport, err := httpdedup.NewTransport(base, config)
	require.NoError(t, err)
	return &http.Client{Transport: transport}
}

func (a *api) retryingClient() *http.Client {
	return clientOn(a.t, a.Client().Transport, httpdedup.TransportConfig{Backoff: time.Millisecond, MaxAttempts: 10})
}

func newPost(ctx context.Context, t *testing.T, url string, body io.Reader) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	require.NoError(t, err)
	req.Header.Set("User", "user-1")
	return req
}

func (a *api) post(ctx context.Context, target string) reply {
	return roundTrip(a.retryingClient(), newPost(ctx, a.t, a.URL+target, strings.NewReader("book")))
}

func TestClientMakesOneOrderWhateverIsLost(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		var attempts atomic.Int64
		f.outer = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			n := attempts.Add(1)
			if n > 4 {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			switch n {
			case 1:
				panic(http.ErrAbortHandler)
			case 2:
				w.WriteHeader(http.StatusBadGateway)
			case 3:
				w.WriteHeader(http.StatusCreated)
				fmt.Fprint(w, "ord")
				w.(http.Flusher).Flush()
				panic(http.ErrAbortHandler)
			case 4:
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}
		api := f.serve(f.order)
		req := newPost(t.Context(), t, api.URL, io.MultiReader(strings.NewReader("book"))) // it has no GetBody
		got := roundTrip(api.retryingClient(), req)
		require.NoError(t, got.err)
		require.Equal(t, "order 1", got.body)
		require.EqualValues(t, 5, attempts.Load())
		require.Equal(t, http.Header{"User": {"user-1"}}, req.Header, "the caller's request must stay as it was")
		f.wantLedger("book")

		api.post(t.Context(), "/").fresh(t, http.StatusCreated)
		f.wantLedger("book", "book")
	})
}

func TestClientOutwaitsASlowHandler(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		f.config.Grace, f.config.Wait = patience, patience
		retried := f.claims(2)
		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-retried:
			case <-t.Context().Done():
			}
			f.order(w, r)
		})
		client := clientOn(t, api.Client().Transport, httpdedup.TransportConfig{
			AttemptTimeout: 200 * time.Millisecond, MaxBackoff: time.Millisecond, MaxAttempts: 300,
		})
		got := roundTrip(client, newPost(t.Context(), t, api.URL, strings.NewReader("book")))
		require.NoError(t, got.err)
		require.Equal(t, "order 1", got.body)
		f.wantLedger("book")
	})
}

func TestClientKeepsOneKeyOverRedirects(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		keys := make(chan string, 10)
		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			keys <- r.Header.Get("Idempotency-Key")
			switch f.runs.Load() {
			case 1:
				http.Redirect(w, r, "/b", http.StatusTemporaryRedirect)
			case 2:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 3:
				http.Redirect(w, r, "/c", http.StatusPermanentRedirect)
			case 4:
				f.write(r)
				http.Redirect(w, r, "/receipt", http.StatusSeeOther)
			}
		})
		api.post(t.Context(), "/a").fresh(t, http.StatusOK)
		key := <-keys
		require.Len(t, key, 36)
		require.Equal(t, []string{key, key, key, ""}, []string{<-keys, <-keys, <-keys, <-keys})
		f.wantLedger("book")
	})
}

// net/http would follow it with a GET, and return that request's 200.
func TestClientTakesNo301ForASuccess(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/old", http.RedirectHandler("/new", http.StatusMovedPermanently))
	mux.Handle("/done", http.RedirectHandler("/old", http.StatusFound))
	mux.HandleFunc("GET /new", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "all orders") })
	server := httptest.NewServer(mux)
	defer server.Close()

	api := &api{t, server}
	require.ErrorContains(t, api.post(t.Context(), "/old").err, "may or may not have been applied")
	require.Equal(t, "all orders", api.post(t.Context(), "/done").fresh(t, http.StatusOK).body)
}

func TestRedeliveryReachesTheAPIWithTheSameKey(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		payments := f.serve(f.order)
		once, err := dedup.Middleware(testdb.New(t, testdb.SQLite).Open(t, testdb.Options{}), dedup.Config{Consumer: "billing"})
		require.NoError(t, err)
		crash := errors.New("crashed after the calls")
		handle := once(func(msg *message.Message) ([]*message.Message, error) {
			for _, step := range []string{"charge", "fee"} {
				require.Equal(t, http.StatusCreated, payments.post(httpdedup.WithStep(msg.Context(), step), "/").status)
			}
			return nil, crash
		})
		for _, id := range []string{"event-1", "event-1", "event-2", "event-1"} {
			_, err := handle(message.NewMessage(id, nil))
			require.ErrorIs(t, err, crash)
		}
		require.Len(t, f.db.Ledger(t), 4)

		// Other APIs hold this key. It can never change.
		require.Contains(t, string(f.record("user-1", "a83b3014-4225-8329-bd43-1eb49522942e").Value), "order 1")
	})
}

func TestStepsInsideAnHTTPHandler(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		keys := make(chan string, 10)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { keys <- r.Header.Get("Idempotency-Key") }))
		defer server.Close()
		payments := &api{t, server}

		f.serve(func(_ http.ResponseWriter, r *http.Request) {
			for _, ctx := range []context.Context{r.Context(), httpdedup.WithStep(r.Context(), "")} {
				err := payments.post(ctx, "/").err
				assert.ErrorContains(t, err, "httpdedup.WithStep")
				assert.True(t, dedup.IsPermanent(err))
			}
			assert.ErrorContains(t, payments.post(httpdedup.WithStep(t.Context(), "charge"), "/").err, "pass the handler's context")

			assert.NoError(t, payments.post(httpdedup.WithStep(r.Context(), "charge"), "/").err)
			own := newPost(r.Context(), t, payments.URL, nil)
			own.Header.Set("Idempotency-Key", "own")
			assert.NoError(t, roundTrip(payments.retryingClient(), own).err)
		}).try(call{key: "k"}).fresh(t, http.StatusOK)

		require.Len(t, keys, 2)
		require.Equal(t, dedup.Key{Consumer: "orders-api", Scope: "user-1", ID: "k"}.Derive("charge"), <-keys)
		require.Equal(t, "own", <-keys)
	})
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		f.http2 = true
		api, attempts, untrusting := f.serve(f.order), 0, &http.Transport{}
		client := clientOn(t, transportOf(func(req *http.Request) (*http.Response, error) {
			attempts++
			return untrusting.RoundTrip(req)
		}), httpdedup.TransportConfig{})
		require.ErrorContains(t, roundTrip(client, newPost(t.Context(), t, api.URL, nil)).err, "certificate")
		require.Equal(t, 1, attempts)
	})
}

func TestClientReadsALongResponsePastItsBuffer(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		long := strings.Repeat("0123456789", 50_000)
		api := f.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, long) })
		client := clientOn(t, api.Client().Transport, httpdedup.TransportConfig{MaxBufferBytes: 10})
		require.Equal(t, long, roundTrip(client, newPost(t.Context(), t, api.URL, nil)).fresh(t, http.StatusOK).body)
	})
}
