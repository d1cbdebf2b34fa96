package consumer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/telemetry"
	"github.com/oncemill/oncemill/internal/wire"
)

// redelivery is the decision to nack a message, and to have it back after a delay.
type redelivery struct{ after time.Duration }

var errNacked = errors.New("consumer: the message was nacked")

// handle is the router's handler, for a message that was admitted. It acks and
// nacks by itself, so that draining can wait for the answer to be given.
func (r *runner) handle(msg *message.Message) error {
	endTurn := sync.OnceFunc(r.turns.end)
	defer r.unsettled.Done()
	defer r.limits.letGo(sizeOf(msg))
	defer endTurn()
	defer msg.Nack() // unless acked

	// A subscriber that closes cancels its messages, which is no failure of theirs.
	ctx, cancel := context.WithCancel(context.WithoutCancel(msg.Context()))
	defer cancel()
	defer context.AfterFunc(r.alive, func() {
		cancel()
		r.giveBack(msg)
	})()

	again := r.settle(ctx, msg)
	if again == nil {
		msg.Ack()
		return nil
	}
	endTurn()
	if !r.delayAtBroker(msg, again.after) {
		sleep(r.active, again.after)
	}
	return errNacked
}

// settle runs a message, and returns nil if it may be acked.
func (r *runner) settle(ctx context.Context, msg *message.Message) *redelivery {
	delivery, _ := DeliveryFromContext(ctx)
	delivery.OrderingKey = cmp.Or(delivery.OrderingKey, msg.Metadata[wire.OrderingKey])
	if r.BlockOrderingKey && delivery.OrderingKey != "" {
		if again := r.waitBehindLetter(ctx, delivery); again != nil {
			return again
		}
	}

	j := job{msg: msg, chain: r.once}
	if delivery.Attempt > r.Retry.MaxDeliveries {
		key, _ := r.keyOf(msg)
		j.suspect = countedAs(key, msg)
	}
	switch _, err := r.attempt(ctx, j); {
	case err == nil:
		return nil
	case r.interrupted(err):
		return &redelivery{}
	case errors.Is(err, dedup.ErrInProgress):
		return &redelivery{r.Retry.delay(1)}
	default:
		return r.failed(ctx, msg, delivery, err)
	}
}

// interrupted reports whether err may be due to the Worker stopping, as may
// any error of a handler whose dependencies got the same signal.
func (r *runner) interrupted(err error) bool {
	return r.alive.Err() != nil || r.active.Err() != nil && (!dedup.IsPermanent(err) || errors.Is(err, dedup.ErrUnavailable))
}

// waitBehindLetter returns nil if the message's ordering key has no open letter.
func (r *runner) waitBehindLetter(ctx context.Context, delivery Delivery) *redelivery {
	var letter int64
	err := r.withLetters(func(ctx context.Context) (err error) {
		letter, err = r.letters.OpenInGroup(ctx, r.Name, delivery.OrderingKey)
		return err
	})
	switch {
	case err != nil:
		return r.unrecorded(ctx, err)
	case letter == 0:
		return nil
	default:
		r.log.WarnContext(ctx, "oncemill: an ordered group is blocked until its dead letter is replayed or discarded", "letter", letter)
		return &redelivery{r.Retry.delay(delivery.Attempt)}
	}
}

// failed counts an attempt, and parks the message if that was its last.
func (r *runner) failed(ctx context.Context, msg *message.Message, delivery Delivery, cause error) *redelivery {
	key, _ := r.keyOf(msg)
	counted := countedAs(key, msg)
	if r.letters == nil {
		return r.retry(ctx, key, max(delivery.Attempt, r.tally.add(counted)), cause)
	}

	var failures letters.Failures
	count := letters.NewCount(counted)
	err := r.withLetters(func(ctx context.Context) (err error) {
		failures, err = r.letters.CountFailure(ctx, count, cause)
		return err
	})
	if err != nil {
		return r.unrecorded(ctx, errors.Join(cause, err))
	}
	if !dedup.IsPermanent(cause) && failures.Attempts < r.Retry.MaxAttempts {
		return r.retry(ctx, key, failures.Attempts, cause)
	}

	letter := letters.New(msg, key, true)
	letter.Source, letter.OrderingKey = r.Topic, delivery.OrderingKey
	letter.Attempts, letter.FirstFailedAt = failures.Attempts, failures.FirstFailedAt
	letter.FirstError = failures.FirstError
	// The key was free at the first failure, so where the broker does not tell,
	// that time serves as well for judging what pruning may have hidden since.
	letter.SentAt, letter.SentKnown = cmp.Or(delivery.SentAt, failures.FirstFailedAt), true
	letter.SetCause(cause)
	err = r.withLetters(func(ctx context.Context) (err error) {
		letter.ID, err = r.letters.Park(ctx, &letter, counted)
		return err
	})
	if err != nil {
		return r.unrecorded(ctx, errors.Join(cause, err))
	}
	r.instruments.Count(ctx, r.Name, telemetry.Parked)
	r.config.Logger.ErrorContext(ctx, "oncemill: parked a message as a dead letter",
		"letter", letter.ID, "key", key, "attempts", failures.Attempts, "error", cause)
	return nil
}

func (r *runner) retry(ctx context.Context, key dedup.Key, failures int, cause error) *redelivery {
	delay := r.Retry.delay(failures)
	r.config.Logger.WarnContext(ctx, "oncemill: a message failed and will be tried again",
		"key", key, "attempt", failures, "delay", delay, "error", cause)
	return &redelivery{delay}
}

// unrecorded answers for a message that the letter store would not deal with.
func (r *runner) unrecorded(ctx context.Context, err error) *redelivery {
	if r.active.Err() != nil {
		return &redelivery{}
	}
	r.log.ErrorContext(ctx, "oncemill: the letter store failed, so the message goes back to the broker", "error", err)
	return &redelivery{r.Retry.MaxBackoff}
}
