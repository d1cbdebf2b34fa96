package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
)

// toClose returns the selected letters with the last first, or those that wait would begin to run.
func (c *Client) toClose(ctx context.Context, selection Selection) (ids []int64, _ error) {
	if c.actor == "" {
		return nil, errNoActor
	}
	for l, err := range each(c.pages(ctx, selection.WithoutWaiting())) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, l.ID)
	}
	slices.Reverse(ids)
	return ids, nil
}

// Discard closes the selected letters without running them, and returns how many. It stores
// no key, so a resend is applied: see [Client.Done]. It passes over any that a worker has in
// hand at this moment, and over waiting letters unless they are selected by ID or by state.
func (c *Client) Discard(ctx context.Context, selection Selection, reason string) (int, error) {
	selection.Closed = false
	ids, err := c.toClose(ctx, selection)
	discarded := 0
	for page := range slices.Chunk(ids, letters.PageSize) {
		if ctx.Err() != nil {
			return discarded, ctx.Err()
		}
		// Once begun, a page is seen through and counted.
		closed, err := c.letters.Discard(context.WithoutCancel(ctx), page, c.actor, reason)
		if err != nil {
			return discarded, err
		}
		discarded += len(closed)
	}
	return discarded, err
}

// DoneConfig configures [Client.Done].
type DoneConfig struct {
	// Reason goes into the letters' history.
	Reason string

	// TrustKeys stores a key that is not confirmed, as an imported letter's is. If the
	// consumer's own rule gives another, a resend is applied.
	TrustKeys bool

	// OnResult is called once for each letter, in the goroutine of Done.
	OnResult func(Result)
}

// Done closes the selected letters as [OutcomeDoneByHand] without running them, and stores
// their keys, so that no resend is applied. It returns how many had each outcome, with an
// error too. It passes over waiting letters, as [Client.Discard] does.
//
// [OutcomeAlreadyProcessed] means that the event had been applied or republished, also where a
// letter that is selected by its ID had closed that way earlier. A letter whose key cannot be
// stored stays open, as [OutcomeUnverifiable].
func (c *Client) Done(ctx context.Context, selection Selection, config DoneConfig) (map[Outcome]int, error) {
	r := &replay{Client: c, config: ReplayConfig{OnResult: config.OnResult}, outcomes: map[Outcome]int{}}
	selection.Closed = len(selection.IDs) > 0
	ids, err := c.toClose(ctx, selection)
	for _, id := range ids {
		if ctx.Err() != nil {
			return r.outcomes, ctx.Err()
		}
		// Once begun, a letter is seen through and counted.
		if err := r.done(context.WithoutCancel(ctx), id, config); err != nil {
			return r.outcomes, fmt.Errorf("deadletter: letter %d: %w", id, err)
		}
	}
	return r.outcomes, err
}

func (r *replay) done(ctx context.Context, id int64, config DoneConfig) error {
	batch, err := r.letters.Load(ctx, true, id)
	if err != nil || len(batch) == 0 {
		return err
	}
	l := &batch[0]
	switch {
	case l.State == letters.Discarded:
		r.report(l, OutcomeDiscarded, "")
		return nil
	case !l.ClosedAt.IsZero():
		r.report(l, OutcomeAlreadyProcessed, "")
		return nil
	}

	l.Request = letters.Request{Forced: true, NewKey: true} // a conflict takes the key that a replay could give it
	planner := r.planner
	planner.Steps = nil // whatever became of them, a person has seen to it
	plans, err := planner.Plan(ctx, batch)
	if err != nil {
		return err
	}

	ending := letters.Ending{Outcome: letters.Unverifiable, Reason: plans[0].Reason}
	switch plan := plans[0]; {
	case plan.Verdict == letters.Unverifiable && plan.Reason != letters.Pruned:
	case !l.KeyConfirmed && !config.TrustKeys:
		ending.Reason = string(ReasonKeyGuessed)
	case plan.Verdict == letters.AlreadyProcessed:
		ending = plan.Ending()
	default:
		var closed bool
		if ending, closed, err = r.storeKey(ctx, l, plan.Key, config.Reason); err != nil {
			return err
		} else if closed {
			return r.reportStored(ctx, OutcomeDoneByHand, id)
		}
	}
	return r.keepBack(ctx, l, ending)
}

// storeKey claims the key as a handler would, so that of the two only one gets it. It reports
// closed if the letter has closed in the same transaction.
func (r *replay) storeKey(ctx context.Context, l *letters.Letter, key dedup.Key, reason string) (_ letters.Ending, closed bool, err error) {
	consumer, err := r.keys.Consumer(ctx, key.Consumer)
	if err != nil {
		return letters.Ending{}, false, err
	}
	route, err := r.keys.RouteTo(ctx, consumer)
	if err != nil {
		return letters.Ending{}, false, err
	}
	store, ok := route.Keys.(dedup.Store)
	if !ok {
		return letters.Ending{}, false, errors.New("the store in Config.Keys is not a dedup.Store, and cannot store a key")
	}

	ending := letters.Ending{Outcome: letters.DoneByHand, Actor: r.actor, Detail: reason}
	own := letters.Fingerprint(l.Original(), nil)
	request := dedup.Request{
		Key:         key,
		Fingerprint: own.Bytes(),
		Retention:   cmp.Or(consumer.Retention, origin.Queue{Keeps: origin.PubSubKeeps}.Outlast(0)),
	}
	if route.Steps != nil {
		request.Steps = &dedup.StepConfig{} // so that it waits for a handler that is in its steps, and removes them
	}
	record, err := store.Do(ctx, request, func(ctx context.Context) (_ dedup.Result, err error) {
		closed, err = r.letters.EndWithEffects(ctx, l.ID, ending)
		return dedup.Result{}, err
	})
	switch {
	case err != nil || !record.Duplicate:
		return ending, closed, err
	case own.Matches(identity.ParseFingerprint(record.Fingerprint)):
		return letters.Ending{Outcome: letters.AlreadyProcessed}, false, nil
	default:
		return letters.Ending{Outcome: letters.Conflict}, false, nil
	}
}
