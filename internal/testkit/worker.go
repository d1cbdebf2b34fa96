package testkit

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
)

// Running is a Worker that has been started.
type Running struct {
	*consumer.Worker
	Cancel context.CancelFunc

	ended chan struct{}
	err   error
}

// NewWorker returns a silent Worker, which parks if it has a store for that. A handler
// defaults to the name "billing", the topic "orders", an idle [Line] and [Apply].
func NewWorker(tb testing.TB, store dedup.Store, config consumer.Config, handlers ...consumer.Handler) *consumer.Worker {
	tb.Helper()
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if _, parks := store.(consumer.LetterStore); !parks && config.Letters == nil {
		config.NoParking = true
	}
	worker, err := consumer.New(store, config)
	require.NoError(tb, err)
	for _, h := range handlers {
		h.Name, h.Topic = cmp.Or(h.Name, "billing"), cmp.Or(h.Topic, "orders")
		if h.Subscriber == nil {
			h.Subscriber = NewLine()
		}
		if h.Handle == nil && h.HandleBatch == nil {
			h.Handle = Apply
		}
		require.NoError(tb, worker.Add(h))
	}
	return worker
}

// StartWorker runs a [NewWorker], and waits until it is ready.
func StartWorker(tb testing.TB, store dedup.Store, config consumer.Config, handlers ...consumer.Handler) *Running {
	tb.Helper()
	r := RunWorker(tb, NewWorker(tb, store, config, handlers...))
	Until(tb, "the worker is ready", func() bool {
		select {
		case <-r.ended:
			require.NoError(tb, r.err)
			return true
		default:
			return Probe(r.Readiness()) == http.StatusOK
		}
	})
	return r
}

// RunWorker runs worker until the test ends at the latest.
func RunWorker(tb testing.TB, worker *consumer.Worker) *Running {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	r := &Running{Worker: worker, Cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		r.err = worker.Run(ctx)
	}()
	tb.Cleanup(func() { Receive(tb, r.ended) })
	return r
}

// Wait returns what Run returned.
func (r *Running) Wait(tb testing.TB) error {
	tb.Helper()
	Receive(tb, r.ended)
	return r.err
}

// Stop drains the Worker, which must go well.
func (r *Running) Stop(tb testing.TB) {
	tb.Helper()
	r.Cancel()
	require.NoError(tb, r.Wait(tb))
}

// Probe returns the status that a health handler answers with.
func Probe(handler http.Handler) int {
	status, _ := ProbeBody(handler)
	return status
}

// ProbeBody is [Probe] with the body of the answer.
func ProbeBody(handler http.Handler) (status int, body string) {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
	return recorder.Code, recorder.Body.String()
}
