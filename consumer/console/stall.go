package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/wait"
)

const defaultStoreTimeout = 5 * time.Second

// watched runs handle, and fails as soon as one of its calls to the store has stalled. It does
// not wait for handle then, since a driver may take much longer to give a connection up.
func (c *Handler) watched(v *visit, handle func(*visit) error) error {
	ctx, cancel := context.WithCancelCause(v.Context())
	defer cancel(nil)
	stalled := func() {
		cancel(fmt.Errorf("%w: it did not answer within %v", dedup.ErrUnavailable, c.config.StoreTimeout))
	}

	response, apart := &draft{header: v.w.Header().Clone()}, *v
	apart.Request, apart.w = v.WithContext(wait.WithWatch(ctx, c.config.StoreTimeout, stalled)), response
	ended := make(chan error, 1)
	go func() {
		defer func() { // the server recovers only in its own goroutine
			if p := recover(); p != nil {
				c.config.Logger.ErrorContext(ctx, "a page of the console panicked", "panic", p, "stack", string(debug.Stack()))
				ended <- errors.New("the page failed, and the console's log says why")
			}
		}()
		ended <- handle(&apart)
	}()

	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-ended:
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	maps.Copy(v.w.Header(), response.header)
	v.w.WriteHeader(cmp.Or(response.status, http.StatusOK))
	_, _ = response.WriteTo(v.w) // it fails only if nobody is left to tell
	return nil
}

// draft is a response that can still be dropped.
type draft struct {
	bytes.Buffer
	header http.Header
	status int
}

func (d *draft) Header() http.Header    { return d.header }
func (d *draft) WriteHeader(status int) { d.status = status }
