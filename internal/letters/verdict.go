package letters

import (
	"bytes"
	"cmp"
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

	// Narrowed is true of a conflict that the consumer may find to be a copy, since
	// it compares only some parts of a payload.
	Narrowed bool

	// content is what a conflict's new key is derived from, in place of its payload's sum.
	content string
}

// Judge returns a judgement for each letter. A nil keys is a store that cannot
// look keys up. compare is the consumer's own, where that is at hand.
func (s *Store) Judge(ctx context.Context, keys dedup.Inspector, compare dedup.KeyFunc, batch ...Letter) ([]Judgement, error) {
	judgements := make([]Judgement, len(batch))
	known, err := inspect(ctx, keys, batch)
	if err != nil {
		return nil, err
	}
	var unloaded []Letter
	position := map[int64]int{}
	for i, l := range batch {
		judgements[i] = known.judge(&l, compare)
		if judgements[i].Verdict == Conflict && l.Payload == nil {
			unloaded, position[l.ID] = append(unloaded, l), i
		}
	}
	for l, err := range s.Loaded(ctx, unloaded) {
		if err != nil {
			return nil, err
		}
		judgements[position[l.ID]] = known.judge(l, compare)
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

func (k knowledge) judge(l *Letter, compare dedup.KeyFunc) Judgement {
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
	case processed:
		return l.against(record, compare)
	case !pruned.IsZero() && !l.EarliestSend().After(pruned):
		return Judgement{Verdict: Unverifiable, Reason: Pruned}
	default:
		return Judgement{Verdict: WillRun}
	}
}

// against compares l with the event that has its key. Until l is loaded, all that
// the sums of its payloads leave in doubt is a conflict.
func (l *Letter) against(record dedup.Record, compare dedup.KeyFunc) Judgement {
	same := Judgement{Verdict: AlreadyProcessed, FollowUps: len(record.Value) > 0}
	switch stored := record.Fingerprint; {
	case len(stored) == 0, bytes.Equal(stored, l.Fingerprint), bytes.Equal(stored, l.EditedFingerprint):
		return same
	case l.Payload == nil:
		return Judgement{Verdict: Conflict}
	}

	stored, own := identity.ParseFingerprint(record.Fingerprint), Fingerprint(l.Original(), compare)
	if own.Matches(stored) || l.Edited() && Fingerprint(l.Message(), compare).Matches(stored) {
		return same
	}
	conflict := Judgement{Verdict: Conflict, Narrowed: stored.Named() && compare == nil}
	// Where the key has only a sum, a copy of l may have run under the ID that l's sum gives.
	if !identity.IsPayloadSum(record.Fingerprint) {
		conflict.content = own.Content()
	}
	return conflict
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
		return conflictID(l.Key, cmp.Or(j.content, string(l.Fingerprint)))
	case j.Reason == NoKey && (l.NewKey || l.Forced):
		return identity.Derive("keyless", string(l.Digest))
	case j.Verdict == Unverifiable && l.Forced && j.Reason != LeaseLapsed:
		return l.Key.ID
	default:
		return ""
	}
}

// NextID returns the ID for a conflict whose new key has gone to an event of another
// type, or "" if that is not so. It is the one that l would get if it were parked under
// that key, as it is after a replay through the broker.
func (l *Letter) NextID(ctx context.Context, keys dedup.Inspector, compare dedup.KeyFunc, taken dedup.Key) (string, error) {
	records, err := keys.Lookup(ctx, taken)
	own := Fingerprint(l.Original(), compare)
	if err != nil || !own.DiffersInType(identity.ParseFingerprint(records[taken].Fingerprint)) {
		return "", err
	}
	return conflictID(taken, own.Content()), nil
}

func conflictID(key dedup.Key, content string) string {
	return identity.Derive("conflict", key.Scope, key.ID, content)
}
