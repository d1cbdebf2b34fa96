package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/telemetry"
	"github.com/oncemill/oncemill/internal/wait"
	"github.com/oncemill/oncemill/internal/wire"
)

// processor takes one delivery at a time to a decision:
//
//	key ─ order ─ claim ─ handler ─ commit ─ ack, again or park
//
// It starts no loop and has no lifetime of its own. Its callers bring the deliveries, and
// act on the decisions. Calls overlap.
type processor struct {
	Handler
	*shared
	limits *limits // set once the Worker has accepted the handler

	// stepsAside is set if other handlers get the same deliveries, and there is a store of letters.
	stepsAside bool
	statedFor  bool // Retry.For is the user's, and not the default

	log      *slog.Logger
	names    routeNames
	routes   *routes  // nil unless Handle goes by type
	batcher  *batcher // nil without HandleBatch
	rule     dedup.Config
	once     dedup.KeyedFunc
	strict   dedup.KeyedFunc              // for replays, which no MismatchPolicy may drop
	queue    atomic.Pointer[origin.Queue] // zero while it is unknown
	lastHold atomic.Pointer[hold]
	tally    tally
	gate     gate
	breaker  breaker
	lines    lines
	calls    runningCalls

	// scheduled rings when a letter has got a due time, and moved when one with an ordering
	// key has closed. recovered asks for the retrying letters to be made due.
	scheduled, moved bell
	recovered        atomic.Bool
	proven           atomic.Bool // a run has succeeded

	keysHere bool // they are beside the letters, so none is pruned while it has an open one
}

func newProcessor(s *shared, h Handler) (p *processor, err error) {
	if err := h.validate(s.config); err != nil {
		return nil, err
	}
	statedFor := h.Retry.For > 0
	h = h.withDefaults(s.config)
	routes := routesOf(h.Handle)
	if routes != nil {
		if err := routes.validate(); err != nil {
			return nil, err
		}
		if h.Compare == nil {
			h.Compare = routes.comparison()
		}
	}
	p = &processor{Handler: h, shared: s, statedFor: statedFor, routes: routes, log: s.config.Logger.With("consumer", h.Name), rule: h.dedupConfig(s.config), scheduled: newBell(), moved: newBell()}
	p.names = routeNames{h.Name, h.Topic}
	p.queue.Store(&origin.Queue{})
	store := s.store
	if h.HandleBatch != nil {
		if p.batcher, err = newBatcher(p); err != nil {
			return nil, err
		}
		store = p.batcher
	}
	if p.once, err = dedup.Keyed(store, p.rule); err != nil {
		return nil, err
	}
	strict := p.rule
	strict.Mismatch = dedup.MismatchFail
	p.strict, err = dedup.Keyed(store, strict)
	return p, err
}

// pass is one delivery on its way through a processor.
type pass struct {
	*processor

	// active ends when nothing new should start, and ctx when what is running must stop.
	active, ctx context.Context
}

// decision is what to tell the broker.
type decision struct {
	ack   bool
	after time.Duration // how long the ack, or else the next delivery, must wait

	keep   bool // the next delivery had better not be the broker's, which would count it
	failed bool // in a way that a later try may cure
}

// process decides on a message. It acks one that has committed, is a duplicate, is stored as a
// letter, or is of a type that the user said to skip. ctx is from [processor.arrive].
func (p *processor) process(active, ctx context.Context, msg *message.Message) decision {
	return p.decide(active, ctx, msg, nil, nil)
}

