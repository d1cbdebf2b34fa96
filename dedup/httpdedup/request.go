package httpdedup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/go-chi/chi/v5"
)

var errBodyConsumed = errors.New("httpdedup: middleware further out has consumed the request's body, " +
	"so requests cannot be told apart: move it inside, or have it put the body back")

// request is a request with its body in memory, so that it can be served again.
type request struct {
	arrived *http.Request
	body    []byte
	route   *chi.Context // where a chi router further out had got to, if there is one
}

// readRequest reads the whole body, before a slow client could hold a key or a
// connection with it.
func readRequest(w http.ResponseWriter, r *http.Request, limit int64) (request, error) {
	if r.ContentLength > limit {
		return request{}, bodyTooLarge(limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, cmp.Or[io.ReadCloser](r.Body, http.NoBody), limit))
	parsed := len(r.PostForm) > 0 || r.MultipartForm != nil

	switch tooLarge, ok := errors.AsType[*http.MaxBytesError](err); {
	case ok:
		return request{}, bodyTooLarge(tooLarge.Limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return request{}, errBodyTimeout
	case errors.Is(err, http.ErrBodyReadAfterClose), err == nil && len(body) == 0 && (r.ContentLength > 0 || parsed):
		return request{}, errBodyConsumed
	case err != nil:
		return request{}, errBodyUnreadable
	}
	read := request{arrived: r, body: body}
	if route := chi.RouteContext(r.Context()); route != nil {
		read.route = route.Clone()
	}
	return read, nil
}

// lend calls use with a copy of the request as it arrived, which is use's to
// read and to change.
func (r request) lend(ctx context.Context, use func(*http.Request)) {
	fresh := r.arrived.Clone(ctx)
	fresh.Body = bodyOf(r.body)
	defer func() {
		// net/http removes the temporary files of the original request only.
		if fresh.MultipartForm != nil && r.arrived.MultipartForm == nil {
			_ = fresh.MultipartForm.RemoveAll()
		}
	}()
	use(fresh)
}

// rewind prepares the context of a second run. chi's routers consume the path in
// a value that all runs share, so that run would reach another handler.
func (r request) rewind(ctx context.Context) context.Context {
	if r.route == nil {
		return ctx
	}
	return context.WithValue(ctx, chi.RouteCtxKey, r.route.Clone())
}

func bodyOf(data []byte) io.ReadCloser {
	if len(data) == 0 {
		return http.NoBody
	}
	return io.NopCloser(bytes.NewReader(data))
}
