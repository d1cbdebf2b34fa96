package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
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
	// default is 10; a negative number never stops it.
	MaxFailures int

	// Force runs unverifiable letters, which may apply an event twice.
	Force bool

	// NewKey runs conflicts and letters without a key as events of their own. The
	// new key depends on the letter alone, so doing it twice applies it once.
	NewKey bool

	// Publisher and Topic, if set, take the letters in place of a worker. This is
	// for consumers on the bare middleware. A letter closes once it is published,
	// and on a topic it reaches every subscription. A new key travels as
	// deduplication_id, so NewKey then needs a consumer with the default key.
	Publisher message.Publisher
	Topic     string

	// WorkerWait is how long a consumer may have no worker before its letters
	// are left parked. The default is 30 seconds.
	WorkerWait time.Duration

	// OnNoWorker is called when that wait begins, and OnResult once for each
	// letter, as its outcome is known. Both run in the goroutine of Replay.
	OnNoWorker func(consumer string)
	OnResult   func(Result)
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

func (c ReplayConfig) request() letters.Request {
	return letters.Request{Forced: c.Force, NewKey: c.NewKey}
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
// Letters that are parked after it has begun are left for the next replay.
//
// Replay may be interrupted, repeated, or run twice at once: no event is applied
// twice. When it stops early, it takes back what no worker has started.
func (c *Client) Replay(ctx context.Context, selection Selection, config ReplayConfig) (map[Outcome]int, error) {
	if c.actor == "" {
		return nil, errNoActor
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.MaxFailures = cmp.Or(config.MaxFailures, 10)
	config.WorkerWait = cmp.Or(config.WorkerWait, 30*time.Second)

	if selection.ThroughID == 0 && !selection.empty() {
		// Or a republished letter that is parked again would be sent without end.
		var err error
		if selection.ThroughID, err = c.letters.LastID(ctx); err != nil {
			return nil, err
		}
	}

	r := &replay{Client: c, config: config, outcomes: map[Outcome]int{}, pace: rate.NewLimiter(rate.Inf, 1)}
	if config.Rate > 0 {
		r.pace = rate.NewLimiter(rate.Limit(config.Rate), 1)
	}
	var to destination = newHandover(r)
	if config.Publisher != nil {
		to = republisher{r, map[dedup.Key]identity.Fingerprint{}}
	}
	return r.outcomes, to.finish(ctx, r.sendAll(ctx, selection, to))
}

// destination is where a replay sends letters. It reports a result for each.
type destination interface {
	// send blocks for as long as the rate and the consumer demand.
	send(ctx context.Context, l *letters.Letter) error

	// finish is called last, with the error that cut the replay short, if any.
	finish(ctx context.Context, cause error) error
}

// replay is one call of Replay.
type replay struct {
	*Client
	config   ReplayConfig
	pace     *rate.Limiter
	outcomes map[Outcome]int
}

func (r *replay) sendAll(ctx context.Context, selection Selection, to destination) error {
	for p, err := range r.plans(ctx, selection, r.config) {
		switch {
		case err != nil:
			return err
		case r.tooManyFailures():
			return ErrTooManyFailures
		case p.sends:
			err = to.send(ctx, &p.letter)
		default:
			err = r.keepBack(ctx, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) tooManyFailures() bool {
	return r.config.MaxFailures > 0 && r.outcomes[OutcomeFailed] >= r.config.MaxFailures
}

// keepBack deals with a letter that its verdict keeps from being sent.
func (r *replay) keepBack(ctx context.Context, p plan) error {
	if p.Verdict != letters.AlreadyProcessed {
		r.report(&p.letter, Outcome(p.Verdict), p.Reason)
		return nil
	}
	if _, err := r.letters.Close(ctx, p.letter.ID, letters.AlreadyProcessed, r.actor, ""); err != nil {
		return err
	}
	return r.reportStored(ctx, &p.letter, OutcomeAlreadyProcessed)
}

// reportStored reports a letter that has just been changed.
func (r *replay) reportStored(ctx context.Context, l *letters.Letter, outcome Outcome) error {
	stored, err := r.letters.Get(ctx, l.ID)
	if len(stored) > 0 {
		l = &stored[0]
	}
	r.report(l, outcome, "")
	return err
}

func (r *replay) report(l *letters.Letter, outcome Outcome, reason string) {
	r.outcomes[outcome]++
	if r.config.OnResult != nil {
		r.config.OnResult(Result{Letter: publicLetter(l), Outcome: outcome, Reason: Reason(reason)})
	}
}

// sleep fails if ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
