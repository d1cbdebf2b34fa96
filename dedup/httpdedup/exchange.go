package httpdedup

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/telemetry"
)

// keylessRetention is for a random key, which nobody can send again.
const keylessRetention = time.Minute

// These make the store roll back and free the key.
var (
	errReleased    = errors.New("httpdedup: the handler's status frees the key")
	errInterrupted = errors.New("httpdedup: the handler was interrupted")

	// With DeadlineExceeded in it, the store does not take a connection that was
	// closed to interrupt a statement for an outage.
	errTimedOut = fmt.Errorf("it ran past Config.Timeout: %w", context.DeadlineExceeded)
)

// exchange is one request on its way through the middleware.
type exchange struct {
	*middleware
	client    http.ResponseWriter
	framework framework
	telemetry *telemetry.Delivery
	outcome   telemetry.Outcome

	request request
	content []byte // see [request.content]
	named   []byte // see [request.compared]
	claim   dedup.Request
	outside context.Context // what the store was called with
	keyless bool
	hasRun  bool

	// These describe the latest run of the handler.
	response stored.Response
	keep     bool  // the store was asked to keep the response
	notKept  error // why the response is errNotKept's and not the handler's
}

// read reads the request, and returns its key or "". It reads no body for a bad Idempotency-Key.
func (x *exchange) read(ctx context.Context, r *http.Request) (id string, err error) {
	if x.config.Key == nil {
		if id, err = readKey(r.Header); err != nil {
			return "", invalidKey(err)
		}
		if id == "" && !x.config.KeyOptional {
			return "", errKeyMissing
		}
	}
	if x.request, err = readRequest(x.client, r, x.config.MaxRequestBytes); err != nil || x.config.Key == nil {
		return id, err
	}
	return x.eventID(ctx)
}

// admit reads the request and works out what to claim.
func (x *exchange) admit(ctx context.Context, r *http.Request) error {
	id, err := x.read(ctx, r)
	if err != nil {
		return err
	}
	x.keyless = id == ""

	x.claim = dedup.Request{
		Key:         dedup.Key{Consumer: x.config.Consumer, ID: id},
		Fingerprint: x.request.fingerprint(),
		Retention:   x.config.Retention,
		Wait:        x.config.Wait,
	}
	if x.keyless {
		// No client's key can be in the empty scope.
		x.claim.Key.ID, x.claim.Retention = rand.Text(), keylessRetention
		return nil
	}
	var scope string
	x.request.lend(ctx, func(r *http.Request) { scope = x.config.Scope(r) })
	if scope == "" {
		return errNoScope
	}
	key := x.claim.Key
	key.Scope = scope
	if err := key.Validate(); err != nil {
		return err // without the scope in the log: one this long may be a token
	}
	x.claim.Key, x.content, x.named = key, x.request.content(), x.request.compared(ctx, x.config.Compare)
	return nil
}

func (x *exchange) process(ctx context.Context) stored.Response {
	x.outside = ctx
	if x.config.Steps {
		x.claim.Steps = &dedup.StepConfig{KeyRetention: x.config.StepKeyRetention, Fingerprint: x.stepFingerprint()}
	}
	record, err := x.store.Do(ctx, x.claim, x.run)
	if x.keep && dedup.IsPermanent(err) && !errors.Is(err, dedup.ErrHeld) {
		record, err = x.store.Do(context.WithoutCancel(ctx), x.claim, x.refusedBy(err))
	}
	if x.notKept != nil {
		x.config.Logger.ErrorContext(ctx, "oncemill: could not keep an HTTP response", "key", x.claim.Key, "error", x.notKept)
	}

	switch {
	case errors.Is(err, errReleased) && problemOf(err) == errInternal:
		// The store has nothing to add, such as an outage or a held key.
		if err := x.keepRedirect(ctx); err != nil {
			return x.fail(ctx, err)
		}
	case err != nil:
		return x.fail(ctx, err)
	case record.Duplicate:
		return x.replay(ctx, record)
	case x.notKept == nil:
		x.outcome = telemetry.Processed
	}
	return x.response
}

