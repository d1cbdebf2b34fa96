package httpdedup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/stored"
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

// The digests below are stored, so they can never change. Package stored describes them.

// contentName marks the edit that holds a request's content among a response's.
// It removes a header that cannot exist, so a replica that knows only fingerprints
// replays that response unharmed.
const contentName = ":content"

// fingerprint tells requests apart by their bytes.
func (r request) fingerprint() []byte { return r.digest(r.body) }

// content tells requests apart by what their bodies say, since a client that
// builds a body again for a retry may encode it otherwise. It is nil for a body
// that is malformed, or of which only the bytes are known.
func (r request) content() []byte {
	const form = "application/x-www-form-urlencoded"
	mediaType, params, _ := mime.ParseMediaType(r.arrived.Header.Get("Content-Type")) // "" if there is none

	// curl labels JSON as a form, unless it is told otherwise.
	if mediaType == "application/json" || strings.HasSuffix(mediaType, "+json") || mediaType == "" || mediaType == form {
		if digest, ok := identity.CanonicalJSON(r.body); ok {
			return r.digest([]byte(identity.Join("json", string(digest))))
		}
	}
	switch {
	case mediaType == form:
		if fields, err := url.ParseQuery(string(r.body)); err == nil {
			return r.digest([]byte(identity.Join(mediaType, fields.Encode())))
		}
	case strings.HasPrefix(mediaType, "multipart/"):
		if parts, ok := digestParts(r.body, params["boundary"], mediaType == "multipart/form-data"); ok {
			return r.digest([]byte(identity.Join(mediaType, string(parts))))
		}
	}
	return nil
}

func (r request) digest(body []byte) []byte {
	// Under http.StripPrefix, /v1/orders and /v2/orders have the same URL.
	path := r.arrived.URL.EscapedPath()
	if sent, err := url.ParseRequestURI(r.arrived.RequestURI); err == nil {
		path = sent.EscapedPath()
	}
	hash := sha256.New()
	hash.Write([]byte(identity.Join(r.arrived.Method, path, r.arrived.URL.RawQuery)))
	hash.Write(body)
	return hash.Sum(nil)[:16]
}

// digestParts returns the digests of a multipart body's parts, one after another.
// In a form, only the order of parts with the same name counts.
func digestParts(body []byte, boundary string, isForm bool) (digests []byte, ok bool) {
	byName := map[string][]byte{}
	for reader := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that was cut short
			break
		}
		if err != nil {
			return nil, false
		}
		var fields []string
		for _, field := range slices.Sorted(maps.Keys(part.Header)) {
			for _, value := range part.Header[field] {
				fields = append(fields, field, value)
			}
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return nil, false
		}
		var name string
		if isForm {
			name = part.FormName()
		}
		sum := sha256.Sum256([]byte(identity.Join(append(fields, string(data))...)))
		byName[name] = append(byName[name], sum[:]...)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		digests = append(digests, byName[name]...)
	}
	return digests, len(digests) > 0
}

func contentEdit(content []byte) stored.Edit {
	return stored.Edit{Op: stored.Delete, Name: contentName, Value: string(content)}
}

// withContent returns r as the answer to any request with one of those contents.
func withContent(r stored.Response, contents ...[]byte) stored.Response {
	for _, content := range contents {
		if content != nil {
			r.Edits = append(r.Edits, contentEdit(content))
		}
	}
	return r
}

func hasContent(r stored.Response, contents ...[]byte) bool {
	return slices.ContainsFunc(contents, func(content []byte) bool {
		return content != nil && slices.Contains(r.Edits, contentEdit(content))
	})
}

// stepFingerprint has every measure by which a retry is known. A webhook has none without
// Compare: its sender's ID names the event, and a retry that was refused would never finish it.
func (x *exchange) stepFingerprint() []byte {
	if x.config.Key != nil && x.config.Compare == nil {
		return nil
	}
	return stored.EncodeResponse(withContent(stored.Response{Status: http.StatusOK}, x.claim.Fingerprint, x.content, x.named))
}

func (x *exchange) ownsSteps(fingerprint []byte) bool {
	begunBy, err := stored.DecodeResponse(fingerprint)
	return len(fingerprint) == 0 || x.claim.Steps.Fingerprint == nil || err == nil && hasContent(begunBy, x.claim.Fingerprint, x.content, x.named)
}
