package http_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/httpdedup"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

// raw sends text as it is, which http.Client would tidy up, and ends the sending
// half of the connection if asked to.
func (a *api) raw(text string, hangUp bool) reply {
	a.t.Helper()
	conn, err := net.Dial("tcp", a.Listener.Addr().String())
	require.NoError(a.t, err)
	defer conn.Close()
	require.NoError(a.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, "POST /orders HTTP/1.1\r\nHost: api\r\nUser: user-1\r\nContent-Length: 4\r\n"+text)
	require.NoError(a.t, err)
	if hangUp {
		require.NoError(a.t, conn.(*net.TCPConn).CloseWrite())
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(a.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, header: resp.Header, body: string(body), err: err}
}

func TestSpellingsOfAKey(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		api := f.serve(func(w http.ResponseWriter, r *http.Request) {
			key, _ := dedup.KeyFromContext(r.Context())
			fmt.Fprint(w, key.ID)
		})
		for want, spellings := range map[string][]string{
			"k-1": {
				`Idempotency-Key: k-1`, `Idempotency-Key: "k-1"`, `X-Idempotency-Key: k-1`, `X-Idempotency-Key: "k-1"`,
				`idempotency-key:k-1`, `IDEMPOTENCY-KEY: k-1`, `Idempotency_Key: k-1`, `IdempotencyKey: k-1`, `x_idempotency_key: k-1`,
				"Idempotency-Key: \t k-1 \t", "Idempotency-Key:\r\n k-1", `Idempotency-Key: k-1, k-1`, `Idempotency-Key: "k-1" ,k-1,`,
				"Idempotency-Key: k-1\nIdempotency-Key: k-1", "Idempotency-Key: \"k-1\"\r\nX-Idempotency-Key: k-1",
				"Idempotency-Key:\r\nX-Idempotency-Key: k-1",
			},
			"K-1":                    {`Idempotency-Key: K-1`},
			"order 7":                {`Idempotency-Key: order 7`, `Idempotency-Key: "order 7"`},
			"a,b":                    {`Idempotency-Key: "a,b"`, `Idempotency-Key: "a,b", "a,b"`},
			`a"b\c`:                  {`Idempotency-Key: "a\"b\\c"`, `Idempotency-Key: a"b\c`},
			"x'); DROP TABLE y; --":  {`Idempotency-Key: x'); DROP TABLE y; --`},
			strings.Repeat("k", 255): {"Idempotency-Key: " + strings.Repeat("k", 255), `Idempotency-Key: "` + strings.Repeat("k", 255) + `"`},
			strings.Repeat("𝄞", 255): {"Idempotency-Key: " + strings.Repeat("𝄞", 255)},
		} {
			for i, spelling := range spellings {
				got := api.raw(spelling+"\r\n\r\nbook", false)
				require.Equal(t, want, got.body, spelling)
				require.Equal(t, i > 0, got.replayed(), spelling)
			}
		}
	})
}

