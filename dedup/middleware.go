package dedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/telemetry"
	"github.com/oncemill/oncemill/internal/wait"
	"github.com/oncemill/oncemill/internal/wire"
)

// Middleware returns Watermill middleware that runs the handler inside
// [Store.Do], and acks a duplicate without running it.
//
// Add it last, so that it is innermost. Middleware that hides a failure, such
// as Retry, PoisonQueue or IgnoreErrors, must be outside it: from inside, it
// would make half-done work look like a success, so nothing commits.
//
// The handler gets a copy of the message, whose Ack does nothing.
//
// Messages that the handler returns are kept with the key, and a duplicate
// returns them again, so none is lost when publishing fails after the commit.
// One that has no key, or has its parent's, is given a deduplication_id.
func Middleware(store Store, config Config) (message.HandlerMiddleware, error) {
	m, err := newMiddleware(store, config)
	if err != nil {
		return nil, err
	}
	return func(next message.HandlerFunc) message.HandlerFunc {
		if err := inside.Middleware(next); err != nil {
			next = func(*message.Message) ([]*message.Message, error) { return nil, err }
		}
		once := m.keyed()
		return func(msg *message.Message) ([]*message.Message, error) {
			followUps, _, err := once(Key{}, msg, next)
			return followUps, err
		}
	}, nil
}

// KeyedFunc runs handler for msg as [Middleware] does, but under the scope and ID of key.
// If key has no ID, it is read from msg. It reports applied if this call's run was kept.
type KeyedFunc func(key Key, msg *message.Message, handler message.HandlerFunc) (followUps []*message.Message, applied bool, err error)

// Keyed is [Middleware] for a caller that knows each message's key already, as from
// [Config.KeyOf]. Make one for each handler.
func Keyed(store Store, config Config) (KeyedFunc, error) {
	m, err := newMiddleware(store, config)
	if err != nil {
		return nil, err
	}
	return m.keyed(), nil
}

func newMiddleware(store Store, config Config) (*middleware, error) {
	if store == nil {
		return nil, errors.New("dedup: the store is nil")
	}
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	if _, able := store.(Stepper); config.Steps && !able {
		return nil, errors.New("dedup: Steps needs a store of transactions, from pgxstore.New or sqlstore.New; a wrapper must embed the concrete store")
	}
	instruments, err := telemetry.New(config.MeterProvider, config.TracerProvider)
	if err != nil {
		return nil, fmt.Errorf("dedup: creating metrics: %w", err)
	}
	if !config.PerHandler {
		instruments.Expect(context.Background(), config.Consumer)
	}
	m := &middleware{store: store, config: config, instruments: instruments}
	m.parker, _ = store.(Parker)
	return m, nil
}

func (m *middleware) keyed() KeyedFunc {
	chain := &inside.Chain{}
	return func(key Key, msg *message.Message, next message.HandlerFunc) ([]*message.Message, bool, error) {
		wait.GrowStack()
		return m.handle(chain.Context(msg.Context()), key, msg, next)
	}
}

type middleware struct {
	store       Store
	parker      Parker // nil if the store keeps no letters
	config      Config
	instruments *telemetry.Instruments
	sole        soleHandler
}

func (m *middleware) handle(ctx context.Context, key Key, msg *message.Message, next message.HandlerFunc) ([]*message.Message, bool, error) {
	consumer, err := m.config.consumerOf(msg)
	if !m.config.PerHandler {
		err = m.sole.check(consumer, msg)
	}
	if err != nil {
		m.instruments.Count(ctx, m.config.Consumer, telemetry.Failed)
		return nil, false, err
	}

	d := &delivery{next: next, timeout: cmp.Or(m.config.Timeout, defaultTimeout(msg.Context())), msg: msg, contents: wire.Open(msg)}
	d.key = Key{Consumer: consumer, Scope: key.Scope, ID: key.ID}
	ctx, d.telemetry = m.instruments.StartMessage(ctx, consumer, d.contents.Metadata)

	outcome := telemetry.Failed // stands if the handler panics, as does the cause
	cause := errAborted
	defer func() {
		if closed(msg.Acked()) {
			m.ackedEarly(ctx, d, outcome, cause)
		}
		d.telemetry.End(ctx, outcome)
	}()
	var followUps []*message.Message
	followUps, outcome, cause = m.process(ctx, d)
	if delay, asked := wait.Asked(cause); asked {
		if reader, ok := origin.FromContext(ctx); ok && reader.Delay != nil {
			reader.Delay(msg, delay)
		}
	}
	return followUps, outcome == telemetry.Processed, cause
}

