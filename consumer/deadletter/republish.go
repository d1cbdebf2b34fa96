package deadletter

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/letters"
)

// ownKeyRule is why a conflict is not republished. Its consumer would find the old
// key, and ack the message without running it.
const ownKeyRule = "republishing: a new key travels as deduplication_id, and this consumer reads its key elsewhere: " +
	"replay the letter to a Worker, or send its event again under another key and discard it"

// republisher replays through a broker, one letter at a time. It publishes before
// it closes: a crash in between sends a copy, which has the same key.
type republisher struct {
	*replay

	// sent has the fingerprint that went out under each key. The consumer may not
	// have stored those keys yet, and would not run another event under one.
	sent map[dedup.Key]identity.Fingerprint
}

func (r republisher) send(ctx context.Context, planned *letters.Letter) error {
	if err := sleep(ctx, r.pace.Reserve().Delay()); err != nil {
		return err
	}
	fresh, err := r.letters.Get(ctx, planned.ID)
	if err != nil || len(fresh) == 0 {
		return err
	}
	if l := &fresh[0]; !l.ClosedAt.IsZero() {
		r.report(l, publicLetter(l).Outcome, "")
		return nil
	}
	if fresh, err = r.letters.Load(ctx, fresh); err != nil || len(fresh) == 0 {
		return err
	}
	judgements, err := r.letters.Judge(ctx, r.keys, nil, fresh...)
	if err != nil {
		return err
	}
	p := newPlan(fresh[0], judgements[0], r.config)
	if r.wouldBeDropped(p) {
		// It gets no new key yet: if the first letter fails again, the old key is free,
		// and a later replay could send this one under both.
		p.Judgement, p.sends = letters.Judgement{Verdict: letters.Conflict}, false
	}
	if !p.sends {
		return r.keepBack(ctx, p)
	}

	outcome, err := r.publish(ctx, &p.letter, p.letter.IDToRun(p.Judgement))
	if err != nil {
		return err
	}
	return r.reportStored(ctx, &p.letter, outcome)
}

// wouldBeDropped reports whether another payload has gone out under the same key.
func (r republisher) wouldBeDropped(p plan) bool {
	l := &p.letter
	sent, ok := r.sent[l.Key]
	return ok && p.sends && !p.FollowUps && l.IDToRun(p.Judgement) == l.Key.ID && !sent.Matches(letters.Fingerprint(l.Message(), nil))
}

func (r republisher) publish(ctx context.Context, l *letters.Letter, id string) (Outcome, error) {
	blocker, err := r.letters.Blocker(ctx, l)
	if err != nil {
		return "", err
	}
	if blocker != 0 {
		return OutcomeHeldBack, r.letters.LeaveOpen(ctx, l.ID, letters.HeldBack, "", r.actor, fmt.Sprintf("behind letter %d", blocker))
	}

	if id != l.Key.ID && l.Key.ID != "" && !l.HasDefaultKey() {
		return OutcomeFailed, r.letters.LeaveOpen(ctx, l.ID, letters.Failed, "", r.actor, ownKeyRule)
	}

	detail := "to " + r.config.Topic
	if err := r.letters.RecordReplay(ctx, l.ID, l.Request, r.actor, detail); err != nil {
		return "", err
	}
	if id == l.Key.ID {
		r.sent[l.Key] = letters.Fingerprint(l.Message(), nil) // even a publish that fails may arrive
	}
	if err := r.config.Publisher.Publish(r.config.Topic, outgoing(ctx, l, id)); err != nil {
		return OutcomeFailed, r.letters.LeaveOpen(ctx, l.ID, letters.Failed, "", r.actor, "republishing: "+err.Error())
	}
	outcome, err := r.letters.CloseRepublished(context.WithoutCancel(ctx), l, r.actor, detail)
	return Outcome(outcome), err
}

func (republisher) finish(_ context.Context, cause error) error { return cause }

// outgoing returns the message for a letter that is to run under id.
func outgoing(ctx context.Context, l *letters.Letter, id string) *message.Message {
	msg := l.MessageUnder(id)
	msg.SetContext(ctx)
	msg.UUID = l.BrokerUUID()
	if l.OrderingKey != "" {
		consumer.SetOrderingKey(msg, l.OrderingKey)
	}
	return msg
}
