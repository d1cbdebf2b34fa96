package http_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

func TestRetryGetsTheFirstResponse(t *testing.T) {
	each(t, testdb.AndMySQL(testdb.All), func(t *testing.T, f *fixture) {
		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Link"] = []string{"<b>", "<a>"}
			f.order(w, r)
			w.Header().Set("Too-Late", "x")
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprint(w, "\x00\xff")
		})
		first := api.try(call{key: "k"}).fresh(t, http.StatusCreated)
		require.Equal(t, "order 1\x00\xff", first.body)
		require.Equal(t, "/orders/1", first.header.Get("Location"))
		require.Equal(t, []string{"<b>", "<a>"}, first.header["Link"])
		require.NotContains(t, first.header, "Too-Late")
		api.try(call{key: "k"}).replays(t, first)

		f.store = f.db.Open(t, testdb.Options{}) // another replica
		f.serve(f.order).try(call{key: "k"}).replays(t, first)
		f.wantLedger("book")
	})
}

func TestCookiesAndHopByHopHeadersAreNotStored(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
			w.Header()["set-cookie"] = []string{"lower=secret"}
			w.Header().Set("Connection", "x-hop")
			for _, name := range []string{"X-Hop", "Keep-Alive", "Proxy-Authenticate", "Upgrade", http.TrailerPrefix + "Set-Cookie"} {
				w.Header().Set(name, "secret")
			}
			f.order(w, r)
		})
		first := api.try(call{key: "k"}).fresh(t, http.StatusCreated)
		require.ElementsMatch(t, []string{"session=secret", "lower=secret"}, first.header["Set-Cookie"])

		again := api.try(call{key: "k"})
		require.True(t, again.replayed())
		require.Equal(t, "/orders/1", again.header.Get("Location"))
		require.NotContains(t, fmt.Sprint(again), "secret")
		require.NotContains(t, string(f.record("user-1", "k").Value), "secret")
	})
}

func (f *fixture) record(scope, id string) dedup.Record {
	f.t.Helper()
	key := dedup.Key{Consumer: "orders-api", Scope: scope, ID: id}
	records, err := f.db.Open(f.t, testdb.Options{}).Lookup(f.t.Context(), key)
	require.NoError(f.t, err)
	require.Contains(f.t, records, key)
	return records[key]
}

func TestHeadersOfOuterMiddlewareAreEachRequestsOwn(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		f.outer = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			for _, name := range []string{"Request-Id", "Access-Control-Allow-Origin", "Set-Cookie", "Vary", "Cache-Control", "Server"} {
				w.Header().Set(name, r.Header.Get("Origin"))
			}
			next.ServeHTTP(w, r)
		}
		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "outer-1", w.Header().Get("Request-Id"))
			w.Header().Add("Vary", "Accept")
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Del("Server")
			w.Header()["Content-Type"] = nil
			f.order(w, r)
		})
		for _, own := range []string{"outer-1", "outer-2"} {
			got := api.try(call{key: "k", header: http.Header{"Origin": {own}}})
			got.header.Del("Idempotent-Replayed")
			require.Equal(t, http.Header{
				"Request-Id": {own}, "Access-Control-Allow-Origin": {own}, "Set-Cookie": {own}, "Vary": {own, "Accept"},
				"Cache-Control": {"no-store"}, "Location": {"/orders/1"}, "Content-Length": {"7"},
			}, got.header)
		}
		require.NotContains(t, string(f.record("user-1", "k").Value), "outer-1")
	})
}

func TestTrailers(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		for _, f.http2 = range []bool{false, true} {
			api := f.serve(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Trailer", "checksum, Unset")
				f.order(w, r)
				w.Header().Set("Checksum", "c")
				w.Header().Set(http.TrailerPrefix+"Undeclared", "u")
			})
			c := call{key: strconv.FormatBool(f.http2)}
			first := api.try(c).fresh(t, http.StatusCreated)
			require.Equal(t, http.Header{"Checksum": {"c"}, "Undeclared": {"u"}}, first.trailer)
			require.NotContains(t, first.header, "Checksum")
			api.try(c).replays(t, first)
		}
	})
}

