package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
)

// Handler is one consumer of one topic. Name is required, and so is Handle or HandleBatch.
type Handler struct {
	// Name is the consumer, under which keys and dead letters are stored. A new
	// name starts with neither: see [dedup.Config].
	Name string

	// Topic is passed to Subscriber. The Worker ends its subscription when it
	// stops, and leaves closing the subscriber to its owner. Handlers of one
	// Worker with the same Subscriber and Topic share the subscription: each gets every
	// message. Nothing else may read their SQS queue or Pub/Sub subscription.
	//
	// A handler with neither has its messages pushed to its [Endpoint].
	Topic      string
	Subscriber message.Subscriber

	// Handle applies one event, through the transaction in the message's
	// context. It returns nil to commit, an error to be tried again, perhaps
	// with [dedup.RetryAfter], or a [dedup.Permanent] error to be parked. Calls overlap, and one event may get
	// several, of which at most one commits.
	Handle message.NoPublishHandlerFunc

	// HandleBatch, in place of Handle, applies many events through the transaction in ctx, which
	// commits all of their keys. It needs a store from pgxstore.New, sqlstore.New or deduptest.
	//
	// It gets the waiting messages of one scope whose keys are new, in the order of their delivery,
	// with at most one of each ordering key. Nothing waits for a batch to fill. Each message's context
	// has the transaction too, and that message's key: publish its follow-ups with it.
	//
	// After an error nothing commits, and the halves of the batch run in turn, until a message fails
	// alone. Only that one pays an attempt, as under Handle. See [Blame] and [JSONBatch].
	HandleBatch func(ctx context.Context, msgs []*message.Message) error

	// MaxBatch and MaxBatchBytes bound a batch. The defaults are 256 messages, of 1,024 at most, and
	// 4 MiB. A larger message is a batch of its own.
	MaxBatch      int
	MaxBatchBytes int

	// Steps lets Handle call other systems through [dedup.Step], without holding a connection.
	// It and StepKeyRetention are those of [dedup.Config].
	Steps            bool
	StepKeyRetention time.Duration

	// Key, Scope, Compare, Entity, Retention and OnDuplicate are those of
	// [dedup.Config].
	Key         dedup.KeyFunc
	Scope       dedup.KeyFunc
	Compare     dedup.KeyFunc
	Entity      func(*message.Message) string
	Retention   time.Duration
	OnDuplicate func(*message.Message, dedup.Duplicate)

	// AllowShortRetention accepts a Retention that is shorter than the time for which
	// the broker can deliver a message. A copy that comes later is applied again.
	AllowShortRetention bool

	// Mismatch says what to do with a known key that comes with another
	// payload or type. By default it is parked as a conflict.
	Mismatch dedup.MismatchPolicy

	// Concurrency is how many of the Worker's slots this handler may take. The
	// default is all of them. A batch takes one, and the default for HandleBatch is 4.
	Concurrency int

	// Timeout ends the context of a call to Handle or HandleBatch. The default is one minute.
	Timeout time.Duration

	// Retry says when a failed message runs again, and when it is parked.
	Retry Retry

	// NoBreaker keeps the handler at full speed while nearly all of its messages fail. By
	// default it then tries about three a second, until one succeeds.
	NoBreaker bool

	// OrderingKey names what a message must stay in order with, such as its account, in place of
	// the source's own ordering key. The Worker runs those of one key one at a time, as it gets
	// them, and holds them back behind one that fails. Messages for which it returns "" have no order.
	// It sees only messages from the broker, with the subscriber's context. It must be quick, and
	// give the same answer each time.
	//
	// Without it or AllowReordering, a message from another library's subscriber that has no ordering
	// key of its own may be in order with all that follow. If it fails, they wait for its quick
	// attempts, and it is then parked.
	OrderingKey func(*message.Message) string

	// MaxWaiting is how many messages of one ordering key are stored as waiting letters behind
	// an open one. The default is 1,000. The rest wait at the broker, for as long as that is safe,
	// unless the subscriber cannot delay or the key is not the broker's own: then all are stored.
	MaxWaiting int

	// BlockOrderingKey keeps the messages behind an open letter at the broker, in place of
	// storing them as waiting letters. It also holds where the source promises no order,
	// and goes by [SetOrderingKey] where the source has no key of its own.
	BlockOrderingKey bool

	// AllowReordering lets the messages of an ordering key go on while an earlier one is a letter,
	// which is then applied after them.
	AllowReordering bool
}

