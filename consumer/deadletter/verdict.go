package deadletter

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wire"
)

// Verdict says whether a letter is safe to run.
type Verdict string

// The verdicts.
const (
	// VerdictWillRun means that the letter's key is not stored, and cannot have been pruned.
	VerdictWillRun Verdict = letters.WillRun

	// VerdictAlreadyProcessed means that it has, with this payload.
	VerdictAlreadyProcessed Verdict = letters.AlreadyProcessed

	// VerdictConflict means that it has, with another payload or type, or that such an event has steps under it.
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

	// ReasonNoLookup means that the consumer's keys cannot be reached from here, or their
	// store is not a [dedup.Inspector].
	ReasonNoLookup Reason = letters.NoLookup

	// ReasonRuleChanged means that its consumer's key function now reads something from the
	// context that the letter does not have, so that a resend would get another key, or that it
	// gives another key than the one under which the letter has steps. Only a worker can find that.
	ReasonRuleChanged Reason = letters.RuleChanged

	// ReasonLeaseLapsed means that its handler may have taken effect, and that its key
	// is held. Forcing does not run it: settle the key, with a [dedup.Settler].
	ReasonLeaseLapsed Reason = letters.LeaseLapsed

	// ReasonStepHeld means that a [dedup.StepOrHold] of its handler may have taken effect.
	// Forcing does not run it: settle the step, with a [dedup.Stepper].
	ReasonStepHeld Reason = letters.StepHeld

	// ReasonStepOverdue means that a [dedup.Step] of its handler may have begun, has no result, and
	// is so old that the API which it calls may have forgotten its key.
	ReasonStepOverdue Reason = letters.StepOverdue

	// ReasonKeyGuessed means that its key is not confirmed. Only [Client.Done] gives it.
	ReasonKeyGuessed Reason = "key-guessed"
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
	// so does one with [ReasonNoLookup], and a conflict of a consumer that has
	// [dedup.Config.Compare]. A waiting letter never does: it follows by itself.
	Sends bool
	// Referred is true if it is sent only so that the worker can give it a verdict of its own.
	// It runs if the worker finds it safe, and otherwise ends as its verdict says.
	Referred bool

	// HeldBackBy, unless 0, is an earlier letter of its ordering key that this replay would
	// leave open after a failure. The letter is then not sent.
	HeldBackBy int64

	// Permit is for [ReplayConfig.Confirmed].
	Permit Permit
}

// Permit stands for what a [Preview] has shown a replay to do with its letter. The zero
// Permit leaves the letter open.
type Permit uint8

const (
	permitClose Permit = 1 << iota
	permitSend
	permitForce
	permitNewKey
)

func (p Permit) request() letters.Request {
	return letters.Request{Forced: p&permitForce != 0, NewKey: p&permitNewKey != 0}
}

func (p Permit) given(condition bool) Permit {
	if condition {
		return p
	}
	return 0
}

// Preview yields what [Client.Replay] would do with the same arguments, and
// changes nothing. It stops after an error.
func (c *Client) Preview(ctx context.Context, selection Selection, config ReplayConfig) iter.Seq2[Preview, error] {
	return func(yield func(Preview, error) bool) {
		err := c.eachStep(ctx, selection, config, func(s step) bool {
			return yield(Preview{
				Letter:     publicLetter(&s.Letter),
				Verdict:    Verdict(s.plan.Verdict),
				Reason:     Reason(s.plan.Reason),
				FollowUps:  s.plan.FollowUps,
				Sends:      s.permit&permitSend != 0,
				Referred:   s.permit&permitSend != 0 && !s.plan.Runs(),
				HeldBackBy: s.plan.Blocker,
				Permit:     s.permit.shown(s.plan, &s.Letter),
			}, nil)
		})
		if err != nil {
			yield(Preview{}, err)
		}
	}
}

// shown keeps force and new keys from a letter whose verdict does not call for them, and
// may come to.
func (p Permit) shown(plan letters.Plan, l *letters.Letter) Permit {
	conflict := plan.Verdict == letters.Conflict || plan.Reason == letters.NoLookup && l.Outcome == letters.Conflict
	if !conflict && plan.Reason != letters.NoKey {
		p &^= permitNewKey
	}
	if plan.Verdict != letters.Conflict && plan.Verdict != letters.Unverifiable && l.Reason != letters.RuleChanged && l.Metadata[wire.NewKey] == "" {
		p &^= permitForce
	}
	return p
}

// step is what a replay does with one letter.
type step struct {
	letters.Letter
	plan   letters.Plan
	permit Permit
	// unconfirmed is true if it would be sent or closed, but was not shown to be.
	unconfirmed bool
}

func (c ReplayConfig) allows(id int64) Permit {
	allowed := permitClose | permitSend | permitForce.given(c.Force) | permitNewKey.given(c.NewKey)
	if c.Confirmed != nil {
		allowed &= c.Confirmed[id]
	}
	return allowed
}

// step takes l out of owed if it deals with it.
func (c ReplayConfig) step(l letters.Letter, plan letters.Plan, owed map[letters.Group][]letters.Position) step {
	if l.Standing() == letters.Waiting {
		return step{Letter: l, plan: plan}
	}
	group := owed[l.Group()]
	if len(group) > 0 && group[0].Compare(l.Position()) < 0 {
		plan = plan.Behind(group[0].ID)
	}
	workerKnowsBetter := c.Publisher == nil && (!l.KeyConfirmed || plan.Narrowed || plan.Reason == letters.NoLookup)

	var wanted Permit
	switch {
	case plan.Blocker != 0:
	case plan.Runs() || workerKnowsBetter:
		wanted = permitSend | permitClose | permitForce | permitNewKey
	case plan.Verdict == letters.AlreadyProcessed:
		wanted = permitClose
	}
	permit := wanted & c.allows(l.ID)
	if wanted&permitSend != permit&permitSend {
		permit = 0
	}
	if permit != 0 && len(group) > 0 && group[0].ID == l.ID {
		owed[l.Group()] = group[1:]
	}
	return step{l, plan, permit, wanted != 0 && permit == 0}
}

// eachStep plans the selected letters in order, up to the limit, or until visit refuses one.
func (c *Client) eachStep(ctx context.Context, selection Selection, config ReplayConfig, visit func(step) bool) error {
	if err := config.validate(); err != nil {
		return err
	}
	if config.Confirmed != nil {
		selection = Selection{IDs: append(slices.Collect(maps.Keys(config.Confirmed)), 0)} // with the 0, none is a selection too
	}
	selection.Closed = false
	owed, err := c.letters.Owed(ctx)
	if err != nil {
		return err
	}

	taken, vet := 0, c.republishVetter(config)
	for page, err := range c.pages(ctx, selection) {
		if err != nil {
			return err
		}
		for i := range page {
			page[i].Request = config.allows(page[i].ID).request()
		}
		plans, err := c.planner.Plan(ctx, page)
		if err != nil {
			return err
		}
		for i, l := range page {
			s := config.step(l, plans[i], owed)
			if err := vet(ctx, s); err != nil {
				return err
			}
			if s.permit != 0 {
				taken++
			}
			if !visit(s) || config.Limit > 0 && taken == config.Limit {
				return nil
			}
		}
	}
	return nil
}
