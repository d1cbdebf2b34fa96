package httpdedup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/oncemill/oncemill/internal/stored"
)

// Under a framework, three things look like a handler's implicit 200 and are not:
// a second call that does nothing, since the chain of handlers is at its end; an
// answer written to the framework's writer and not to the recorder; and an error
// that the framework will turn into a response only after the middleware.

var (
	errNotRunAgain = fmt.Errorf("%w: its transaction was rolled back after a conflict, and a second run did not reach it, "+
		"as in a chain that runs only once; the client's retry will", errInterrupted)

	errNoAnswer = errors.New("httpdedup: the handler wrote no response, which under a framework may mean that it failed: " +
		"write every response, errors too, inside the middleware")
)

// watchedContext notes whether a run took anything that the store has put in its
// context, such as the transaction.
type watchedContext struct {
	context.Context
	outside   context.Context // the store's parent
	usedStore atomic.Bool
}

func (c *watchedContext) Value(key any) any {
	value := c.Context.Value(key)
	if value != nil && !c.usedStore.Load() && c.outside.Value(key) == nil {
		c.usedStore.Store(true)
	}
	return value
}

// reachedHandler asks a second run for proof that it did the work again. A wrong
// no costs the client a retry, and a wrong yes loses its request. A framework's
// adapter may itself take the transaction and write 200, so there it asks for more.
func (x *exchange) reachedHandler(run *watchedContext, recorder *recorder) bool {
	return run.usedStore.Load() && (!x.framework.known || !recorder.blank())
}

// adoptStatus lets the policy judge an answer that went around the recorder.
func (x *exchange) adoptStatus(ctx context.Context, recorder *recorder) {
	f := x.framework
	if f.hasWritten() {
		x.config.Logger.ErrorContext(ctx, "oncemill: an HTTP handler wrote to its framework's writer, so retries will not get the response's "+
			"headers or body: have the adapter pass on the middleware's http.ResponseWriter", "key", x.claim.Key)
	}
	if f.hasWritten() || f.writer != nil && f.writer.Status() != f.status {
		recorder.WriteHeader(f.writer.Status())
	}
}

// These are the response writers of Gin and of Echo, and of frameworks like them.
type (
	trackingWriter interface {
		Status() int
		Written() bool
	}
	hookedWriter interface {
		Before(hook func())
		After(hook func())
	}
)

// framework is what the client's writer tells of the framework further out.
type framework struct {
	known bool

	// writer may be nil. The rest is its state when it reached the middleware.
	writer  trackingWriter
	status  int
	written bool
}

func frameworkOf(w http.ResponseWriter) framework {
	if writer, ok := w.(trackingWriter); ok {
		return framework{known: true, writer: writer, status: writer.Status(), written: writer.Written()}
	}
	_, hooked := w.(hookedWriter)
	return framework{known: hooked}
}

// hasWritten reports whether the handler has answered the client itself.
func (f framework) hasWritten() bool { return f.writer != nil && !f.written && f.writer.Written() }

// contradicts reports whether that answer would mislead the client, as a success
// does whose commit has failed. A 5xx promises nothing.
func (f framework) contradicts(outcome stored.Response) bool {
	return f.writer.Status() != outcome.Status && f.writer.Status() < http.StatusInternalServerError
}

// cutOff keeps what net/http still buffers from reaching the client, who must then
// retry. A panic is the last resort, since frameworks recover it and send the rest.
func cutOff(w http.ResponseWriter) {
	if http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) != nil {
		panic(http.ErrAbortHandler)
	}
}