func TestUnusualResponses(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		for key, test := range map[string]struct {
			status  int
			body    string
			respond func(http.ResponseWriter)
		}{
			"silence": {http.StatusOK, "", func(http.ResponseWriter) {}},
			"no content": {http.StatusNoContent, "", func(w http.ResponseWriter) {
				w.WriteHeader(http.StatusNoContent)
				_, err := io.WriteString(w, "x")
				assert.ErrorIs(t, err, http.ErrBodyNotAllowed)
			}},
			"wrong length": {http.StatusOK, "whole", func(w http.ResponseWriter) {
				w.Header().Set("Content-Length", "2")
				fmt.Fprint(w, "whole")
			}},
		} {
			api := f.serve(func(w http.ResponseWriter, _ *http.Request) { test.respond(w) })
			first := api.try(call{key: key}).fresh(t, test.status)
			require.Equal(t, test.body, first.body)
			api.try(call{key: key}).replays(t, first)
		}
	})
}

// watched notes whether anything was done that sends bytes to the client.
type watched struct {
	http.ResponseWriter
	sent *atomic.Bool
}

func (w watched) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w watched) WriteHeader(status int) {
	w.sent.Store(true)
	w.ResponseWriter.WriteHeader(status)
}

func (w watched) Write(p []byte) (int, error) {
	w.sent.Store(true)
	return w.ResponseWriter.Write(p)
}

func (w watched) Flush() {
	w.sent.Store(true)
	w.ResponseWriter.(http.Flusher).Flush()
}

func TestNothingIsSentBeforeTheCommit(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		var sent atomic.Bool
		store := f.store
		f.store = storeOf(func(ctx context.Context, req dedup.Request, fn storeFunc) (dedup.Record, error) {
			defer func() { assert.False(t, sent.Load()) }()
			return store.Do(ctx, req, fn)
		})
		f.outer = func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(watched{w, &sent}, r) }
		long := strings.Repeat("x", 64<<10) // more than net/http buffers
		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			controller := http.NewResponseController(w)
			assert.NoError(t, controller.SetReadDeadline(time.Now().Add(patience)))
			assert.NoError(t, controller.SetWriteDeadline(time.Now().Add(patience)))
			assert.NoError(t, controller.EnableFullDuplex())
			w.WriteHeader(http.StatusEarlyHints)
			f.order(w, r)
			w.(http.Flusher).Flush()
			fmt.Fprint(w, long)
			assert.NoError(t, controller.Flush())
		})

		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, _ textproto.MIMEHeader) error { return fmt.Errorf("got %d", status) },
		})
		first := api.try(call{ctx: ctx, key: "k"}).fresh(t, http.StatusCreated)
		require.Equal(t, "order 1"+long, first.body)
		require.True(t, sent.Load())
		f.wantLedger("book")
	})
}

func TestHijackingIsRefused(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		hijack := func(w http.ResponseWriter) {
			_, _, err := http.NewResponseController(w).Hijack()
			assert.ErrorIs(t, err, http.ErrNotSupported)
		}
		for _, respond := range []func(http.ResponseWriter){hijack, func(w http.ResponseWriter) { w.WriteHeader(http.StatusSwitchingProtocols) }} {
			f.serve(func(w http.ResponseWriter, r *http.Request) {
				f.write(r)
				respond(w)
			}).try(call{key: "k"}).problem(t, http.StatusInternalServerError, "internal_error")
		}
		require.Contains(t, f.log.String(), "serve this route outside the middleware")
		f.wantLedger()

		f.serve(func(w http.ResponseWriter, r *http.Request) {
			hijack(w)
			f.order(w, r)
		}).try(call{key: "k"}).fresh(t, http.StatusCreated)
	})
}

func TestResponseLimit(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		f.config.MaxResponseBytes = int64(len("order 1"))
		f.serve(f.order).try(call{key: "fits", body: "fits"}).fresh(t, http.StatusCreated)

		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			f.order(w, r)
			_, err := io.WriteString(w, "!")
			assert.ErrorContains(t, err, "MaxResponseBytes, which is 7")
		})
		first := api.try(call{key: "over"})
		first.problem(t, http.StatusInternalServerError, "response_not_kept")
		api.try(call{key: "over"}).replays(t, first)
		require.Contains(t, f.log.String(), "MaxResponseBytes, which is 7")

		for range 2 {
			f.serve(func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, "a long complaint", http.StatusBadGateway)
			}).try(call{key: "failed"}).fresh(t, http.StatusInternalServerError)
		}
		f.wantLedger("fits")
	})
}
