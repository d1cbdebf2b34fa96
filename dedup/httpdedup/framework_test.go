package httpdedup_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/dedup/httpdedup"
	"github.com/oncemill/oncemill/internal/testdb"
)

func init() { gin.SetMode(gin.ReleaseMode) }

type (
	wrapper    = func(http.Handler) http.Handler
	ginAdapter = func(wrapper) gin.HandlerFunc
)

var pgxOnly = []testdb.Kind{testdb.Pgx}

// keepingGinsWriter is the adapter that people write first.
func keepingGinsWriter(middleware wrapper) gin.HandlerFunc {
	return func(c *gin.Context) {
		middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			c.Request = r
			c.Next()
		})).ServeHTTP(c.Writer, c.Request)
		c.Abort()
	}
}

// around gives forGin the middleware with others outside and inside it.
func around(outer, inner wrapper) ginAdapter {
	return func(middleware wrapper) gin.HandlerFunc {
		return forGin(func(next http.Handler) http.Handler { return outer(middleware(inner(next))) })
	}
}

func asIs(next http.Handler) http.Handler { return next }

func hidingTheWriter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
}

func takingTheTransaction(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if testdb.Run(r.Context(), "SET LOCAL app.tenant = 'a'") == nil {
			next.ServeHTTP(w, r)
		}
	})
}

func (f *fixture) serveGin(adapt ginAdapter, handler gin.HandlerFunc) *api {
	f.t.Helper()
	once, err := httpdedup.Middleware(f.store, f.config)
	require.NoError(f.t, err)
	engine := gin.New()
	engine.POST("/orders", adapt(once), func(*gin.Context) { f.runs.Add(1) }, handler)
	server := httptest.NewServer(engine)
	f.t.Cleanup(server.Close)
	server.Client().Transport.(*http.Transport).DisableKeepAlives = true
	return &api{f.t, server}
}

func TestGinsChainIsNotTakenForRunAgain(t *testing.T) {
	// The first run of each fails in its own way.
	conflicts := map[string]gin.HandlerFunc{
		"deadlock": func(c *gin.Context) { c.String(http.StatusInternalServerError, "%v", deadlock(c.Request.Context())) },
		"at the commit": func(c *gin.Context) {
			pgxstore.Queue(c.Request.Context(), "DO $$ BEGIN RAISE serialization_failure; END $$")
			c.Status(http.StatusCreated)
		},
	}
	each(t, pgxOnly, func(t *testing.T, f *fixture) {
		for name, adapt := range map[string]ginAdapter{
			"whole adapter":          forGin,
			"unknown framework":      around(hidingTheWriter, asIs),
			"adapter that takes it":  around(asIs, takingTheTransaction),
			"adapter without writer": keepingGinsWriter,
		} {
			for when, conflict := range conflicts {
				key := name + " " + when
				f.runs.Store(0)
				api := f.serveGin(adapt, func(c *gin.Context) {
					f.write(c.Request)
					if f.runs.Load() == 1 {
						conflict(c)
					} else {
						c.Status(http.StatusCreated)
					}
				})
				c := call{key: key, body: key}
				if first := api.try(c); key == "adapter without writer deadlock" {
					first.fresh(t, http.StatusInternalServerError) // it has been written already
				} else {
					first.problem(t, http.StatusServiceUnavailable, "unavailable")
				}
				second := api.try(c).fresh(t, http.StatusCreated)
				api.try(c).replays(t, second)
				require.Equal(t, 1, f.db.Int(t, "SELECT count(*) FROM ledger WHERE event = $1", key), key)
			}
		}
		require.Contains(t, f.log.String(), "a chain that runs only once")
	})
}

func TestSecondRunOfAPlainHandlerMayBeSilent(t *testing.T) {
	each(t, pgxOnly, func(t *testing.T, f *fixture) {
		f.serve(func(w http.ResponseWriter, r *http.Request) {
			if f.write(r); f.runs.Load() == 1 {
				http.Error(w, deadlock(r.Context()).Error(), http.StatusInternalServerError)
			}
		}).try(call{key: "k"}).fresh(t, http.StatusOK)
		f.wantLedger("book")
	})
}

