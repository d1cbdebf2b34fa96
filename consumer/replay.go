package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/txstore"
	"github.com/oncemill/oncemill/internal/wire"
)

const (
	// replayPoll is the pause between looks for marked letters. For a while after
	// finding some, a worker looks every busyPoll, since a replay marks its
	// letters a few at a time.
	replayPoll = time.Second
	busyPoll   = 20 * time.Millisecond

	// maxClaims is how many workers may die with a letter in hand before it is
	// suspected of killing them.
	maxClaims = 2
)

// replayMarked runs the letters that operators mark, until the Worker stops.
func (r *runner) replayMarked() {
	for pause := time.Duration(0); sleep(r.active, pause); {
		if r.replayBatch() {
			pause = 0
		} else {
			pause = min(max(2*pause, busyPoll), replayPoll)
		}
	}
}

// replayBatch reports whether it got any letter done.
func (r *runner) replayBatch() bool {
	batch, err := r.letters.Claim(r.active, r.Name, r.id, 4*r.Concurrency)
	if err != nil && r.active.Err() == nil {
		r.log.Debug("oncemill: could not look for letters to replay", "error", err)
	}

	var (
		all  sync.WaitGroup
		done atomic.Bool
	)
	for _, l := range batch {
		if r.admit(l.Size) != nil {
			break
		}
		all.Go(func() {
			defer r.limits.letGo(l.Size)
			defer r.turns.end()
			switch err := r.replay(r.alive, l); {
			case err == nil:
				done.Store(true)
			case r.active.Err() == nil:
				r.log.Warn("oncemill: the replay of a letter was interrupted and will be repeated", "letter", l.ID, "error", err)
			}
		})
	}
	all.Wait()
	return done.Load()
}

// replay takes a letter to its outcome. After an error, it is still marked.
func (r *runner) replay(ctx context.Context, marked letters.Letter) error {
	loaded, err := r.letters.Load(ctx, []letters.Letter{marked})
	if err != nil || len(loaded) == 0 {
		return err
	}
	l := &loaded[0]

	key, keyErr := r.keyOfLetter(ctx, l)
	if !l.KeyConfirmed {
		if keyErr != nil && !errors.Is(keyErr, dedup.ErrNoKey) {
			return r.replayFailed(ctx, l, keyErr)
		}
		l.Key, l.KeyConfirmed = key, keyErr == nil
		if err := r.letters.SaveKey(ctx, l); err != nil {
			return err
		}
	}

	judgement, err := r.judge(ctx, l, key)
	if err != nil {
		return err
	}
	switch id := l.IDToRun(judgement); {
	case id != "":
		return r.runLetter(ctx, l, dedup.Key{Consumer: r.Name, Scope: l.Key.Scope, ID: id})
	case judgement.Verdict == letters.AlreadyProcessed:
		_, err := r.letters.Close(ctx, l.ID, letters.AlreadyProcessed, r.actor(), "")
		return err
	default:
		return r.letters.LeaveOpen(ctx, l.ID, judgement.Verdict, judgement.Reason, r.actor(), judgement.Reason)
	}
}

// keyOfLetter applies the handler's rule to the letter as it was parked, so that
// an edit cannot change a key. An edit can supply a missing one.
func (r *runner) keyOfLetter(ctx context.Context, l *letters.Letter) (dedup.Key, error) {
	key, err := r.keyOf(withLetterContext(ctx, l, l.Original()))
	if err != nil && l.Edited() {
		return r.keyOf(withLetterContext(ctx, l, l.Message()))
	}
	return key, err
}

// judge sets l's key to the one that the handler's rule gives today. If the rule
// has changed since l was parked, a resend of its event is known by that one, so l
// must run under it too. The old key can still show that l is not to run.
func (r *runner) judge(ctx context.Context, l *letters.Letter, today dedup.Key) (letters.Judgement, error) {
	batch := []letters.Letter{*l}
	if today.ID != "" && today != l.Key {
		batch = append(batch, *l)
		batch[1].Key = today
	}
	ctx, cancel := context.WithTimeout(ctx, txstore.Timeout)
	defer cancel()
	keys, _ := r.store.(dedup.Inspector)
	judgements, err := r.letters.Judge(ctx, keys, guarded(r.rule.Compare), batch...)
	if err != nil {
		return letters.Judgement{}, err
	}

	old, current := judgements[0], judgements[len(batch)-1]
	if old.Verdict == letters.AlreadyProcessed || l.IDToRun(old) == "" && current.Verdict != letters.AlreadyProcessed {
		return old, nil
	}
	l.Key = batch[len(batch)-1].Key
	return current, nil
}

// guarded turns a panic in f into an error.
func guarded(f dedup.KeyFunc) dedup.KeyFunc {
	if f == nil {
		return nil
	}
	return func(msg *message.Message) (answer string, err error) {
		err = guard(func() (err error) {
			answer, err = f(msg)
			return err
		})
		return answer, err
	}
}