// run calls the handler. The store may call it more than once.
func (x *exchange) run(ctx context.Context) (dedup.Result, error) {
	// A group runs its members again for their neighbours' sake, and even after a
	// panic, which leaves a framework's chain halfway.
	if err := inside.Leave(ctx); err != nil {
		return dedup.Result{}, err
	}
	if x.config.Steps && !x.ownsSteps(inside.EarlierRun(ctx).Fingerprint) {
		return dedup.Result{}, x.reused(ctx, x.config.Logger.With("key", x.claim.Key))
	}
	again := x.hasRun
	x.hasRun, x.keep, x.notKept = true, false, nil

	watched := &watchedContext{Context: ctx, outside: x.outside}
	ctx, cancel := x.handlerContext(watched, again)
	defer cancel()
	recorder := newRecorder(x.client, x.config.MaxResponseBytes)
	x.request.lend(ctx, func(r *http.Request) {
		defer x.telemetry.Handled(ctx, time.Now())
		x.next.ServeHTTP(recorder, r)
	})

	if err := inside.RefusalAround(watched.Context); dedup.IsPermanent(err) {
		return dedup.Result{}, err // a misused step, which is the program's fault and no answer to keep
	}
	timedOut := errors.Is(context.Cause(ctx), errTimedOut)
	if again && !timedOut && !reachedHandler(watched, recorder) {
		return dedup.Result{}, errNotRunAgain
	}
	answered := recorder.answered()

	var err error
	if x.response, err = recorder.response(); err != nil {
		return dedup.Result{}, err
	}
	action := x.config.actionFor(x.response, func() bool { return x.didNothing(watched) })
	if timedOut && (action != Commit || again || x.canUndo(watched)) {
		return dedup.Result{}, fmt.Errorf("%w: %w", errInterrupted, errTimedOut)
	}
	switch {
	case x.framework.bypassed():
		return x.refuse(watched, errWrongWriter)
	case action < Commit || action > Release:
		return dedup.Result{}, fmt.Errorf("httpdedup: Policy returned %d for status %d; it must be Commit, Remember or Release", action, x.response.Status)
	case action == Release && recorder.overflow != nil:
		return dedup.Result{}, recorder.overflow
	case action == Release:
		return dedup.Result{}, released(ctx, x.response.Status)
	case action == Remember && inside.HasHeldStep(watched.Context):
		return dedup.Result{}, dedup.ErrHeld // the client would take a refusal to mean that nothing was done
	case ctx.Err() != nil && (!answered || action == Remember):
		// A handler that is cut off often just returns, or blames the request.
		return dedup.Result{}, fmt.Errorf("%w: %w", errInterrupted, context.Cause(ctx))
	case !answered && inChain():
		return x.refuse(watched, errNoAnswer)
	case recorder.overflow != nil:
		return x.withhold(recorder.overflow), nil // the failure is what the store is to keep
	}
	result := x.result(action)
	if err := stored.CheckSize(x.store, result.Value); err != nil {
		return x.withhold(err), nil
	}
	return result, nil
}

// handlerContext returns the context for one run.
func (x *exchange) handlerContext(ctx context.Context, again bool) (context.Context, context.CancelFunc) {
	key := x.claim.Key
	ctx = lineage.WithParent(ctx, &lineage.Parent{
		Consumer: key.Consumer,
		Scope:    key.Scope,
		ID:       key.ID,
		Message:  &message.Message{UUID: key.ID}, // so that no follow-up takes it for its own
		Reusable: true,
	})
	if again {
		ctx = x.request.rewind(ctx)
	}
	if x.config.Timeout == dedup.NoTimeout {
		return ctx, func() {}
	}

	bounded, cancel := context.WithTimeoutCause(ctx, x.config.Timeout, errTimedOut)
	overdue := time.AfterFunc(max(2*x.config.Timeout, x.config.Timeout), func() { // the doubling may overflow
		x.config.Logger.ErrorContext(ctx, "oncemill: an HTTP handler ignores its context and is still running at twice its timeout",
			"key", key, "timeout", x.config.Timeout)
	})
	return bounded, func() {
		overdue.Stop()
		cancel()
	}
}

// canUndo reports whether a rollback undoes the run. If not, freeing the key of a
// success would only have the retry repeat it.
func (x *exchange) canUndo(run *watchedContext) bool {
	return run.usedStore.Load() && !x.leased(run)
}

// didNothing reports whether the run left the store's transaction alone. Work under
// a lease leaves no such trace, so any run there may have done some.
func (x *exchange) didNothing(run *watchedContext) bool {
	return !run.usedStore.Load() && !x.leased(run)
}

// leased asks the run as well as the store, since that of [dedup.Leased], or a
// wrapper around another, has only Do.
func (x *exchange) leased(run *watchedContext) bool {
	_, settles := x.store.(dedup.Settler)
	return settles || inside.Leased(run.Context)
}

// refuse ends a run whose answer the middleware has not seen, and which may have
// succeeded. It frees the key only if the run can be undone.
func (x *exchange) refuse(run *watchedContext, cause error) (dedup.Result, error) {
	if x.canUndo(run) {
		return dedup.Result{}, cause
	}
	return x.withhold(cause), nil
}

