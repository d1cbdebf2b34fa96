package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/wait"
)

const (
	// DefaultRetention outlasts SQS, which keeps a message 14 days at most.
	DefaultRetention = 15 * 24 * time.Hour

	// DefaultWait bounds the wait for a concurrent copy.
	DefaultWait = 10 * time.Second

	// Timeout bounds each exchange that the store itself has with the database.
	Timeout = 30 * time.Second

	// minWait keeps lock_timeout from being 0, which disables it, or so short
	// that it fires on the lock for extending the table.
	minWait = 50 * time.Millisecond
	maxWait = math.MaxInt32 * time.Millisecond

	maxAttempts = 10
)

// Func is the function that [dedup.Store] runs.
type Func = func(context.Context) (dedup.Result, error)

// Do implements [dedup.Store].
func (s *Store) Do(ctx context.Context, req dedup.Request, fn Func) (dedup.Record, error) {
	if err := req.Key.Validate(); err != nil {
		return dedup.Record{}, err
	}
	if req.Retention < 0 || req.Wait < 0 {
		return dedup.Record{}, fmt.Errorf("oncemill: Retention is %v and Wait is %v; neither may be negative", req.Retention, req.Wait)
	}
	if err := s.ready(ctx, FitToClaim); err != nil {
		return dedup.Record{}, err
	}

	req.Retention = cmp.Or(req.Retention, DefaultRetention)
	deadline := time.Now().Add(min(cmp.Or(req.Wait, DefaultWait), maxWait))
	if !s.copies.TryLock(req.Key) {
		if err := s.awaitCopies(ctx, req.Key, deadline); err != nil {
			return dedup.Record{}, err
		}
	}
	defer s.copies.Unlock(req.Key)

	req.Wait = max(time.Until(deadline), minWait)
	transact := s.retrying
	switch {
	case req.Steps != nil:
		return s.inSteps(ctx, req, fn)
	case s.groups != nil && !s.insidePool(ctx):
		transact = s.sharing
	}
	out := keeping(ctx, req, fn, transact)
	return out.record, out.err
}

// keeping runs fn through transact, and keeps its result even if it has asked for a rollback.
func keeping(ctx context.Context, req dedup.Request, fn Func, transact func(context.Context, dedup.Request, Func) outcome) outcome {
	out := transact(ctx, req, fn)
	if out.discarded {
		// A savepoint before every handler would avoid this second claim, but
		// every message would pay for it. If another copy gets in between, its
		// record stands, which is as good.
		kept := dedup.Result{Value: out.record.Value}
		out = transact(context.WithoutCancel(ctx), req, func(context.Context) (dedup.Result, error) { return kept, nil })
	}
	if out.err != nil {
		return outcome{err: out.err}
	}
	return out
}

func (s *Store) awaitCopies(ctx context.Context, key dedup.Key, deadline time.Time) error {
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, dedup.ErrInProgress)
	defer cancel()
	return s.copies.Lock(ctx, key)
}

// outcome is how one attempt ended.
type outcome struct {
	record    dedup.Record
	err       error
	discarded bool // the function asked for a rollback; record.Value is yet to be kept
	conflict  bool // a fresh transaction may succeed
}

func (s *Store) retrying(ctx context.Context, req dedup.Request, fn Func) outcome {
	h := &heir{store: s, req: req}
	held, err := s.takeSeat(ctx, req.Key.Consumer, h)
	if err != nil {
		return outcome{err: unavailable(ctx, "waiting for a connection", err)}
	}
	if held != nil {
		defer held.Free()
	}
	return untilNoConflict(ctx, func() outcome { return s.attempt(ctx, h, held, fn) })
}

func untilNoConflict(ctx context.Context, attempt func() outcome) outcome {
	for n := 1; ; n++ {
		out := attempt()
		if !out.conflict {
			return out
		}
		if n == maxAttempts {
			return outcome{err: fmt.Errorf("oncemill: the transaction conflicted with others %d times: %w", n, out.err)}
		}
		if !wait.Sleep(ctx, wait.Backoff(2*time.Millisecond, time.Second, n)) {
			return outcome{err: errors.Join(ctx.Err(), out.err)}
		}
	}
}

