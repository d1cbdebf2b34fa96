package letters

import (
	"bytes"
	"context"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
)

// WillRun is a verdict. The others are [AlreadyProcessed], [Conflict] and
// [Unverifiable].
const WillRun = "will-run"

// Why a letter is unverifiable, as stored.
const (
	NoKey           = "no-key"
	BrokerIDChanged = "broker-id-changed"
	Pruned          = "pruned"
	NoLookup        = "no-lookup"
	LeaseLapsed     = "lease-lapsed"
)

// Judgement says what replaying a letter would do.
type Judgement struct {
	Verdict, Reason string

	// FollowUps is true if the event was processed and returned messages, which
	// may never have been published.
	FollowUps bool
}

// Judge returns a judgement for each letter. A nil keys is a store that cannot
// look keys up.
func Judge(ctx context.Context, keys dedup.Inspector, batch ...Letter) ([]Judgement, error) {
	judgements := make([]Judgement, len(batch))
	known, err := inspect(ctx, keys, batch)
	if err != nil {
		return nil, err
	}
	for i := range batch {
		judgements[i] = known.judge(&batch[i])
	}
	return judgements, nil
}

type knowledge struct {
	records       map[dedup.Key]dedup.Record
	prunedThrough map[string]time.Time // nil if nothing can be known
}

// inspect reads the keys before the marks, so that a key which is pruned
// meanwhile shows in one or the other.
func inspect(ctx context.Context, keys dedup.Inspector, batch []Letter) (knowledge, error) {
	if keys == nil {
		return knowledge{}, nil
	}
	var wanted []dedup.Key
	for i := range batch {
		if batch[i].Key.ID != "" {
			wanted = append(wanted, batch[i].Key)
		}
	}
	records, err := keys.Lookup(ctx, wanted...)
	if err != nil {
		return knowledge{}, err
	}

	known := knowledge{records: records, prunedThrough: map[string]time.Time{}}
	for _, key := range wanted {
		if _, ok := known.prunedThrough[key.Consumer]; !ok {
			if known.prunedThrough[key.Consumer], err = keys.PrunedThrough(ctx, key.Consumer); err != nil {
				return knowledge{}, err
			}
		}
	}
	return known, nil
}

func (k knowledge) judge(l *Letter) Judgement {
	record, processed := k.records[l.Key]
	pruned := k.prunedThrough[l.Key.Consumer]
	switch {
	case l.Key.ID == "":
		return Judgement{Verdict: Unverifiable, Reason: NoKey}
	case k.prunedThrough == nil:
		return Judgement{Verdict: Unverifiable, Reason: NoLookup}
	case record.Held:
		return Judgement{Verdict: Unverifiable, Reason: LeaseLapsed}
	case l.UUIDChanged && l.Key.ID == l.BrokerUUID():
		// Even a stored key says nothing: IDs are unique only within a topic.
		return Judgement{Verdict: Unverifiable, Reason: BrokerIDChanged}
	case processed && l.matches(record.Fingerprint):
		return Judgement{Verdict: AlreadyProcessed, FollowUps: len(record.Value) > 0}
	case processed:
		return Judgement{Verdict: Conflict}
	case !pruned.IsZero() && !l.EarliestSend().After(pruned):
		return Judgement{Verdict: Unverifiable, Reason: Pruned}
	default:
		return Judgement{Verdict: WillRun}
	}
}

func (l *Letter) matches(fingerprint []byte) bool {
	return len(fingerprint) == 0 || bytes.Equal(fingerprint, l.Fingerprint) || bytes.Equal(fingerprint, l.EditedFingerprint)
}

// IDToRun returns the ID under which the letter may go to its consumer, given
// its judgement and its request, or "" if it may not.
//
// A new ID depends on the event alone, so that a second copy of it, or a second
// replay, is a duplicate of the first.
func (l *Letter) IDToRun(j Judgement) string {
	switch {
	case j.Verdict == WillRun, j.FollowUps:
		return l.Key.ID
	case j.Verdict == Conflict && l.NewKey:
		return identity.Derive("conflict", l.Key.Scope, l.Key.ID, string(l.Fingerprint))
	case j.Reason == NoKey && (l.NewKey || l.Forced):
		return identity.Derive("keyless", string(l.Digest))
	case j.Verdict == Unverifiable && l.Forced && j.Reason != LeaseLapsed:
		return l.Key.ID
	default:
		return ""
	}
}