// decide stores the message as a letter, and does not run it, if notNow gives a reason. place is
// the one that is kept for it in the line for batches, or nil.
func (p *processor) decide(active, ctx context.Context, msg *message.Message, notNow error, place *member) decision {
	defer p.batcher.cancel(place)
	s, opened := pass{p, active, ctx}, &wire.Memo{Context: ctx}
	j := job{msg: withContext(opened, p.forRules(msg)), once: p.once, opened: opened, place: place}
	if p.routes.skips(j.msg) {
		p.instruments.Count(s.ctx, p.Name, telemetry.Skipped)
		return decision{ack: true}
	}
	j.key, _ = p.keyOf(j.msg) // without an ID, the attempt fails with the reason

	m, err := s.receive(msg, j.key)
	if err != nil {
		return s.failed(&m, dedup.Permanent(fmt.Errorf("consumer: OrderingKey: %w", err)))
	}
	if d, decided := s.keepOrder(&m); decided {
		return d
	}
	if notNow != nil {
		return s.postpone(&m, notNow)
	}
	if m.isFinal() {
		// As a letter it can kill the process, or be interrupted, and still come back.
		return s.postpone(&m, fmt.Errorf("consumer: the broker was about to give up on it, after %d deliveries", m.Attempt))
	}
	if m.Attempt > p.Retry.MaxDeliveries {
		j.suspect = m.count()
	}

	switch _, err := s.attempt(j); {
	case err == nil && m.copyOf != 0:
		return s.closeCopied(&m)
	case err == nil:
		return decision{ack: true}
	case s.interrupted(err) && m.isLast(), errors.Is(err, dedup.ErrInProgress) && !m.mayGoBack():
		return s.postpone(&m, err)
	case s.interrupted(err):
		return decision{}
	case errors.Is(err, errPaused) && m.shared:
		return s.postpone(&m, errSetAside)
	case errors.Is(err, errPaused):
		return decision{keep: true}
	case errors.Is(err, dedup.ErrInProgress):
		return decision{after: p.Retry.delay(1)}
	case dedup.IsPermanent(err):
		return s.failed(&m, err)
	default:
		s.noteFailure(m.event(), err)
		d := s.failed(&m, err)
		d.failed = true
		return d
	}
}

// forRules returns the message that a key is read from. It needs metadata of its own only if a
// function of the user's gets it: the middleware makes the handler's copy.
func (p *processor) forRules(msg *message.Message) *message.Message {
	if p.Key != nil || p.Scope != nil || p.Compare != nil || p.Entity != nil || p.routes != nil {
		return plainCopy(msg)
	}
	return &message.Message{UUID: msg.UUID, Metadata: msg.Metadata, Payload: msg.Payload}
}

// plainCopy is Copy without the channels for an answer, which nobody waits for.
func plainCopy(msg *message.Message) *message.Message {
	metadata := make(message.Metadata, len(msg.Metadata))
	maps.Copy(metadata, msg.Metadata)
	return &message.Message{UUID: msg.UUID, Metadata: metadata, Payload: msg.Payload}
}

// keyOf applies the handler's key functions. If they fail, the key has no ID.
func (p *processor) keyOf(msg *message.Message) (key dedup.Key, err error) {
	err = guard(func() (err error) {
		key, err = p.rule.KeyOf(msg)
		return err
	})
	key.Consumer = p.Name
	return key, err
}

// interrupted reports whether err may be due to stopping, as may any error of a handler
// whose dependencies got the same signal, or to the end of a call.
func (s pass) interrupted(err error) bool {
	return s.ctx.Err() != nil || errors.Is(err, errNoTime) || s.active.Err() != nil && (!dedup.IsPermanent(err) || errors.Is(err, dedup.ErrUnavailable))
}

// failed counts an attempt. A message has its quick attempts at the broker, unless it may
// not go back there, or the breaker has tripped and needs the queue to move. One that leads
// is overtaken once it is a letter, so a person says whether it may still run.
func (s pass) failed(m *live, cause error) decision {
	delay, asked := wait.Asked(cause)
	switch asked = asked && !dedup.IsPermanent(cause); {
	case s.letters == nil && asked:
		return decision{after: max(delay, minDelay)}
	case s.letters == nil:
		return s.retry(m, max(m.Attempt, s.tally.add(m.countedAs())), cause)
	case asked:
		return s.park(m, letters.Failures{}, cause, s.Retry.next(0, 0, cause))
	}

	var failures letters.Failures
	count := m.count()
	err := s.withLetters(func() (err error) {
		failures, err = s.letters.CountFailure(s.ctx, count, cause)
		return err
	})
	switch {
	case err != nil:
		return s.unrecorded(m, errors.Join(cause, err))
	case !dedup.IsPermanent(cause) && failures.Attempts < s.Retry.MaxAttempts && m.mayGoBack() && (m.leads || !s.breaker.tripped()):
		return s.retry(m, failures.Attempts, cause)
	case m.leads && !s.statedFor:
		return s.park(m, failures, cause, letters.Retry{})
	default:
		return s.park(m, failures, cause, s.Retry.next(failures.Attempts, time.Since(failures.FirstFailedAt), cause))
	}
}