// begin claims the key. The server's own limits on a statement or a transaction may
// be shorter than req.Wait, and then the wait for a copy takes several tries.
func (s *Store) begin(ctx context.Context, tx Attempt, req dedup.Request) (claim *Claim, err error) {
	for deadline := time.Now().Add(req.Wait); ; {
		err = s.onPrimary(func() error {
			claim, tx.run().began = s.claim(req), time.Now()
			return tx.Begin(ctx, claim)
		})
		if err == nil || !s.fault(err).Is(Stopped) || ctx.Err() != nil {
			return claim, err
		}
		if req.Wait = time.Until(deadline); req.Wait < minWait {
			return nil, dedup.ErrInProgress
		}
	}
}

func (s *Store) attempt(ctx context.Context, h *heir, held *wait.Seat, fn Func) (out outcome) {
	tx, claim, err := h.open(ctx)
	if err != nil {
		return s.claimFailed(ctx, err)
	}
	tx.run().seat = held
	defer s.end(ctx, tx, &out)

	if out, taken := claim.taken(); taken {
		return out
	}
	result, err := s.call(ctx, tx, fn)
	if err != nil {
		return outcome{err: err}
	}
	return s.finish(ctx, tx, claim.record, h.req, result)
}

// finish commits a function's result, after the statements in last, unless it has asked for a rollback.
func (s *Store) finish(ctx context.Context, tx Attempt, record dedup.Record, req dedup.Request, result dedup.Result, last ...Statement) outcome {
	if err := s.checkResult(result.Value); err != nil {
		return outcome{err: err}
	}
	record.Value, record.Fingerprint = result.Value, req.Fingerprint
	if result.DiscardWrites {
		return outcome{record: record, discarded: true}
	}

	ctx, cancel := Detach(ctx)
	defer cancel()
	if s.mayHaveIdled(tx) { // a commit that found the connection dead would have an unknown outcome
		if err := tx.Send(ctx, Statement{SQL: "SELECT 1"}); err != nil {
			return outcome{err: err}
		}
	}
	if len(result.Value) > 0 {
		last = append(last, s.schema.bind(s.hot.keep, KeyArgs(req.Key, result.Value)))
	}
	for _, statement := range last {
		if err := tx.Send(ctx, statement); err != nil {
			return outcome{err: fmt.Errorf("oncemill: keeping the result: %w", err)}
		}
	}
	if err := s.commit(ctx, tx); err != nil {
		return outcome{err: fmt.Errorf("oncemill: committing: %w", err)}
	}
	return outcome{record: record}
}

// end ends a transaction that has begun, and corrects out by what that shows.
func (s *Store) end(ctx context.Context, tx Attempt, out *outcome) {
	ending := tx.End(ctx)
	if out.discarded && s.isPassing(ending) {
		// The refusal may be the handler's answer to that, and must not be kept.
		out.err = fmt.Errorf("%w: %w", ErrSwallowed, ending.Failure)
	}
	if out.err != nil && ending.Disconnected && s.mayHaveIdled(tx) && !errors.Is(out.err, dedup.ErrOutcomeUnknown) {
		ending.Disconnected = false
		out.err = fmt.Errorf("oncemill: the database hung up, as it does on a transaction that is idle for %v: %w", s.limits().Idle, out.err)
	}
	if out.err != nil {
		*out = s.attemptFailed(ctx, out.err, ending)
	}
}

// Detach returns a context for ending a transaction, which has to happen even
// if the message's context is over.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), Timeout)
}

// Run is the store's part of an [Attempt].
type Run struct {
	inside.Frame
	store *Store
	began time.Time
	seat  *wait.Seat // nil unless its commit may pass that on
	late  *lateClaim // nil unless its function has steps
}

func (r *Run) run() *Run { return r } //nolint:unused // the drivers embed it, to implement Attempt

// call runs fn inside tx.
func (s *Store) call(ctx context.Context, tx Attempt, fn Func) (result dedup.Result, err error) {
	run := tx.run()
	run.store = s
	err = run.Run(ctx, inside.Transaction, tx, func(ctx context.Context) (err error) {
		result, err = fn(ctx)
		return err
	})
	return result, err
}

// Running returns the store's transaction that ctx is inside, or nil. [Exec] opens it if need be.
func (s *Store) Running(ctx context.Context) Attempt {
	for tx := range inside.Open[Attempt](ctx) {
		if tx.run().store == s {
			return tx
		}
	}
	return nil
}

// Exec is [Attempt.Send] on a handler's behalf, if the handler may run s.
func Exec(ctx context.Context, tx Attempt, s Statement) error {
	if err := tx.run().Admit(ctx, s.SQL); err != nil {
		return err
	}
	if store := tx.run().store; store != nil {
		if err := store.checkStatement(s); err != nil {
			return err
		}
	}
	return tx.Send(ctx, s)
}
