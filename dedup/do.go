package dedup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/stored"
)

// maxFailureSize is how much of a permanent error's text is remembered.
const maxFailureSize = 16 << 10

var errInBatch = errors.New("dedup: Do was given the context of a batch, which may be cut another way when it runs again: " +
	"pass the Context of the message that the call is for")

// Do runs fn once for req.Key, and returns its result to this call and to every
// later one. What "once" means is up to the store: a transaction commits once, and
// a lease has one owner at a time. Inside fn, [KeyFromContext] returns req.Key, so
// [Key.Derive] gives the idempotency key for an outside API.
//
// The result is kept as JSON, and every call gets it as decoded from that, the
// first too. Change T only in ways that can still read what is kept.
//
// A [Permanent] error from fn is remembered, and its writes are rolled back. Later
// calls get a permanent error with the same text, which wraps nothing, so return
// what they must tell apart as a result. Any other error is not remembered, and
// inside a message's handler none is, so that its dead letter can be replayed.
//
// In a SQL transaction, which holds a connection, fn has a minute unless ctx has a
// deadline of its own. Under a lease it has as long as ctx lasts.
//
// Inside a message's handler, a key without a req.Retention outlasts the message's
// queue, as the handler's own does: see [Config.Retention]. In a batch handler, ctx
// must be one message's.
//
// If the key was processed with another req.Fingerprint, Do fails with
// [ErrMismatch]. A missing fingerprint matches any.
func Do[T any](ctx context.Context, store Store, req Request, fn func(context.Context) (T, error)) (T, error) {
	var (
		none    T
		failure error // of the latest run, if it is to be remembered
	)
	if store == nil {
		return none, errors.New("dedup: the store is nil")
	}
	if lineage.InBatch(ctx) {
		return none, errInBatch
	}
	if req.Steps != nil && req.Steps.Fingerprint == nil {
		req.Steps = &StepConfig{KeyRetention: req.Steps.KeyRetention, Fingerprint: req.Fingerprint}
	}
	branch := branchFor(ctx, req.Key)
	outer, nested := lineage.FromContext(ctx)
	replayable := nested && outer.Replayable
	if replayable {
		req.Retention = cmp.Or(req.Retention, defaultRetention(ctx, store, outer.Message))
	}
	record, err := store.Do(ctx, req, func(ctx context.Context) (Result, error) {
		failure = nil
		if req.Steps != nil && differ(inside.EarlierRun(ctx).Fingerprint, req.Steps.Fingerprint) {
			return Result{}, Permanent(ErrMismatch)
		}
		ctx = withKey(ctx, req.Key, branch)
		timeout := NoTimeout
		if inside.InTransaction(ctx) {
			timeout = defaultTimeout(ctx)
		}
		value, err := within(ctx, timeout, fn)
		if err == nil {
			var encoded []byte
			if encoded, err = encodeValue(store, value); err == nil {
				return Result{Value: encoded}, nil
			}
			// Freeing the key would repeat the effect, only to fail here again.
			err = Permanent(fmt.Errorf("dedup: the function succeeded, but its result cannot be kept: %w", err))
		} else if replayable || !isFinal(err) {
			return Result{}, err
		}
		failure = err
		text := []byte(err.Error())
		outcome := stored.Outcome{Failed: true, Data: text[:min(len(text), maxFailureSize)]}
		return Result{Value: stored.EncodeOutcome(outcome), DiscardWrites: true}, nil
	})

	if err == nil && replayable && record.Duplicate && (len(record.Fingerprint) == 0 || len(req.Fingerprint) == 0) {
		err = outer.NewKey.Skip(req.Key.Consumer, req.Key.ID, record.ProcessedAt)
	}
	switch {
	case err != nil:
		return none, err
	case !record.Duplicate && failure != nil:
		return none, effectError{error: failure} // a mark speaks for fn, not for its caller
	case differ(record.Fingerprint, req.Fingerprint):
		return none, Permanent(ErrMismatch)
	default:
		return decodeOutcome[T](record.Value)
	}
}

func differ(a, b []byte) bool { return len(a) > 0 && len(b) > 0 && !bytes.Equal(a, b) }

// isFinal reports an error that a later call would meet too. A held key further
// in is permanent only until someone settles it, and a call that has left its
// group is about to run again.
func isFinal(err error) bool {
	return IsPermanent(err) && !errors.Is(err, ErrHeld) && !errors.Is(err, inside.ErrAlone) && !isMisstep(err) &&
		!errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrInProgress) && !errors.Is(err, ErrLeaseLost)
}

func encodeValue[T any](store Store, value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	encoded := stored.EncodeOutcome(stored.Outcome{Data: data})
	return encoded, stored.CheckSize(store, encoded)
}

func decodeOutcome[T any](data []byte) (T, error) {
	var none, value T
	if len(data) == 0 {
		return none, Permanent(ErrNoResult)
	}
	outcome, err := stored.DecodeOutcome(data)
	if outcome.Failed {
		return none, Permanent(errors.New(string(outcome.Data)))
	}
	if err == nil {
		err = json.Unmarshal(outcome.Data, &value)
	}
	if err != nil {
		return none, Permanent(fmt.Errorf("dedup: the key is done, but its result cannot be read as %T: %w", none, err))
	}
	return value, nil
}

// branchFor numbers a call under the key that is being handled already. Its
// follow-ups are counted apart, since a later run of the handler skips them, and
// would otherwise give their IDs to others.
func branchFor(ctx context.Context, key Key) string {
	outer, ok := lineage.FromContext(ctx)
	if current, _ := KeyFromContext(ctx); !ok || current != key {
		return ""
	}
	return outer.NextBranch()
}

// withKey makes key the one that is being handled.
func withKey(ctx context.Context, key Key, branch string) context.Context {
	parent := &lineage.Parent{Consumer: key.Consumer, Scope: key.Scope, ID: key.ID, Branch: branch, Message: &message.Message{}}
	if outer, ok := lineage.FromContext(ctx); ok {
		parent.Message, parent.Contents, parent.Reusable = outer.Message, outer.Contents, outer.Reusable
		parent.Replayable, parent.NewKey = outer.Replayable, outer.NewKey
	}
	return lineage.WithParent(ctx, parent)
}