func (r *runner) runLetter(ctx context.Context, l *letters.Letter, key dedup.Key) error {
	blocker, err := r.letters.Blocker(ctx, l)
	if err != nil {
		return err
	}
	if blocker != 0 {
		return r.letters.LeaveOpen(ctx, l.ID, letters.HeldBack, "", r.actor(), fmt.Sprintf("behind letter %d", blocker))
	}

	var detail string
	if key != l.Key {
		detail = "under the new key " + key.ID
	}
	var closedWithEffects bool
	j := job{
		msg:   messageToReplay(l, key),
		chain: r.replays.under(key),
		also: func(ctx context.Context, handled *message.Message) (err error) {
			if wire.Poisoned(handled.Metadata) { // the middleware would roll back, and report no error
				return fmt.Errorf("consumer: a PoisonQueue inside the handler hid a failure: %s", handled.Metadata[wire.PoisonReason])
			}
			closedWithEffects, err = r.letters.CloseWithEffects(ctx, l.ID, r.actor(), detail)
			return err
		},
	}
	if l.Claims > maxClaims {
		j.suspect = key
	}

	switch ran, err := r.attempt(withLetterContext(ctx, l, j.msg).Context(), j); {
	case err == nil && ran && closedWithEffects:
		return nil
	case err == nil:
		state := letters.AlreadyProcessed
		if ran {
			state = letters.Replayed
		}
		_, err := r.letters.Close(ctx, l.ID, state, r.actor(), detail)
		return err
	case r.interrupted(err), errors.Is(err, dedup.ErrInProgress):
		return err
	case !ran && errors.Is(err, dedup.ErrMismatch):
		return r.metConflict(ctx, l, key)
	default:
		return r.replayFailed(ctx, l, err)
	}
}

// metConflict goes on past a new key that an event of another type has taken.
func (r *runner) metConflict(ctx context.Context, l *letters.Letter, key dedup.Key) (err error) {
	if keys, ok := r.store.(dedup.Inspector); ok && key != l.Key {
		bounded, cancel := context.WithTimeout(ctx, txstore.Timeout)
		defer cancel()
		if key.ID, err = l.NextID(bounded, keys, guarded(r.Compare), key); err != nil {
			return err
		}
		if key.ID != "" {
			return r.runLetter(ctx, l, key)
		}
	}
	return r.letters.LeaveOpen(ctx, l.ID, letters.Conflict, "", r.actor(), "")
}

// messageToReplay shows a new key to middleware inside the handler, which would
// drop the message under the old one. An ID that was never the letter's key is not
// what the operator replaced, so that middleware goes on recognizing it.
func messageToReplay(l *letters.Letter, key dedup.Key) *message.Message {
	if l.HasDefaultKey() {
		return l.MessageUnder(key.ID)
	}
	msg := l.MessageUnder(l.Key.ID)
	if key != l.Key && l.Key.ID != "" {
		msg.Metadata.Set(wire.ReplacedID, l.Key.ID)
	}
	return msg
}

func (r *runner) replayFailed(ctx context.Context, l *letters.Letter, cause error) error {
	r.log.WarnContext(ctx, "oncemill: a replayed letter failed again and stays open", "letter", l.ID, "error", cause)
	return r.letters.LeaveOpen(ctx, l.ID, letters.Failed, "", r.actor(), cause.Error())
}

// actor is this worker in a letter's history.
func (w *Worker) actor() string { return "worker " + w.id }

func withLetterContext(ctx context.Context, l *letters.Letter, msg *message.Message) *message.Message {
	msg.SetContext(WithDelivery(ctx, Delivery{OrderingKey: l.OrderingKey, SentAt: l.EarliestSend()}))
	return msg
}

// replayChains are the handler's middleware, but with the key decided beforehand.
// There are two, since one that reads a scope refuses an empty one.
type replayChains struct{ scoped, unscoped message.HandlerMiddleware }

type decidedKey struct{}

func newReplayChains(store dedup.Store, rule dedup.Config) (chains replayChains, err error) {
	decided := func(msg *message.Message) dedup.Key {
		key, _ := msg.Context().Value(decidedKey{}).(dedup.Key)
		return key
	}
	rule.Mismatch = dedup.MismatchFail
	rule.Key = func(msg *message.Message) (string, error) { return decided(msg).ID, nil }
	rule.Scope = nil
	if chains.unscoped, err = dedup.Middleware(store, rule); err != nil {
		return chains, err
	}
	rule.Scope = func(msg *message.Message) (string, error) { return decided(msg).Scope, nil }
	chains.scoped, err = dedup.Middleware(store, rule)
	return chains, err
}

func (c replayChains) under(key dedup.Key) message.HandlerMiddleware {
	once := c.scoped
	if key.Scope == "" {
		once = c.unscoped
	}
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			msg.SetContext(context.WithValue(msg.Context(), decidedKey{}, key))
			return once(next)(msg)
		}
	}
}