func TestGinUnderGroupCommitRunsEachRequestOnce(t *testing.T) {
	each(t, pgxOnly, func(t *testing.T, f *fixture) {
		const requests = 20
		f.store = f.db.Open(t, testdb.Options{Connections: 2, MaxGroup: 64})
		f.config.Wait = patience
		waiting, held := f.claims(3+requests), newGate()
		defer held.open()
		var holding atomic.Bool
		api := f.serveGin(forGin, func(c *gin.Context) {
			n, _ := strconv.Atoi(c.GetHeader("Idempotency-Key"))
			if holding.Load() {
				held.pass()
			}
			if testdb.Write(c.Request.Context(), strconv.Itoa(n)) != nil || n%4 == 0 {
				c.String(http.StatusBadGateway, "a neighbour's failure")
			} else {
				c.String(http.StatusCreated, "order %d", n)
			}
		})
		for _, key := range []string{"101", "102", "103"} { // a quick handler gets large groups
			api.try(call{key: key}).fresh(t, http.StatusCreated)
		}

		holding.Store(true)
		var replies []<-chan reply
		for n := range requests {
			replies = append(replies, api.start(call{key: strconv.Itoa(n)}))
		}
		await(t, waiting)
		held.open()
		for n, done := range replies {
			if got := await(t, done); n%4 == 0 {
				got.fresh(t, http.StatusBadGateway)
			} else {
				require.Equal(t, fmt.Sprint("order ", n), got.fresh(t, http.StatusCreated).body)
			}
		}
		require.Len(t, f.db.Ledger(t), 3+requests*3/4)
	})
}

func TestAnswerToGinsOwnWriterIsJudgedByItsStatus(t *testing.T) {
	each(t, pgxOnly, func(t *testing.T, f *fixture) {
		api := f.serveGin(keepingGinsWriter, func(c *gin.Context) {
			f.write(c.Request)
			switch f.runs.Load() {
			case 1:
				c.String(http.StatusBadGateway, "half done")
			case 2:
				pgxstore.Queue(c.Request.Context(), "INSERT INTO ledger (event) VALUES (NULL)")
				c.String(http.StatusCreated, "never committed")
			default:
				c.String(http.StatusCreated, "order")
			}
		})
		api.try(call{key: "k"}).fresh(t, http.StatusBadGateway)
		require.Error(t, api.try(call{key: "k"}).err)
		f.wantLedger()

		require.Equal(t, "order", api.try(call{key: "k"}).fresh(t, http.StatusCreated).body)
		again := api.try(call{key: "k"})
		require.True(t, again.replayed())
		require.Equal(t, http.StatusCreated, again.status)
		f.wantLedger("book")
		require.Contains(t, f.log.String(), "wrote to its framework's writer")
	})
}

// echoWriter has the methods by which Echo's writer is known.
type echoWriter struct{ http.ResponseWriter }

func (echoWriter) Before(func()) {}
func (echoWriter) After(func())  {}

func TestErrorLeftToTheFrameworkIsNoSuccess(t *testing.T) {
	each(t, sqliteOnly, func(t *testing.T, f *fixture) {
		for _, adapt := range []ginAdapter{forGin, keepingGinsWriter} {
			f.serveGin(adapt, func(c *gin.Context) {
				f.write(c.Request)
				assert.Error(t, c.Error(errors.New("for middleware further out to report")))
			}).try(call{key: "k"}).problem(t, http.StatusInternalServerError, "internal_error")
		}
		f.outer = func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(echoWriter{w}, r) }
		f.serve(func(_ http.ResponseWriter, r *http.Request) { f.write(r) }).
			try(call{key: "k"}).problem(t, http.StatusInternalServerError, "internal_error")
		require.Contains(t, f.log.String(), "wrote no response")

		f.serve(f.order).try(call{key: "k"}).fresh(t, http.StatusCreated)
		f.wantLedger("book")
	})
}