func (h Handler) withDefaults(config Config) Handler {
	if h.Mismatch == 0 || h.Mismatch == dedup.MismatchPark {
		h.Mismatch = dedup.MismatchFail // the Worker parks it, in its own store of letters
	}
	slots := config.Concurrency + config.lookahead
	if h.Steps && config.stepSlots > 0 {
		slots = config.stepSlots
	}
	if h.HandleBatch != nil {
		slots = config.Concurrency
		h.Concurrency, h.MaxBatch, h.MaxBatchBytes = cmp.Or(h.Concurrency, 4), cmp.Or(h.MaxBatch, 256), cmp.Or(h.MaxBatchBytes, 4<<20)
	}
	h.Concurrency = min(cmp.Or(h.Concurrency, slots), slots)
	h.Timeout = cmp.Or(h.Timeout, time.Minute)
	h.Retry = h.Retry.withDefaults()
	if !h.BlockOrderingKey {
		h.MaxWaiting = min(cmp.Or(h.MaxWaiting, 1000), maxAttempts)
	}
	return h
}

func (h Handler) validate(config Config) error {
	switch {
	case h.BlockOrderingKey && config.Letters == nil:
		return errors.New("BlockOrderingKey needs a letter store")
	case h.BlockOrderingKey && (h.AllowReordering || h.MaxWaiting != 0), h.AllowReordering && h.MaxWaiting != 0:
		return errors.New("only one of MaxWaiting, BlockOrderingKey and AllowReordering can be set")
	case h.OrderingKey != nil && h.AllowReordering:
		return errors.New("only one of OrderingKey and AllowReordering can be set")
	case h.HandleBatch != nil && h.Handle != nil:
		return errors.New("only one of Handle and HandleBatch can be set")
	case h.HandleBatch != nil && h.Steps:
		return errors.New("only one of Steps and HandleBatch can be set: steps belong to one message, and come before its transaction")
	case h.HandleBatch == nil && (h.MaxBatch != 0 || h.MaxBatchBytes != 0):
		return errors.New("MaxBatch and MaxBatchBytes need HandleBatch")
	case h.MaxBatch > largestBatch:
		return fmt.Errorf("MaxBatch is %d; the limit is %d", h.MaxBatch, largestBatch)
	}
	return cmp.Or(
		required("Name", h.Name != ""),
		required("Topic", h.Topic != "" || h.Subscriber == nil),
		required("Subscriber", h.Subscriber != nil || h.Topic == ""),
		required("Handle", h.Handle != nil || h.HandleBatch != nil),
		notNegative("MaxBatch", h.MaxBatch),
		notNegative("MaxBatchBytes", h.MaxBatchBytes),
		notNegative("Concurrency", h.Concurrency),
		notNegative("Timeout", h.Timeout),
		notNegative("MaxWaiting", h.MaxWaiting),
		h.Retry.withDefaults().validate(),
	)
}

func required(field string, present bool) error {
	if !present {
		return errors.New(field + " is required")
	}
	return nil
}

func (h Handler) dedupConfig(config Config) dedup.Config {
	return dedup.Config{
		Consumer:            h.Name,
		Key:                 h.Key,
		Scope:               h.Scope,
		Compare:             h.Compare,
		Entity:              h.Entity,
		Retention:           h.Retention,
		AllowShortRetention: h.AllowShortRetention,
		Steps:               h.Steps,
		StepKeyRetention:    h.StepKeyRetention,
		Timeout:             dedup.NoTimeout, // the Worker keeps its own
		Mismatch:            h.Mismatch,
		OnDuplicate:         h.OnDuplicate,
		Logger:              config.Logger,
		MeterProvider:       config.MeterProvider,
		TracerProvider:      config.TracerProvider,
	}
}