func (m *middleware) process(ctx context.Context, d *delivery) ([]*message.Message, telemetry.Outcome, error) {
	ctx, err := m.admit(ctx, d.key.Consumer)
	if err != nil {
		return nil, telemetry.Failed, err
	}
	if d.key.ID == "" {
		key, err := m.config.keyOf(d.key.Consumer, d.msg, d.contents)
		if err != nil {
			return nil, telemetry.Failed, err
		}
		d.key = key
	}

	fingerprint := identity.FingerprintOf(d.msg, d.contents, m.config.Compare)
	req := Request{
		Key:         d.key,
		Fingerprint: fingerprint.Bytes(),
		Retention:   cmp.Or(m.config.Retention, defaultRetention(ctx, m.store, d.msg)),
		Wait:        m.config.Wait,
	}
	if m.config.Entity != nil {
		req.Entity = m.config.Entity(d.msg)
	}

	run := d.run
	if m.config.Steps {
		req.Steps, run = m.inSteps(ctx, d, fingerprint)
	}

	d.branch = branchFor(ctx, d.key)
	record, err := m.store.Do(ctx, req, run)
	switch begun, other := errors.AsType[otherStepsError](err); {
	case other:
		return nil, telemetry.Mismatch, m.mismatch(ctx, d, Record{ProcessedAt: begun.at})
	case errors.Is(err, errPoisoned):
		m.config.Logger.ErrorContext(ctx, poisonReport, "key", d.key)
		d.keepChanges() // the marks stay, so that another store's middleware further out rolls back too
		return nil, telemetry.Failed, nil
	case err != nil:
		return nil, telemetry.OutcomeOf(err), err
	case record.Duplicate:
		return m.duplicate(ctx, d, fingerprint, record)
	default:
		d.keepChanges()
		return d.followUps, telemetry.Processed, nil
	}
}

// otherStepsError means that the key's steps are those of another event.
type otherStepsError struct{ at time.Time }

func (otherStepsError) Error() string { return ErrMismatch.Error() }

// inSteps keeps a message from the results of another event's steps, unless the policy is that they are one.
func (m *middleware) inSteps(ctx context.Context, d *delivery, own identity.Fingerprint) (*StepConfig, func(context.Context) (Result, error)) {
	if original := lineage.ReplayOf(ctx).Original; original != nil {
		own = identity.FingerprintOf(original, wire.Open(original), m.config.Compare)
	}
	return &StepConfig{KeyRetention: m.config.StepKeyRetention, Fingerprint: own.Bytes()}, func(ctx context.Context) (Result, error) {
		earlier, strict := inside.EarlierRun(ctx), m.config.Mismatch == MismatchPark || m.config.Mismatch == MismatchFail
		if strict && !own.Matches(identity.ParseFingerprint(earlier.Fingerprint)) {
			return Result{}, otherStepsError{earlier.BeganAt}
		}
		return d.run(ctx)
	}
}

func (m *middleware) duplicate(ctx context.Context, d *delivery, fingerprint identity.Fingerprint, record Record) ([]*message.Message, telemetry.Outcome, error) {
	outcome := telemetry.Duplicate
	mismatch := !fingerprint.Matches(identity.ParseFingerprint(record.Fingerprint))
	if outer, ok := lineage.FromContext(ctx); ok && (mismatch || len(record.Fingerprint) == 0) {
		if err := outer.NewKey.Skip(d.key.Consumer, d.key.ID, record.ProcessedAt); err != nil {
			return nil, telemetry.Failed, err
		}
	}
	mismatch = mismatch && m.config.Mismatch != MismatchIgnore
	if mismatch {
		outcome = telemetry.Mismatch
		if err := m.mismatch(ctx, d, record); err != nil {
			return nil, outcome, err
		}
	}

	followUps, err := stored.DecodeMessages(record.Value)
	if err != nil {
		return nil, telemetry.Failed, fmt.Errorf("dedup: reading the follow-ups of a duplicate: %w", err)
	}
	for _, followUp := range followUps {
		followUp.SetContext(context.WithoutCancel(ctx))
	}

	if !mismatch {
		m.config.Logger.InfoContext(ctx, "oncemill: skipped a duplicate", "key", d.key, "processed_at", record.ProcessedAt)
	}
	if m.config.OnDuplicate != nil {
		m.config.OnDuplicate(d.copy(ctx), Duplicate{Key: d.key, ProcessedAt: record.ProcessedAt, Mismatch: mismatch})
	}
	return followUps, outcome, nil
}

// mismatchError is [ErrMismatch] with the time of the other event, which the
// message may be a resend of.
type mismatchError struct{ processedAt time.Time }

func (mismatchError) Error() string { return ErrMismatch.Error() }

func (mismatchError) Unwrap() error { return ErrMismatch }

func (e mismatchError) ProcessedAt() time.Time { return e.processedAt }

// mismatch returns nil if the message may be acked.
func (m *middleware) mismatch(ctx context.Context, d *delivery, record Record) error {
	cause := Permanent(mismatchError{record.ProcessedAt})
	switch {
	case m.config.Mismatch == MismatchAck:
		m.config.Logger.WarnContext(ctx, "oncemill: skipped a message whose key was processed with another payload; "+
			"if they are distinct events, the producer is reusing keys", "key", d.key, "processed_at", record.ProcessedAt)
		return nil
	case m.config.Mismatch == MismatchPark && m.parker != nil:
		return m.park(ctx, d, cause)
	default:
		return cause
	}
}

// park does not wrap cause, which is permanent where a failure to park is not.
func (m *middleware) park(ctx context.Context, d *delivery, cause error) error {
	letter, err := m.parker.Park(ctx, d.key, d.copy(d.msg.Context()), cause)
	if err != nil {
		return fmt.Errorf("dedup: storing a dead letter: %w", err)
	}
	m.instruments.Count(ctx, d.key.Consumer, telemetry.Parked)
	m.config.Logger.ErrorContext(ctx, "oncemill: parked a message as a dead letter", "letter", letter, "key", d.key, "error", cause)
	return nil
}
