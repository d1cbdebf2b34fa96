package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/letters"
)

var (
	// ErrTooManyFailures means that a replay stopped at [ReplayConfig.MaxFailures].
	ErrTooManyFailures = errors.New("deadletter: the replay stopped because too many letters failed")

	// ErrNoWorker means that a replay left a consumer's letters parked, because
	// no worker was running it.
	ErrNoWorker = errors.New("deadletter: no worker is running")
)

// ReplayConfig configures [Client.Replay]. The zero value has the consumers'
// workers run every letter that is safe to run.
type ReplayConfig struct {
	// Limit, unless 0, is the most letters to send or close. Those that are left
	// open by their verdict do not count.
	Limit int

	// Rate, unless 0, is the most letters to send in a second.
	Rate float64

	// MaxFailures is how many letters may fail before the replay stops. The
	// default is 10; a negative number never stops it. No more letters run at once
	// than may yet fail.
	MaxFailures int

	// Force runs unverifiable letters, which may apply an event twice.
	Force bool

	// NewKey runs conflicts and letters without a key as events of their own. The
	// new key depends on the letter alone, so doing it twice applies it once.
	NewKey bool

	// Confirmed, unless nil, is what a person was shown: each letter's [Preview.Permit], by
	// its ID. It takes the place of the selection, and no letter gets more than was shown,
	// whatever its verdict has become since.
	Confirmed map[int64]Permit

	// Publisher and Topic, if set, take the letters in place of a worker. This is
	// for consumers on the bare middleware. A letter closes once it is published,
	// and on a topic it reaches every subscription. A new key travels as
	// deduplication_id, and a conflict closes only once its consumer has stored that.
	Publisher message.Publisher
	Topic     string

	// WorkerWait is how long a consumer may have no worker before its letters
	// are left parked, or may take to store a republished new key. The default is 30 seconds.
	// For a consumer that is pushed to, as on Lambda, it is the wait for each call that
	// runs letters, and the default is 15 minutes.
	WorkerWait time.Duration

	// OnNoWorker is called when that wait begins, and OnResult once for each
	// letter, as its outcome is known. Both run in the goroutine of Replay.
	OnNoWorker func(consumer string)
	OnResult   func(Result)

	// OnPushed takes the place of OnNoWorker for a consumer that is pushed to. lastRun is when
	// it was last called, or up to 30 seconds before that. limit is how long the replay will wait.
	OnPushed func(consumer string, lastRun time.Time, limit time.Duration)
}

func (c ReplayConfig) validate() error {
	switch {
	case c.Limit < 0:
		return fmt.Errorf("deadletter: Limit is %d; it must not be negative", c.Limit)
	case !(c.Rate >= 0):
		return fmt.Errorf("deadletter: Rate is %v; it must be a number that is not negative", c.Rate)
	case c.WorkerWait < 0:
		return fmt.Errorf("deadletter: WorkerWait is %v; it must not be negative", c.WorkerWait)
	case (c.Publisher == nil) != (c.Topic == ""):
		return errors.New("deadletter: Publisher and Topic go together")
	default:
		return nil
	}
}

// Result is what really became of a letter in a replay.
type Result struct {
	// Letter is as the replay left it.
	Letter  Letter
	Outcome Outcome

	// Reason goes with [OutcomeUnverifiable].
	Reason Reason
}