func TestUnusableKeys(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		f.serve(f.order).try(call{}).problem(t, http.StatusBadRequest, "key_missing")

		f.config.KeyOptional = true // a bad key is not a missing one
		api := f.serve(f.order)
		for value, cause := range map[string]string{
			"": "empty", `""`: "empty", `" "`: "empty", ",": "empty",
			"a\r\nIdempotency-Key: b": "two different keys", "a\r\nX-Idempotency-Key: A": "two different keys",
			"a, b": "two different keys", `"a","b"`: "two different keys",
			`"a`: "closing quote", `"a"b`: "closing quote", `"a";=1`: "closing quote", `"a\n"`: "escape", `"a\`: "escape",
			strings.Repeat("k", 256): "256 characters long; the limit is 255",
			"caf\xe9":                "not UTF-8",
			"\ufeffa":                "U+FEFF", "a\u00a0": "U+00A0", "a\tb": "U+0009",
		} {
			detail := api.raw("Idempotency-Key: "+value+"\r\n\r\nbook", false).problem(t, http.StatusBadRequest, "key_invalid")
			require.Contains(t, detail, cause, "%q", value)
		}
		require.Zero(t, f.runs.Load())
	})
}

func TestOptionalKey(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		f.config.KeyOptional = true
		api := f.serve(f.order)
		api.try(call{body: "keyless"}).fresh(t, http.StatusCreated)
		api.try(call{body: "keyless", header: http.Header{"User": nil}}).fresh(t, http.StatusCreated)
		require.Zero(t, f.db.Int(t, "SELECT count(*) FROM "+f.db.Table("processed_events")+" WHERE length(result) > 0"))

		first := api.try(call{key: "k"}).fresh(t, http.StatusCreated)
		api.try(call{key: "k"}).replays(t, first)
		f.wantLedger("book", "keyless", "keyless")
	})
}

func TestMethods(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		for i, test := range []struct{ configured, covered []string }{
			{nil, []string{"POST", "PATCH"}},
			{[]string{"put", " Delete"}, []string{"PUT", "DELETE"}},
		} {
			f.config.Methods = test.configured
			api := f.serve(func(http.ResponseWriter, *http.Request) {})
			var replayed, refused []string
			for _, method := range []string{"GET", "HEAD", "OPTIONS", "POST", "PATCH", "PUT", "DELETE"} {
				c := call{method: method, key: fmt.Sprint(method, i)}
				api.try(c).fresh(t, http.StatusOK)
				if api.try(c).replayed() {
					replayed = append(replayed, method)
				}
				if api.try(call{method: method}).status != http.StatusOK {
					refused = append(refused, method)
				}
			}
			require.Equal(t, test.covered, replayed)
			require.Equal(t, test.covered, refused)
		}
	})
}

func TestKeysBelongToTheirScope(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		api := f.serve(f.order)
		calls := []call{{user: "a", key: "bc"}, {user: "ab", key: "c"}, {user: "A", key: "bc"}, {user: "b", key: "bc", body: "pen"}}
		var firsts []reply
		for _, c := range calls {
			firsts = append(firsts, api.try(c).fresh(t, http.StatusCreated))
		}
		for i, c := range calls {
			api.try(c).replays(t, firsts[i])
		}

		api.try(call{key: "bc", header: http.Header{"User": nil}}).problem(t, http.StatusForbidden, "scope_missing")
		api.try(call{key: "bc", user: strings.Repeat("secret", 200)}).problem(t, http.StatusInternalServerError, "internal_error")
		require.Contains(t, f.log.String(), "the scope is 1200 bytes long")
		require.NotContains(t, f.log.String(), "secret")
		f.wantLedger("book", "book", "book", "pen")
	})
}

func TestSingleTenant(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		f.config.Scope = httpdedup.SingleTenant
		api := f.serve(f.order)
		first := api.try(call{user: "a", key: "k"}).fresh(t, http.StatusCreated)
		api.try(call{user: "b", key: "k"}).replays(t, first)
	})
}

func TestKeyReusedForAnotherRequest(t *testing.T) {
	each(t, testdb.All, func(t *testing.T, f *fixture) {
		f.outer = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			http.StripPrefix(r.URL.Path[:len("/v1")], next).ServeHTTP(w, r)
		}
		api := f.serve(f.order)
		first := api.try(call{key: "k", target: "/v1/a/b?n=1"}).fresh(t, http.StatusCreated)
		for _, other := range []call{
			{target: "/v1/a/b?n=1", method: http.MethodPatch},
			{target: "/v1/a/c?n=1"}, {target: "/v1/a%2Fb?n=1"}, {target: "/v2/a/b?n=1"},
			{target: "/v1/a/b?n=2"}, {target: "/v1/a/b"},
			{target: "/v1/a/b?n=1", body: "pen"}, {target: "/v1/a/b?n=1b", body: "ook"},
		} {
			other.key = "k"
			api.try(other).problem(t, http.StatusUnprocessableEntity, "key_reused")
		}
		api.try(call{key: "k", target: "/v1/a/b?n=1", chunked: true, header: http.Header{"Accept": {"*/*"}}}).replays(t, first)
		f.wantLedger("book")
	})
}

func TestScopeMayReadTheBody(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		f.config.Scope = func(r *http.Request) string { return r.FormValue("account") }
		api, form := f.serve(f.order), http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		api.try(call{key: "k", header: form, body: "account=7&cents=1"}).fresh(t, http.StatusCreated)
		api.try(call{key: "k", header: form, body: "account=7&cents=2"}).problem(t, http.StatusUnprocessableEntity, "key_reused")
		f.wantLedger("account=7&cents=1")
	})
}

// Without the body, a second payment under a reused key would pass for a retry.
func TestBodyConsumedFurtherOut(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		f.outer = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			assert.Equal(t, "1", r.FormValue("cents"))
			next.ServeHTTP(w, r)
		}
		api, form := f.serve(f.order), http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		for _, chunked := range []bool{false, true} {
			api.try(call{key: "k", header: form, body: "cents=1", chunked: chunked}).problem(t, http.StatusInternalServerError, "internal_error")
		}
		require.Contains(t, f.log.String(), "has consumed the request's body")
		require.Zero(t, f.runs.Load())
	})
}

func TestRequestLimit(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		f.config.MaxRequestBytes = 5
		api := f.serve(f.order)
		for _, chunked := range []bool{false, true} {
			key := strconv.FormatBool(chunked)
			detail := api.try(call{key: key, body: "123456", chunked: chunked}).problem(t, http.StatusRequestEntityTooLarge, "body_too_large")
			require.Contains(t, detail, "5 bytes")
			api.try(call{key: key, body: "12345", chunked: chunked}).fresh(t, http.StatusCreated)
		}
		f.wantLedger("12345", "12345")
	})
}

func TestIncompleteBodyClaimsNothing(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		const half = "Idempotency-Key: k\r\n\r\nbo"
		api := f.serve(f.order)
		api.raw(half, true).problem(t, http.StatusBadRequest, "body_unreadable")

		f.outer = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if assert.NoError(t, http.NewResponseController(w).SetReadDeadline(time.Now())) {
				next.ServeHTTP(w, r)
			}
		}
		f.serve(f.order).raw(half, false).problem(t, http.StatusRequestTimeout, "body_timeout")

		api.try(call{key: "k"}).fresh(t, http.StatusCreated)
		f.wantLedger("book")
	})
}