func (s pass) retry(m *live, failures int, cause error) decision {
	delay := s.Retry.delay(failures)
	s.config.Logger.WarnContext(s.ctx, "oncemill: a message failed and will be tried again",
		"key", m.key, "attempt", failures, "delay", delay, "error", cause)
	return decision{after: delay}
}

// postpone stores a message that has not failed as a letter that is due at once.
func (s pass) postpone(m *live, why error) decision {
	return s.park(m, letters.Failures{}, why, letters.Retry{After: time.Microsecond})
}

func (s pass) park(m *live, failures letters.Failures, cause error, retry letters.Retry) decision {
	letter := s.letterOf(m, failures, cause)
	letter.Retry = retry
	err := s.withLetters(func() (err error) {
		letter.ID, err = s.letters.Park(s.ctx, &letter, m.countedAs())
		return err
	})
	if err != nil {
		return s.unrecorded(m, errors.Join(cause, err))
	}
	outcome := telemetry.Parked
	if retry.After > 0 {
		outcome = telemetry.Retrying
	}
	s.instruments.Count(s.ctx, s.Name, outcome)
	switch {
	case letter.Merged: // that letter keeps its state, whatever retry says
		s.config.Logger.WarnContext(s.ctx, "oncemill: a message is a copy of an open letter, and was merged into it",
			"letter", letter.ID, "key", m.key, "error", cause)
	case retry.After > 0:
		s.scheduled.ring()
		level := slog.LevelWarn
		if errors.Is(cause, errSetAside) {
			level = slog.LevelDebug // the pause or the breaker has been reported once
		}
		s.config.Logger.Log(s.ctx, level, "oncemill: stored a message as a letter, which will be tried again",
			"letter", letter.ID, "key", m.key, "attempts", failures.Attempts, "delay", retry.After, "error", cause)
	default:
		s.config.Logger.ErrorContext(s.ctx, "oncemill: parked a message as a dead letter",
			"letter", letter.ID, "key", m.key, "attempts", failures.Attempts, "error", cause)
	}
	return s.ackStored(m, letter.ID)
}

func (s pass) letterOf(m *live, failures letters.Failures, cause error) letters.Letter {
	letter := letters.Failing(s.ctx, m.msg, m.key, failures, cause)
	if s.OrderingKey != nil {
		letter.OrderingKey = m.line
	}
	if _, err := s.keyOfLetter(context.Background(), &letter); errors.Is(err, errKeyOfDelivery) && letter.Arrival != nil {
		letter.Arrival.KeyNeedsMore = true
	}
	return letter
}

// unrecordedDelay is short, since what ails a store may end at any moment.
const unrecordedDelay = 10 * time.Second

// unrecorded answers for a message that the letter store would not deal with. One with no way
// back is kept, since a nack could let its successors by with no letter to stop them.
func (s pass) unrecorded(m *live, err error) decision {
	if s.active.Err() != nil {
		return decision{}
	}
	s.log.ErrorContext(s.ctx, "oncemill: the letter store failed, so the message will be tried again", "error", err)
	s.noteFailure(m.event(), err)
	return decision{after: min(s.Retry.delay(s.tally.add(m.countedAs())), unrecordedDelay), keep: m.isLast() || m.noWayBack, failed: true}
}