// Replay sends the selected letters to their consumers, waits, and returns how
// many had each outcome, with an error too. A letter that fails again is an
// outcome, not an error.
//
// Each verdict is checked again just before the letter runs. Already-processed
// letters are closed; conflicts and unverifiable ones stay open, unless config
// says otherwise. Letters of one ordering key run in the order they were sent.
// A retrying letter runs now, and a waiting one follows by itself, perhaps after Replay has returned.
// Letters that are parked after it has begun are left for the next replay.
//
// Replay may be interrupted, repeated, or run twice at once: no event is applied
// twice. When it stops early, as when ctx ends, it takes back what has not begun,
// and waits up to five minutes for the outcomes of the rest.
func (c *Client) Replay(ctx context.Context, selection Selection, config ReplayConfig) (map[Outcome]int, error) {
	if c.actor == "" {
		return nil, errNoActor
	}
	config.MaxFailures = cmp.Or(config.MaxFailures, 10)
	pushWait := cmp.Or(config.WorkerWait, letters.PushWait)
	config.WorkerWait = cmp.Or(config.WorkerWait, letters.WorkerWait)

	r := &replay{Client: c, config: config, pushWait: pushWait, outcomes: map[Outcome]int{}}
	var (
		all     []sending
		failure error
	)
	err := c.eachStep(ctx, selection, config, func(s step) bool {
		switch {
		case s.permit&permitSend != 0:
			all = append(all, sending{id: s.ID, place: len(all), consumer: s.Key.Consumer, request: s.permit.request()})
		case s.Standing() == letters.Waiting:
			r.report(&s.Letter, OutcomeWaiting, "")
		case s.unconfirmed:
			failure = r.keepBack(ctx, &s.Letter, letters.Ending{Outcome: letters.NotRun, Detail: "its verdict has changed since the preview"})
		default:
			failure = r.keepBack(ctx, &s.Letter, s.plan.Ending())
		}
		return failure == nil
	})
	if err = cmp.Or(err, failure); err != nil {
		return r.outcomes, err
	}

	if config.Publisher != nil {
		return r.outcomes, r.republish(ctx, all)
	}
	return r.outcomes, r.handOver(ctx, all)
}

// replay is one call of Replay.
type replay struct {
	*Client
	config   ReplayConfig
	pushWait time.Duration
	outcomes map[Outcome]int
	nextAt   time.Time // when the rate allows another letter
	watch    recordWatch
}

// sending is a letter that is to go to its consumer.
type sending struct {
	id       int64
	place    int
	consumer string
	request  letters.Request
	doubtful bool // marking it failed, but perhaps only in the reply
}

// pace returns how long the next letter must wait. If that is no time, it counts as sent.
func (r *replay) pace() time.Duration {
	now := time.Now()
	if r.config.Rate == 0 || now.Before(r.nextAt) {
		return max(r.nextAt.Sub(now), 0)
	}
	if now.Sub(r.nextAt) > 4*poll { // a pause earns no burst
		r.nextAt = now
	}
	r.nextAt = r.nextAt.Add(time.Duration(min(1/r.config.Rate, 1e9) * float64(time.Second)))
	return 0
}

func (r *replay) checkFailures() error {
	if r.config.MaxFailures > 0 && r.outcomes[OutcomeFailed] >= r.config.MaxFailures {
		return ErrTooManyFailures
	}
	return nil
}

// keepBack deals with a letter that is not sent.
func (r *replay) keepBack(ctx context.Context, l *letters.Letter, ending letters.Ending) error {
	if ending.Outcome == letters.Conflict || ending.Outcome == letters.Unverifiable {
		r.report(l, Outcome(ending.Outcome), ending.Reason)
		return nil
	}

	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, ending.Actor = context.WithoutCancel(ctx), r.actor
	if err := r.letters.End(ctx, l.ID, ending); err != nil {
		return err
	}
	return r.reportStored(ctx, Outcome(ending.Outcome), l.ID)
}

// stored yields letters as they are now, and stops after an error.
func (r *replay) stored(ctx context.Context, ids []int64) iter.Seq2[*letters.Letter, error] {
	return func(yield func(*letters.Letter, error) bool) {
		for chunk := range slices.Chunk(ids, letters.PageSize) {
			for l, err := range each(r.pages(ctx, Selection{IDs: chunk, Closed: true})) {
				if !yield(l, err) || err != nil {
					return
				}
			}
		}
	}
}

// reportStored gives letters the outcome that was recorded for them, unless someone else
// had closed one first in a way that says otherwise.
func (r *replay) reportStored(ctx context.Context, outcome Outcome, ids ...int64) error {
	for l, err := range r.stored(ctx, ids) {
		if err != nil {
			return err
		}
		if l.State == letters.Discarded || !l.ClosedAt.IsZero() && !letters.Closes(string(outcome)) {
			r.report(l, Outcome(l.State), "")
		} else {
			r.report(l, outcome, "")
		}
	}
	return nil
}

func (r *replay) report(l *letters.Letter, outcome Outcome, reason string) {
	r.outcomes[outcome]++
	if r.config.OnResult != nil {
		r.config.OnResult(Result{Letter: publicLetter(l), Outcome: outcome, Reason: Reason(reason)})
	}
}
