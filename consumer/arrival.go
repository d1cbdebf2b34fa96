package consumer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/wire"
)

func withContext(ctx context.Context, msg *message.Message) *message.Message {
	msg.SetContext(ctx)
	return msg
}

// arrive returns the context for a message of topic, with what a router would add, and with
// the handler's queue if the subscriber has not said which it is. A handler that is pushed to has no
// topic, and the last part of the queue's name stands in.
func (p *processor) arrive(ctx context.Context, topic string) context.Context {
	queue := p.queue.Load()
	if reader, carried := origin.FromContext(ctx); carried {
		queue = &reader.Queue
	} else if queue.Keeps > 0 {
		ctx = origin.WithQueue(ctx, *queue)
	}
	if topic == "" && queue.Name != "" {
		topic = path.Base(queue.Name)
	}
	names := p.names
	if topic != p.Topic {
		names.topic = topic
	}
	return &routed{ctx, names}
}

// routed answers as the context of a Watermill router does.
type routed struct {
	context.Context
	routeNames
}

// routeNames are strings. Each look at one would allocate, if it were kept as such.
type routeNames struct{ handler, topic any }

var (
	handlerKey    = keyReadBy(message.HandlerNameFromCtx)
	topicKey      = keyReadBy(message.SubscribeTopicFromCtx)
	subscriberKey = keyReadBy(message.SubscriberNameFromCtx)
)

func (r *routed) Value(key any) any {
	switch key {
	case handlerKey:
		return r.handler
	case topicKey:
		return r.topic
	case subscriberKey:
		return "consumer.feed" // a key function may read it, so it cannot change
	default:
		return r.Context.Value(key)
	}
}

// keyReadBy finds a context key that Watermill does not export.
func keyReadBy(read func(context.Context) string) any {
	w := &watched{Context: context.Background()}
	read(w)
	return *w.missed.Load()
}

// watched notes the latest key that it had no value for.
type watched struct {
	context.Context
	missed atomic.Pointer[any]
}

func (w *watched) Value(key any) any {
	value := w.Context.Value(key)
	if value == nil {
		w.missed.Store(&key)
	}
	return value
}

// reenact returns the context that a letter's message had. topic and guess stand in for
// what the letter does not say.
func (p *processor) reenact(ctx context.Context, l *letters.Letter, topic string, guess Delivery) context.Context {
	if l.Arrival == nil {
		return p.arrive(WithDelivery(ctx, guess), topic)
	}
	if l.Arrival.Delivery != nil {
		ctx = WithDelivery(ctx, Delivery(*l.Arrival.Delivery))
	}
	return p.arrive(ctx, cmp.Or(l.Arrival.Topic, topic))
}

var errKeyOfDelivery = fmt.Errorf("%w: the key function reads something of the delivery that the letter does not have", dedup.ErrNoKey)

// keyOfLetter returns the key that a live copy of l would get, and none if that cannot be
// known. It goes by the letter as it was parked, so that an edit cannot change a key. An
// edit can supply a missing one.
func (p *processor) keyOfLetter(ctx context.Context, l *letters.Letter) (dedup.Key, error) {
	read := func(topic string, guess Delivery) (key dedup.Key, err error) {
		w := &watched{Context: p.reenact(ctx, l, topic, guess)}
		if key, err = p.keyOf(withContext(w, l.Original())); err != nil && l.Edited() {
			key, err = p.keyOf(withContext(w, l.Message()))
		}
		if w.missed.Load() != nil {
			return dedup.Key{Consumer: p.Name}, errKeyOfDelivery
		}
		return key, err
	}

	// Two guesses that differ in all that is unknown show whether the key depends on any of it.
	one := Delivery{Attempt: 1, BrokerID: "a", OrderingKey: l.OrderingKey, SentAt: time.Unix(0, 0)}
	two := Delivery{Attempt: 2, BrokerID: "b", SentAt: time.Now()}
	if l.Metadata[wire.OrderingKey] == "" {
		two.OrderingKey = l.OrderingKey
	}

	key, err := read(p.Topic, one)
	if l.Arrival != nil || err != nil {
		return key, err
	}
	// Another replica may have given the consumer another topic.
	if l.KeyConfirmed && key != l.Key && l.Source != p.Topic {
		if parked, _ := read(l.Source, one); parked == l.Key {
			return l.Key, nil
		}
	}
	if other, _ := read(p.Topic, two); other != key {
		return dedup.Key{Consumer: p.Name}, errKeyOfDelivery
	}
	return key, nil
}
