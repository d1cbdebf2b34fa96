package httpdedup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/wait"
)

// TransportConfig configures [NewTransport]. The zero value works.
type TransportConfig struct {
	// Header is the field that carries the key. The default is Idempotency-Key.
	Header string

	// QuoteKey sends the key in double quotes, as the IETF draft has it. Stripe and
	// most other APIs take a bare key, and would count the quotes as part of it.
	QuoteKey bool

	// Methods are those that get a key and are retried; others pass through. The
	// default is POST and PATCH.
	Methods []string

	// MaxAttempts counts the first attempt too. The default is 5.
	MaxAttempts int

	// AttemptTimeout bounds each attempt; the request's context and
	// [http.Client.Timeout] bound all of them together. The default is 30 seconds.
	AttemptTimeout time.Duration

	// Backoff is the first pause, 250 milliseconds by default. It doubles up to
	// MaxBackoff, 30 seconds by default, and each pause is cut by up to half. A
	// response whose Retry-After is beyond MaxBackoff is returned to the caller.
	Backoff    time.Duration
	MaxBackoff time.Duration

	// MaxBufferBytes limits what is held in memory of a request's body that has
	// no GetBody, and of a response's. A longer request is refused. Of a longer
	// response, the caller reads the rest without retries. The default is 1 MiB.
	MaxBufferBytes int64
}

func (c TransportConfig) withDefaults() TransportConfig {
	c.Header = cmp.Or(c.Header, keyHeader)
	c.Methods = methodsOrDefault(c.Methods)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 5)
	c.AttemptTimeout = cmp.Or(c.AttemptTimeout, 30*time.Second)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, 30*time.Second)
	c.Backoff = cmp.Or(c.Backoff, 250*time.Millisecond)
	c.MaxBufferBytes = min(cmp.Or(c.MaxBufferBytes, defaultMaxBytes), math.MaxInt64-1) // one more byte is read
	return c
}

func (c TransportConfig) validate() error {
	return errors.Join(
		tokens("Header", c.Header),
		tokens("Methods", c.Methods...),
		notNegative("MaxAttempts", c.MaxAttempts),
		notNegative("AttemptTimeout", c.AttemptTimeout),
		notNegative("Backoff", c.Backoff),
		notNegative("MaxBackoff", c.MaxBackoff),
		notNegative("MaxBufferBytes", c.MaxBufferBytes),
	)
}

// NewTransport returns a transport that sends each request through base under one
// idempotency key, over all its retries and redirects. A nil base means
// [http.DefaultTransport]. Use it only for APIs that honour the key: any other
// would apply each retry.
//
// A key that the caller has set is kept. Otherwise the key is random or, inside a
// handler, that of the running [dedup.Step] or of [WithStep]; there, a request with
// neither is refused with a [dedup.Permanent] error. In a [dedup.StepOrHold], requests
// pass through.
//
// It retries after a timeout, a broken connection, 408, 409, 425, 429 and 5xx,
// unless the response is a replay; Stripe-Should-Retry overrides both. It returns
// the last response or error. It reads a response's body before returning, so it does not suit streams. It
// fails rather than let a 301 turn the request into a GET.
//
// In a message's handler it begins no retry after 2 seconds, and returns an error for the
// handler to pass on, with [dedup.RetryAfter] if the API has asked for a delay.
func NewTransport(base http.RoundTripper, config TransportConfig) (http.RoundTripper, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{base: base, config: config}, nil
}

type transport struct {
	base   http.RoundTripper
	config TransportConfig
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if call := inside.RunningStep(req.Context()); !t.covers(req) || call != nil && call.Hold {
		if t.dropsRequest(req) {
			return nil, errMoved
		}
		return t.base.RoundTrip(req)
	}
	keyed, err := t.prepare(req)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	return t.retrying(keyed)
}

var errMoved = errors.New("httpdedup: the API answered 301, so the outcome is unknown: the request may or may not have been applied, " +
	"and only the same key makes it safe to send to the new address")

// dropsRequest reports whether req is the GET that [http.Client] makes of a keyed
// request after a 301. Unlike 302 and 303, that may mean that the address was wrong,
// and the GET's 200 would then pass for a success.
func (t *transport) dropsRequest(req *http.Request) bool {
	moved := req.Response
	return moved != nil && moved.StatusCode == http.StatusMovedPermanently && moved.Request != nil && t.covers(moved.Request)
}

func (t *transport) covers(req *http.Request) bool {
	return slices.Contains(t.config.Methods, strings.ToUpper(cmp.Or(req.Method, http.MethodGet)))
}

// CloseIdleConnections serves [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// prepare returns a copy of req that has a key and can be sent again.
func (t *transport) prepare(req *http.Request) (*http.Request, error) {
	req = req.Clone(req.Context())
	if err := t.makeRewindable(req); err != nil {
		return nil, err
	}
	if keyUnder(req.Header, func(name string) bool { return strings.EqualFold(name, t.config.Header) }) == "" {
		key, err := chooseKey(req, t.config.Header)
		if err != nil {
			return nil, err
		}
		if req.Header == nil {
			req.Header = http.Header{}
		}
		req.Header.Set(t.config.Header, key)
	}
	if t.config.QuoteKey {
		if err := quoteKeys(req.Header, t.config.Header); err != nil {
			return nil, err
		}
	}
	return req, nil
}

