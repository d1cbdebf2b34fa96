package deadletter

import (
	"context"
	"iter"

	"github.com/oncemill/oncemill/internal/letters"
)

// Verdict says whether a letter is safe to run.
type Verdict string

// The verdicts.
const (
	// VerdictWillRun means that the letter's key has not been processed.
	VerdictWillRun Verdict = letters.WillRun

	// VerdictAlreadyProcessed means that it has, with this payload.
	VerdictAlreadyProcessed Verdict = letters.AlreadyProcessed

	// VerdictConflict means that it has, with another payload or type.
	VerdictConflict Verdict = letters.Conflict

	// VerdictUnverifiable means that the store cannot tell, for a [Reason].
	VerdictUnverifiable Verdict = letters.Unverifiable
)

// Reason says why a letter is unverifiable.
type Reason string

// The reasons.
const (
	// ReasonNoKey means that the message has no key.
	ReasonNoKey Reason = letters.NoKey

	// ReasonBrokerIDChanged means that its only key is a broker's ID, which it got on
	// the way to the dead-letter queue.
	ReasonBrokerIDChanged Reason = letters.BrokerIDChanged

	// ReasonPruned means that it was sent, or may have been, before the newest of the
	// consumer's keys that are no longer kept.
	ReasonPruned Reason = letters.Pruned

	// ReasonNoLookup means that the store of keys is not a [dedup.Inspector].
	ReasonNoLookup Reason = letters.NoLookup

	// ReasonLeaseLapsed means that its handler may have taken effect, and that its key
	// is held. Forcing does not run it: settle the key, with a [dedup.Settler].
	ReasonLeaseLapsed Reason = letters.LeaseLapsed
)

// Preview is what a replay would do with a letter, if it ran now.
type Preview struct {
	Letter  Letter
	Verdict Verdict
	Reason  Reason

	// FollowUps is true if the event was processed by a handler that returned
	// messages. They may never have been published, so the letter goes to the
	// consumer again, which returns them without running the handler.
	FollowUps bool

	// Sends is true if the letter would go to a worker or the publisher. One
	// whose key is not confirmed always goes to the worker, which judges it anew, and
	// so does a conflict of a consumer that has [dedup.Config.Compare].
	Sends bool
}

// Preview yields what [Client.Replay] would do with the same arguments, and
// changes nothing. It stops after an error.
func (c *Client) Preview(ctx context.Context, selection Selection, config ReplayConfig) iter.Seq2[Preview, error] {
	return func(yield func(Preview, error) bool) {
		if err := config.validate(); err != nil {
			yield(Preview{}, err)
			return
		}
		for p, err := range c.plans(ctx, selection, config) {
			if err != nil {
				yield(Preview{}, err)
				return
			}
			preview := Preview{
				Letter:    publicLetter(&p.letter),
				Verdict:   Verdict(p.Verdict),
				Reason:    Reason(p.Reason),
				FollowUps: p.FollowUps,
				Sends:     p.sends,
			}
			if !yield(preview, nil) {
				return
			}
		}
	}
}

// plan is a letter, judged.
type plan struct {
	letters.Judgement
	letter letters.Letter
	sends  bool
}

func newPlan(l letters.Letter, judgement letters.Judgement, config ReplayConfig) plan {
	l.Request = config.request()
	workerKnowsBetter := !l.KeyConfirmed || judgement.Narrowed
	return plan{judgement, l, l.IDToRun(judgement) != "" || workerKnowsBetter && config.Publisher == nil}
}

// plans judges the selected letters a page at a time, up to the limit.
func (c *Client) plans(ctx context.Context, selection Selection, config ReplayConfig) iter.Seq2[plan, error] {
	return func(yield func(plan, error) bool) {
		taken := 0
		for page, err := range c.openPages(ctx, selection) {
			var judgements []letters.Judgement
			if err == nil {
				judgements, err = c.letters.Judge(ctx, c.keys, nil, page...)
			}
			if err != nil {
				yield(plan{}, err)
				return
			}
			for i, judgement := range judgements {
				p := newPlan(page[i], judgement, config)
				if p.sends || p.Verdict == letters.AlreadyProcessed {
					taken++
				}
				if !yield(p, nil) || config.Limit > 0 && taken == config.Limit {
					return
				}
			}
		}
	}
}
