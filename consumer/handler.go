package consumer

import (
	"cmp"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
)

// Handler is one consumer of one topic. The first four fields are required.
type Handler struct {
	// Name is the consumer, under which keys and dead letters are stored. A new
	// name starts with neither: see [dedup.Config].
	Name string

	// Topic is passed to Subscriber. The Worker ends its subscription when it
	// stops, and leaves closing the subscriber to its owner. No other handler may
	// read the same SQS queue or Pub/Sub subscription.
	Topic      string
	Subscriber message.Subscriber

	// Handle applies one event, through the transaction in the message's
	// context. It returns nil to commit, an error to be tried again, or a
	// [dedup.Permanent] error to be parked. Calls overlap, and one event may get
	// several, of which at most one commits.
	Handle message.NoPublishHandlerFunc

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
	// default is all of them.
	Concurrency int

	// Timeout ends the context of a call to Handle. The default is one minute.
	Timeout time.Duration

	Retry Retry

	// BlockOrderingKey keeps the messages of an ordering key at the broker for as long
	// as that key has an open dead letter. Without it, they go on once the
	// letter is parked, and a replay applies it after them.
	BlockOrderingKey bool
}

func (h Handler) withDefaults(config Config) Handler {
	if h.Mismatch == 0 || h.Mismatch == dedup.MismatchPark {
		h.Mismatch = dedup.MismatchFail // the Worker parks it, in its own store of letters
	}
	h.Concurrency = min(cmp.Or(h.Concurrency, config.Concurrency), config.Concurrency)
	h.Timeout = cmp.Or(h.Timeout, time.Minute)
	h.Retry = h.Retry.withDefaults()
	return h
}

func (h Handler) validate(config Config) error {
	if h.BlockOrderingKey && config.Letters == nil {
		return errors.New("BlockOrderingKey needs a letter store")
	}
	return cmp.Or(
		required("Name", h.Name != ""),
		required("Topic", h.Topic != ""),
		required("Subscriber", h.Subscriber != nil),
		required("Handle", h.Handle != nil),
		notNegative("Concurrency", h.Concurrency),
		notNegative("Timeout", h.Timeout),
		h.Retry.validate(),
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
		Timeout:             dedup.NoTimeout, // the Worker keeps its own
		Mismatch:            h.Mismatch,
		OnDuplicate:         h.OnDuplicate,
		Logger:              config.Logger,
		MeterProvider:       config.MeterProvider,
		TracerProvider:      config.TracerProvider,
	}
}
