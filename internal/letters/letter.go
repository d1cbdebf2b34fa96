// Package letters says what a dead letter is, what a store of them must do, and what a
// replay does with each. A Worker parks and runs letters through it, and package
// deadletter is its face to operators.
package letters

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/wire"
)

// The states of a letter, as stored. It is open in the first two.
const (
	Parked           = "parked"
	Marked           = "marked"
	Replayed         = "replayed"
	Republished      = "republished"
	AlreadyProcessed = "already-processed"
	Discarded        = "discarded"
	DoneByHand       = "done-by-hand"
)

// The outcomes of a replay that leave a letter open, as stored.
const (
	Failed       = "failed"
	HeldBack     = "held-back"
	NotRun       = "not-run"
	Conflict     = "conflict"
	Unverifiable = "unverifiable"
)

// Closes reports whether an outcome is one of the closed states.
func Closes(outcome string) bool {
	return slices.Contains([]string{Replayed, Republished, AlreadyProcessed, Discarded, DoneByHand}, outcome)
}

// IsOwed reports whether a letter with this outcome was meant to run and has not, so
// that no later one of its group may.
func IsOwed(outcome string) bool {
	return outcome == Failed || outcome == HeldBack || outcome == NotRun
}

// Letter is a message that a consumer gave up on.
type Letter struct {
	ID     int64
	Digest []byte
	Copies int64 // how often it was parked or imported
	Merged bool  // set by [Intake.Park] if it was a copy, and not read back

	// Key has a Consumer always, and an ID if there is a key. Unless that is
	// confirmed, it did not come from the consumer's own rule and is a guess.
	Key          dedup.Key
	KeyConfirmed bool
	// KeyToday is what that rule gives now, if a worker has applied it. KeyUnknown says that
	// the rule has changed, to one that the letter cannot serve. Neither is stored.
	KeyToday   dedup.Key
	KeyUnknown bool

	// Arrival is nil unless the letter is known to have had it.
	Arrival *Arrival

	Source, UUID, OrderingKey string
	Metadata                  message.Metadata

	// UUIDChanged is true if the UUID is a broker's ID that the consumer never
	// saw, since the message got it on its way to a dead-letter queue.
	UUIDChanged bool

	// The payloads are nil until [Reader.Load]. The fingerprints are their
	// [identity.PayloadSum]; EditedFingerprint is nil unless the payload was edited.
	Payload, EditedPayload         []byte
	Fingerprint, EditedFingerprint []byte
	Size, MetadataSize             int64 // Size is that of both payloads

	Attempts              int
	FirstError, LastError string

	// SentAt orders letters. The event may be SentSlack older, or any age unless
	// SentKnown.
	SentAt, FirstFailedAt, ParkedAt, ClosedAt time.Time
	SentKnown                                 bool
	SentSlack                                 time.Duration

	State, Outcome, Reason string
	Request
	Handover     // zero unless it is marked
	Claims   int // how often a worker has taken it up without giving it back

	// DueAt is when it is tried again by itself, and Waits says that it runs once it is the
	// head of its [Line]. [Intake.Park] sets the first from Retry, which is not read back.
	DueAt time.Time
	Waits bool
	Retry Retry
}

// Arrival is what a message's context said of it.
type Arrival struct {
	// Topic is the one that its consumer had subscribed to, or "" if that is unknown.
	Topic    string         `json:"topic,omitzero"`
	Delivery *wire.Delivery `json:"delivery,omitzero"`
	// KeyNeedsMore says that its key came from a rule that read more of the context than this.
	KeyNeedsMore bool `json:"key_needs_more,omitzero"`
}

// Arrived returns nil for text that JSON would change.
func Arrived(topic string, d *wire.Delivery) *Arrival {
	if !utf8.ValidString(topic) || d != nil && !utf8.ValidString(d.BrokerID+" "+d.OrderingKey) {
		return nil
	}
	return &Arrival{Topic: topic, Delivery: d}
}

// Position orders letters as they were sent. The zero Position comes before all.
type Position struct {
	SentAt time.Time
	ID     int64
}

// Position returns l's.
func (l *Letter) Position() Position { return Position{l.SentAt, l.ID} }

// Compare is negative if p comes first.
func (p Position) Compare(other Position) int {
	return cmp.Or(p.SentAt.Compare(other.SentAt), cmp.Compare(p.ID, other.ID))
}

// Group is the letters that run in order. One without an OrderingKey has no order.
type Group struct{ Consumer, OrderingKey string }

// Group returns l's.
func (l *Letter) Group() Group { return Group{l.Key.Consumer, l.OrderingKey} }

// Handover is what the letters of one replay share. One worker runs them all, so that it
// can count their failures.
type Handover struct {
	Replay      int64  // a random ID
	Worker      string // any other may step in once this one has gone
	MaxFailures int    // 0 for no limit
}

// Request is what an operator allows a replay to do.
type Request struct {
	Forced bool // run the letter though it is unverifiable
	NewKey bool // run a conflict or a keyless letter under a new key
}