// released takes a refusal for proof that nothing was done, which a store that
// holds doubtful keys needs. A timeout or a failure proves nothing.
func released(ctx context.Context, status int) error {
	if status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || ctx.Err() != nil {
		return errReleased
	}
	return dedup.NotApplied(routineError{errReleased})
}

// routineError frees a key for a reason that is the client's, which the store does not count as a failure.
type routineError struct{ error }

func (e routineError) Unwrap() error { return e.error }
func (routineError) Routine()        {}

// result asks the store to keep the response.
func (x *exchange) result(action Action) dedup.Result {
	x.keep = true
	result := dedup.Result{DiscardWrites: action == Remember}
	if !x.keyless {
		result.Value = stored.EncodeResponse(withContent(storable(x.response), x.named, x.content))
	}
	return result
}

// withhold puts an error in place of a response that cannot be kept. Freeing the
// key would, on a store without transactions, repeat the effect with each retry.
func (x *exchange) withhold(cause error) dedup.Result {
	x.response, x.notKept = errNotKept.response(), cause
	return x.result(Remember)
}

// refusedBy stands in for the handler once the store has refused its response
// for good, as it does one past a limit that it has not stated.
func (x *exchange) refusedBy(refusal error) func(context.Context) (dedup.Result, error) {
	result := x.withhold(refusal)
	return func(context.Context) (dedup.Result, error) { return result, nil }
}

func (x *exchange) replay(ctx context.Context, record dedup.Record) stored.Response {
	logger := x.config.Logger.With("key", x.claim.Key, "processed_at", record.ProcessedAt)
	response, err := stored.DecodeResponse(record.Value)
	if len(record.Value) == 0 && x.config.Key != nil {
		response, err = stored.Response{Status: http.StatusOK}, nil // imported or settled, and its sender needs no more
	}
	if len(record.Fingerprint) > 0 && !bytes.Equal(record.Fingerprint, x.claim.Fingerprint) && !hasContent(response, x.named, x.content) {
		switch response, err = x.keptRedirect(ctx); {
		case errors.Is(err, errNoRedirect):
			return x.reused(ctx, logger).response()
		case err != nil:
			return x.fail(ctx, err)
		}
	}
	if err != nil {
		logger.ErrorContext(ctx, "oncemill: could not replay an HTTP response", "error", err)
		return replayed(errResponseLost.response())
	}
	x.outcome = telemetry.Duplicate
	logger.InfoContext(ctx, "oncemill: replayed an HTTP response")
	return replayed(response)
}

func (x *exchange) reused(ctx context.Context, logger *slog.Logger) problem {
	x.outcome = telemetry.Mismatch
	logger.WarnContext(ctx, "oncemill: refused an HTTP request whose key was used for another")
	return errKeyReused
}

// fail logs what is the server's fault, since the client is not told the cause.
func (x *exchange) fail(ctx context.Context, err error) stored.Response {
	p := problemOf(err)
	if p.status >= http.StatusInternalServerError {
		key := x.claim.Key
		key.Consumer = x.config.Consumer
		x.config.Logger.ErrorContext(ctx, "oncemill: an HTTP request failed", "key", key, "error", err)
	}
	return p.response()
}

// A redirected request uses its key at the new address. A client that misses the
// response starts again at the old one, where 422 would tell it that nothing was
// done. So the redirect is kept under a key of its own, to be given again.

var errNoRedirect = errors.New("httpdedup: the request has not been redirected")

func isRedirect(status int) bool {
	return status == http.StatusMovedPermanently || status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// No client's key can begin with redirectPrefix.
const redirectPrefix = "redirect\t"

func (x *exchange) redirectClaim() dedup.Request {
	claim, request := x.claim, x.content
	if request == nil {
		request = claim.Fingerprint
	}
	claim.Key.ID = redirectPrefix + identity.Derive(claim.Key.ID, string(request))
	return claim
}

// keepRedirect keeps the handler's response, if it is a redirect.
func (x *exchange) keepRedirect(ctx context.Context) error {
	if x.keyless || !isRedirect(x.response.Status) {
		return nil
	}
	_, err := x.store.Do(ctx, x.redirectClaim(), func(context.Context) (dedup.Result, error) {
		return dedup.Result{Value: stored.EncodeResponse(storable(x.response))}, nil
	})
	return err
}

// keptRedirect returns the redirect that this request got before, or errNoRedirect.
func (x *exchange) keptRedirect(ctx context.Context) (stored.Response, error) {
	record, err := x.store.Do(ctx, x.redirectClaim(), func(context.Context) (dedup.Result, error) {
		return dedup.Result{}, dedup.NotApplied(routineError{errNoRedirect})
	})
	if err != nil {
		return stored.Response{}, err
	}
	return stored.DecodeResponse(record.Value)
}
