package dedup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/stored"
)

// StepConfig is [Request.Steps]. The zero value works.
type StepConfig struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// KeyRetention is [Config.StepKeyRetention].
	KeyRetention time.Duration

	// Fingerprint is kept with the steps, so that another event under the same key does not get
	// their results. The store does not read it. [Do] defaults it to the request's.
	Fingerprint []byte
}

// Stepper is a store that heeds [Request.Steps], as the SQL stores do.
type Stepper interface {
	// SettleStep says what became of a step that has no result, and reports whether that changed
	// anything. With a result, in JSON, the step never runs again. With nil it is free to.
	// Only a result that was given so can be changed. A key that is being worked on is left alone.
	SettleStep(ctx context.Context, key Key, step string, result json.RawMessage) (bool, error)
}

// Step calls fn and records its result, so that no later run of the handler, for a redelivery or
// a replay, calls it again. It needs [Config.Steps], and must come before the handler first asks
// for its transaction. Steps may run in parallel, but not inside each other.
//
// fn gets [Key.Derive] of name, to give to the API that it calls. After an error or a crash it
// runs again with the same key. Once the API may have forgotten that key, Step fails with
// [ErrHeld] instead: see [Config.StepKeyRetention] and [NotApplied].
//
// Each step of a handler needs a name of its own, of up to 255 bytes. Renaming it changes its key.
// The result is kept as up to 1 MiB of JSON, and is always returned as decoded from that.
// No error is kept.
func Step[T any](ctx context.Context, name string, fn func(ctx context.Context, idempotencyKey string) (T, error)) (T, error) {
	return runStep(ctx, stored.Step{Name: name}, fn)
}

// StepOrHold is [Step] for an API that takes no idempotency key, so that a call must not be repeated
// on a guess. If the process dies in it, or fn fails with an error that [NotApplied] has not marked,
// it fails with [ErrHeld] until a person settles it. That costs one more write, before the call.
func StepOrHold[T any](ctx context.Context, name string, fn func(ctx context.Context, reference string) (T, error)) (T, error) {
	return runStep(ctx, stored.Step{Name: name, Hold: true}, fn)
}

func runStep[T any](ctx context.Context, step stored.Step, fn func(context.Context, string) (T, error)) (value T, err error) {
	steps, leave, err := inside.EnterStep(ctx, step.Name)
	if err != nil {
		return value, err
	}
	defer leave()

	call := stepCall{steps: steps, Step: step}
	result, err := call.result(ctx, func(ctx context.Context, key string) (data []byte, unkept, err error) {
		value, err := fn(ctx, key)
		if err != nil {
			return nil, nil, err
		}
		data, unkept = json.Marshal(value)
		return data, unkept, nil
	})
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(result, &value); err != nil {
		var none T
		return none, Permanent(fmt.Errorf("dedup: the step %q is done, but its result cannot be read as %T: %w", step.Name, none, err))
	}
	return value, nil
}

// stepFunc reports as unkept why a success has no data.
type stepFunc func(ctx context.Context, key string) (data []byte, unkept, err error)

// stepCall is one call of [Step].
type stepCall struct {
	stored.Step
	steps *inside.Steps
	key   Key
}

// result returns what is recorded, if need be by running fn.
func (c *stepCall) result(ctx context.Context, fn stepFunc) ([]byte, error) {
	var keyed bool
	c.key, keyed = KeyFromContext(ctx)
	earlier, began := c.steps.Known(c.Name)
	overdue := earlier.Overdue || !began && !c.Hold && c.steps.Earlier.Overdue

	switch {
	case !keyed:
		return nil, inside.MisstepError("dedup: a step needs a key in its context: use dedup.Do in place of the store's own Do")
	case earlier.Done:
		return earlier.Result, nil
	case began && !earlier.Settled && (earlier.Hold || c.Hold):
		return nil, c.held("may have taken effect")
	case overdue && !lineage.ReplayOf(ctx).Forced:
		if c.Overdue = true; !began {
			_ = leaseCall(ctx, c.put) // only so that a person sees its name
		}
		return nil, c.held("may have begun so long ago that its API has forgotten the key")
	}

	if err := mayAct(ctx); err != nil {
		return nil, err
	}
	if !c.Hold && !earlier.Settled {
		// That it has begun needs no write: a lease that is left to lapse says that any step may have.
		return c.run(ctx, fn, began, c.steps.Begin())
	}
	err := leaseCall(ctx, c.put)
	if err = cmp.Or(err, mayAct(ctx)); err != nil {
		_ = leaseCall(ctx, c.remove) // if this fails too, the step may be held
		return nil, err
	}
	return c.run(ctx, fn, true, func() {})
}

// run calls fn, and has the journal say how that ended. If it cannot, saved is not called.
func (c *stepCall) run(ctx context.Context, fn stepFunc, noted bool, saved func()) ([]byte, error) {
	var (
		frame  inside.Frame
		unkept error
	)
	key := c.key.Derive(c.Name)
	err := frame.Run(withKey(ctx, c.key, stepBranch(ctx, c.Name)), inside.Step, &inside.StepCall{Key: key, Hold: c.Hold}, func(ctx context.Context) (err error) {
		lineage.Run(ctx, func() { c.Result, unkept, err = fn(ctx, key) })
		return err
	})
	if size := len(c.Result); size > stored.MaxStepResultSize {
		unkept = fmt.Errorf("it is %d bytes; the limit is %d", size, stored.MaxStepResultSize)
	}

	write := c.put
	switch c.Done = err == nil && unkept == nil; {
	case c.Done:
	case unkept != nil:
		// Running it again would repeat the effect, only to fail here again.
		c.Hold, err = true, fmt.Errorf("%w: %w", c.held("succeeded, but its result cannot be kept"), unkept)
	case isNotApplied(err) && c.Hold:
		write = c.remove
	case c.Hold:
		write, err = nil, fmt.Errorf("%w: %w", c.held("failed, and may have taken effect"), err)
	case noted || isNotApplied(err):
		write = nil
	}
	if !c.Done {
		c.Result, err = nil, effectError{error: err} // a mark speaks for fn, not for the handler
	}

	if write != nil {
		if failure := insist(ctx, defaultLeaseDuration, write); failure != nil {
			return nil, errors.Join(err, fmt.Errorf("dedup: recording the step %q: %w", c.Name, failure))
		}
	}
	saved()
	return c.Result, err
}

func (c *stepCall) put(ctx context.Context) error    { return c.steps.Put(ctx, c.Step) }
func (c *stepCall) remove(ctx context.Context) error { return c.steps.Remove(ctx, c.Name) }

func (c *stepCall) held(why string) error {
	return Permanent(fmt.Errorf("%w: the step %q %s (consumer %q, scope %q, ID %q)", ErrHeld, c.Name, why, c.key.Consumer, c.key.Scope, c.key.ID))
}

// stepBranch keeps what a step publishes apart from the handler's other follow-ups. It goes by
// name, since later runs skip the step, and parallel steps begin in any order.
func stepBranch(ctx context.Context, name string) string {
	parent, _ := lineage.FromContext(ctx)
	return parent.Branch + "step" + strconv.Quote(name) + "."
}

// mayAct fails if ctx has ended or a lease around it may be lost. A process that was
// frozen can get here before its timers have fired.
func mayAct(ctx context.Context) error {
	for o := range inside.Open[*owner](ctx) {
		if o.safeFor(*o.renewedAt.Load()) <= 0 {
			return errNotRenewed
		}
	}
	return ctx.Err()
}