// New returns the letter for msg, which has key by the consumer's own rule if
// confirmed is set.
func New(msg *message.Message, key dedup.Key, confirmed bool) Letter {
	l := Letter{
		Key:          key,
		KeyConfirmed: confirmed && key.ID != "",
		UUID:         msg.UUID,
		Metadata:     msg.Metadata,
		Payload:      msg.Payload,
		Fingerprint:  payloadSum(msg.Payload),
	}
	switch {
	case l.KeyConfirmed:
		l.Digest = digest("key", key.Consumer, key.Scope, key.ID, string(l.Fingerprint)+string(Fingerprint(msg, nil).Types()))
	case l.BrokerUUID() != "":
		l.Digest = CopyDigest(key.Consumer, msg)
	default:
		// Nothing tells a copy from another event with the same contents, and
		// merging those would lose one.
		l.Digest = CopyDigest(key.Consumer, msg)
		rand.Read(l.Digest[:nonceSize])
	}
	return l
}

// Failing returns the letter for a message, with all that ctx says of it. failures are those
// so far, and cause is the last, or nil if it has not run.
func Failing(ctx context.Context, msg *message.Message, key dedup.Key, failures Failures, cause error) Letter {
	l := New(msg, key, true)
	l.Source = message.SubscribeTopicFromCtx(ctx)
	l.Attempts, l.FirstFailedAt = failures.Attempts, failures.FirstFailedAt
	if cause != nil {
		l.FirstError, l.LastError = cmp.Or(failures.FirstError, cause.Error()), cause.Error()
	}

	delivery, delivered := wire.DeliveryFromContext(ctx)
	l.OrderingKey = cmp.Or(delivery.OrderingKey, msg.Metadata[wire.OrderingKey])
	if l.Arrival = Arrived(l.Source, nil); delivered {
		l.Arrival = Arrived(l.Source, &delivery)
	}

	// The key was free at the first failure, so where the broker does not tell, that time
	// serves as well for judging what pruning may have hidden since.
	l.SentAt, l.SentKnown = cmp.Or(delivery.SentAt, failures.FirstFailedAt, time.Now()), true

	// A conflict may be a resend of the event that has its key, and is then as old as that.
	// Otherwise it would seem safe to run once that key was pruned.
	var conflict interface{ ProcessedAt() time.Time }
	if errors.As(cause, &conflict) {
		if l.SentSlack = max(l.SentAt.Sub(conflict.ProcessedAt()), 0); l.SentSlack > maxSlack {
			l.SentKnown, l.SentSlack = false, 0
		}
	}
	return l
}

// ParkMessage is [dedup.Parker] on a store.
func ParkMessage(ctx context.Context, s Intake, key dedup.Key, msg *message.Message, cause error) (int64, error) {
	l := Failing(msg.Context(), msg, key, Failures{Attempts: 1}, cause)
	return s.Park(ctx, &l, dedup.Key{})
}

// nonceSize is how much of a digest is random, in a letter with no identity.
const nonceSize = 16

// AdoptDigest gives l the digest that it had when it was exported, so that
// importing it twice makes one letter. It ignores a digest that does not fit the
// contents, which would merge a changed letter with the original.
func (l *Letter) AdoptDigest(exported []byte) {
	contents := CopyDigest(l.Key.Consumer, l.Original())
	if len(exported) == len(contents) && bytes.Equal(exported[nonceSize:], contents[nonceSize:]) {
		l.Digest = exported
	}
}

// CopyDigest is equal only for messages that are the same in every byte, and so
// are one event under any rule that a consumer may have.
func CopyDigest(consumer string, msg *message.Message) []byte {
	return digest("copy", consumer, msg.UUID, string(stored.EncodeMetadata(msg.Metadata)), string(msg.Payload))
}

func digest(parts ...string) []byte {
	sum := sha256.Sum256([]byte(identity.Join(parts...)))
	return sum[:]
}

func payloadSum(payload []byte) []byte {
	return identity.PayloadSum(wire.Open(&message.Message{Payload: payload}))
}

// Fingerprint returns the one that a consumer with this Compare stores for msg.
func Fingerprint(msg *message.Message, compare dedup.KeyFunc) identity.Fingerprint {
	return identity.FingerprintOf(msg, wire.Open(msg), compare)
}

// SetEdited records a corrected payload.
func (l *Letter) SetEdited(payload []byte) {
	l.EditedPayload, l.EditedFingerprint = append([]byte{}, payload...), payloadSum(payload)
}

// Edited reports whether the payload was corrected.
func (l *Letter) Edited() bool { return l.EditedFingerprint != nil }

// EarliestSend returns the earliest that the event can have been sent, or the zero
// time if that is unknown.
func (l *Letter) EarliestSend() time.Time {
	if !l.SentKnown {
		return time.Time{}
	}
	return l.SentAt.Add(-l.SentSlack)
}

// maxSlack is the most that an export can hold.
const maxSlack = 365 * 24 * time.Hour

// BrokerUUID returns the UUID or, where a subscriber left that empty, the ID
// that stands in for it as the default key.
func (l *Letter) BrokerUUID() string {
	return cmp.Or(l.UUID, l.Metadata[wire.GoogleMessageID])
}
