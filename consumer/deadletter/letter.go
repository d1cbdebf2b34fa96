package deadletter

import (
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// Letter is a message that a consumer gave up on. Its text may hold any bytes.
type Letter struct {
	ID int64

	// Key always has a Consumer, and has an ID if the message had one. Unless
	// KeyConfirmed, the consumer's own rule has not given it yet: it is a guess,
	// which that rule replaces at replay.
	Key          dedup.Key
	KeyConfirmed bool

	// Source is the topic that the message was parked or imported from.
	Source      string
	UUID        string
	OrderingKey string
	Metadata    message.Metadata

	// Payload is the original, and EditedPayload its correction if Edited. Only
	// [Client.Get] fills them in. Size is the length of both.
	Payload       []byte
	EditedPayload []byte
	Edited        bool
	Size          int64

	Attempts   int
	FirstError string
	LastError  string

	// SentAt is when the broker accepted the message or else when it first
	// failed, and zero if neither is known. From a FIFO dead-letter queue it is
	// the earliest that it can have been sent. ClosedAt is zero while it is open.
	SentAt        time.Time
	FirstFailedAt time.Time
	ParkedAt      time.Time
	ClosedAt      time.Time

	State State
	// DueAt is zero unless the letter is retrying.
	DueAt time.Time

	// Outcome is how its latest replay or retry ended, how it was closed, or "".
	Outcome Outcome
}

// State says whether a letter is still waiting for something.
type State string

// A letter is open in all states but the last.
const (
	StateRetrying State = letters.Retrying // to be tried again by itself, at DueAt
	StateWaiting  State = letters.Waiting  // to run by itself, once the earlier letters of its ordering key have closed
	StateParked   State = "parked"         // waiting for a person
	StateMarked   State = "marked"         // waiting for a worker to replay it
	StateClosed   State = "closed"         // kept for 30 days, as a record
)

// KeyUnread reports whether a letter without a key may have been given one by an edit. Only its
// consumer's own rule can tell, which a worker applies at the next replay.
func (l Letter) KeyUnread() bool {
	return l.Key.ID == "" && l.Edited && l.State != StateClosed && l.Outcome != OutcomeUnverifiable
}

// Outcome is what became of a letter.
type Outcome string

// These close a letter.
const (
	OutcomeReplayed         Outcome = letters.Replayed         // a worker applied it
	OutcomeRepublished      Outcome = letters.Republished      // a broker accepted it
	OutcomeAlreadyProcessed Outcome = letters.AlreadyProcessed // it had been applied, and did not run
	OutcomeDoneByHand       Outcome = letters.DoneByHand       // it did not run, and its key is stored
	OutcomeDiscarded        Outcome = letters.Discarded
)

// These leave it open.
const (
	OutcomeFailed       Outcome = letters.Failed   // see LastError
	OutcomeHeldBack     Outcome = letters.HeldBack // an earlier letter of its ordering key has not got through its replay
	OutcomeConflict     Outcome = letters.Conflict
	OutcomeUnverifiable Outcome = letters.Unverifiable
	OutcomeNotRun       Outcome = letters.NotRun  // the replay stopped, or found no worker, before it learnt the outcome
	OutcomeWaiting      Outcome = letters.Waiting // it was not sent, since it follows by itself
)

func stateOf(l *letters.Letter) State {
	if !l.ClosedAt.IsZero() {
		return StateClosed
	}
	return State(l.Standing())
}

func publicLetter(l *letters.Letter) Letter {
	public := Letter{
		ID:            l.ID,
		Key:           l.Key,
		KeyConfirmed:  l.KeyConfirmed,
		Source:        l.Source,
		UUID:          l.UUID,
		OrderingKey:   l.OrderingKey,
		Metadata:      l.Metadata,
		Payload:       l.Payload,
		EditedPayload: l.EditedPayload,
		Edited:        l.Edited(),
		Size:          l.Size,
		Attempts:      l.Attempts,
		FirstError:    l.FirstError,
		LastError:     l.LastError,
		SentAt:        l.EarliestSend(),
		FirstFailedAt: l.FirstFailedAt,
		ParkedAt:      l.ParkedAt,
		ClosedAt:      l.ClosedAt,
		State:         stateOf(l),
		Outcome:       Outcome(l.Outcome),
	}
	switch public.State {
	case StateRetrying:
		public.DueAt = l.DueAt
	case StateWaiting:
		public.Outcome = ""
	case StateClosed:
		public.Outcome = Outcome(l.State)
	case StateParked, StateMarked:
	}
	return public
}