func (t *transport) makeRewindable(req *http.Request) error {
	if req.Body == nil || req.Body == http.NoBody || req.GetBody != nil {
		return nil
	}

	body, whole, err := t.buffer(req.Body)
	if err != nil {
		return fmt.Errorf("httpdedup: reading the request's body: %w", err)
	}
	if !whole {
		return dedup.Permanent(fmt.Errorf("httpdedup: the request's body is over MaxBufferBytes, which is %d, "+
			"and cannot be sent again: set the request's GetBody", t.config.MaxBufferBytes))
	}
	req.Body.Close()
	req.Body, req.ContentLength = bodyOf(body), cmp.Or(req.ContentLength, int64(len(body)))
	req.GetBody = func() (io.ReadCloser, error) { return bodyOf(body), nil }
	return nil
}

// attempt sends req once. It reads the response here, because a caller who found
// it cut short could only try again under a new key.
func (t *transport) attempt(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	timeout := time.AfterFunc(t.config.AttemptTimeout, func() { cancel(context.DeadlineExceeded) })
	defer timeout.Stop()
	failed := func(err error) (*http.Response, error) {
		defer cancel(nil)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}

	resp, err := t.base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return failed(err)
	}
	resp.Request = req // a redirect finds the key here
	if resp.Body == nil {
		resp.Body = http.NoBody
	}

	start, whole, err := t.buffer(resp.Body)
	rest := &remainder{Reader: io.MultiReader(bytes.NewReader(start), resp.Body), body: resp.Body, cancel: cancel}
	switch {
	case err != nil:
		resp.Body.Close()
		return failed(err)
	case whole:
		rest.Close()
		resp.Body = bodyOf(start)
	default:
		resp.Body = rest
	}
	return resp, nil
}

// buffer reads body to its end, or until it is past the limit.
func (t *transport) buffer(body io.Reader) (data []byte, whole bool, err error) {
	data, err = io.ReadAll(io.LimitReader(body, t.config.MaxBufferBytes+1))
	return data, int64(len(data)) <= t.config.MaxBufferBytes, err
}

// remainder is a response's body that is still arriving.
type remainder struct {
	io.Reader
	body   io.Closer
	cancel context.CancelCauseFunc
}

func (r *remainder) Close() error {
	defer r.cancel(nil)
	return r.body.Close()
}

func (t *transport) retrying(req *http.Request) (*http.Response, error) {
	ctx, began := req.Context(), time.Now()
	parent, inHandler := lineage.FromContext(ctx)
	comesAgain := (inHandler && parent.Replayable || lineage.InBatch(ctx)) && !inside.UnderHold(ctx)
	for n := 1; ; n++ {
		resp, err := t.attempt(req)
		if n == t.config.MaxAttempts || ctx.Err() != nil || !worthRetrying(resp, err) {
			return resp, err
		}
		asked := retryAfter(resp)
		pause := max(asked, wait.Backoff(t.config.Backoff, t.config.MaxBackoff, n))
		if comesAgain && time.Since(began)+pause > handlerPatience {
			return nil, leaveToConsumer(resp, err, asked)
		}
		if deadline, ok := ctx.Deadline(); asked > t.config.MaxBackoff || ok && time.Until(deadline) <= pause {
			return resp, err
		}
		if resp != nil {
			resp.Body.Close()
		}

		if !wait.Sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
		if req, err = rewound(req); err != nil {
			return nil, err
		}
	}
}

// handlerPatience is for how long a message's handler goes on retrying. Its consumer can wait
// for longer without holding a slot or a connection.
const handlerPatience = 2 * time.Second

// leaveToConsumer gives an error for a response too, which a step would otherwise be free to record.
func leaveToConsumer(resp *http.Response, err error, asked time.Duration) error {
	if resp != nil {
		resp.Body.Close()
		err = fmt.Errorf("httpdedup: the API answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	if asked > 0 {
		return dedup.RetryAfter(err, asked)
	}
	return err
}

// rewound returns a copy, since the base transport may still be using req.
func rewound(req *http.Request) (*http.Request, error) {
	req = req.Clone(req.Context())
	if req.GetBody != nil {
		var err error
		if req.Body, err = req.GetBody(); err != nil {
			return nil, fmt.Errorf("httpdedup: getting the request's body for a retry: %w", err)
		}
	}
	return req, nil
}

// worthRetrying takes an unknown error for a broken connection: net/http does not
// export most of those, and under a key a needless retry costs only time.
func worthRetrying(resp *http.Response, err error) bool {
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return !untrusted && !dedup.IsPermanent(err)
	}
	if retry, err := strconv.ParseBool(resp.Header.Get("Stripe-Should-Retry")); err == nil && resp.StatusCode >= http.StatusBadRequest {
		return retry
	}
	return isTransient(resp.StatusCode) && !strings.EqualFold(resp.Header.Get(replayedHeader), "true")
}

// retryAfter returns the pause that resp asks for, or 0.
func retryAfter(resp *http.Response) time.Duration {
	if resp == nil {
		return 0
	}
	value := strings.Trim(resp.Header.Get("Retry-After"), blanks)
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second))
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		return at.Sub(now) // the two clocks may differ
	}
	return time.Until(at)
}
