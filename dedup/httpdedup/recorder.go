package httpdedup

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncemill/oncemill/internal/stored"
)

var errHijack = fmt.Errorf("httpdedup: a handler cannot take over the connection or switch protocols, "+
	"since nothing may be sent before the commit: serve this route outside the middleware: %w", http.ErrNotSupported)

// recorder is the [http.ResponseWriter] of one run of a handler. It has no Unwrap,
// through which bytes could reach the client before the commit.
type recorder struct {
	client *http.ResponseController
	limit  int64

	outer  http.Header // what middleware further out has set
	header http.Header // the handler's, which starts as a copy of outer
	final  http.Header // header as it was when the status was written

	status   int // 0 until the handler answers
	body     []byte
	overflow error
	hijacked bool
}

func newRecorder(w http.ResponseWriter, limit int64) *recorder {
	return &recorder{client: http.NewResponseController(w), limit: limit, outer: w.Header(), header: w.Header().Clone()}
}

func (r *recorder) Header() http.Header { return r.header }

// WriteHeader drops informational responses, which could only be sent too early.
func (r *recorder) WriteHeader(status int) {
	switch {
	case r.status != 0:
	case status < 100 || status > 999:
		panic(fmt.Sprintf("httpdedup: invalid WriteHeader code %d", status)) // as net/http would, but before the commit
	case status >= http.StatusOK || status == http.StatusSwitchingProtocols:
		r.status, r.final = status, r.header.Clone()
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	switch {
	case len(p) > 0 && (r.status == http.StatusNoContent || r.status == http.StatusNotModified):
		return 0, http.ErrBodyNotAllowed
	case r.overflow == nil && int64(len(r.body)+len(p)) <= r.limit:
		r.body = append(r.body, p...)
		return len(p), nil
	default:
		r.body, r.overflow = nil, fmt.Errorf("httpdedup: the response's body is over MaxResponseBytes, which is %d", r.limit)
		return 0, r.overflow
	}
}

// Flush sends nothing. It does not fail either: a handler that stopped at the
// error would commit half a response.
func (r *recorder) Flush() { r.WriteHeader(http.StatusOK) }

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.hijacked = true
	return nil, nil, errHijack
}

func (r *recorder) SetReadDeadline(t time.Time) error  { return r.client.SetReadDeadline(t) }
func (r *recorder) SetWriteDeadline(t time.Time) error { return r.client.SetWriteDeadline(t) }

// EnableFullDuplex has nothing to do, since the request's body is in memory.
func (*recorder) EnableFullDuplex() error { return nil }

// answered reports whether the handler wrote anything, as opposed to leaving
// net/http to assume 200.
func (r *recorder) answered() bool { return r.status != 0 }

// blank reports a 200 without a body, written or assumed.
func (r *recorder) blank() bool {
	return (r.status == 0 || r.status == http.StatusOK) && len(r.body) == 0 && r.overflow == nil
}

// response is called once, after the handler has returned.
func (r *recorder) response() (stored.Response, error) {
	if r.status == http.StatusSwitchingProtocols || r.hijacked && !r.answered() {
		return stored.Response{}, errHijack
	}
	r.WriteHeader(http.StatusOK)

	// A wrong length would break the response, and every replay of it.
	if r.final.Get("Content-Length") != strconv.Itoa(len(r.body)) {
		r.final.Del("Content-Length")
	}
	trailers := r.takeTrailers()
	return stored.Response{Status: r.status, Body: r.body, Edits: append(headerEdits(r.outer, r.final), trailers...)}, nil
}

// takeTrailers returns the handler's trailers, set in either of net/http's two
// ways, and removes what announces them from the header.
func (r *recorder) takeTrailers() []stored.Edit {
	declared, outers := fieldNames(r.final["Trailer"]...), fieldNames(r.outer["Trailer"]...)
	delete(r.final, "Trailer")
	if values, ok := r.outer["Trailer"]; ok {
		r.final["Trailer"] = values
	}
	maps.DeleteFunc(r.final, func(field string, _ []string) bool { return strings.HasPrefix(field, http.TrailerPrefix) })

	var edits []stored.Edit
	for _, field := range slices.Sorted(maps.Keys(r.header)) {
		name, prefixed := strings.CutPrefix(field, http.TrailerPrefix)
		if prefixed || slices.Contains(declared, name) && !slices.Contains(outers, name) {
			for _, value := range r.header[field] {
				edits = append(edits, stored.Edit{Op: stored.AddTrailer, Name: name, Value: value})
			}
		}
	}
	return edits
}
