package consumer

import (
	"cmp"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/wire"
)

// live is a message as the broker has delivered it.
type live struct {
	msg *message.Message
	key dedup.Key
	Delivery

	line   string // its ordering key, if it is to stay behind that key's letters
	copyOf int64  // the first of those, if that is of the same event
	shared bool   // other handlers have this delivery too

	// noWayBack is set if it must be acked, as a letter if need be. Left at the broker, it would hold
	// up messages that need not wait for it, or be overtaken by those that must.
	noWayBack bool

	// leads is set if nobody has said what it is in order with, and that may be all that follows, as
	// in a Kafka partition. Only holding those up keeps their order.
	leads bool

	// The broker's bounds, or zero. They are left so where there is nowhere else to put a message.
	limit   int
	expires time.Duration
}

// assumedExpiry stands in for a retention that is unknown. Both brokers default to several days.
const assumedExpiry = 24 * time.Hour

// receive fails if the handler's OrderingKey panics.
func (s pass) receive(msg *message.Message, key dedup.Key) (m live, err error) {
	m = live{msg: msg, key: key, shared: s.stepsAside}
	delivery, described := DeliveryFromContext(s.ctx)
	if m.Delivery = delivery; s.letters == nil {
		return m, nil
	}

	queue := queueOf(s.ctx)
	m.limit, m.expires = queue.MaxDeliveries, cmp.Or(queue.Expires, assumedExpiry)

	var loose bool
	m.line, loose, err = s.lineOf(s.ctx, msg)
	serial, orderKnown := s.isSerial(queue), s.AllowReordering || s.OrderingKey != nil || m.line != ""
	m.noWayBack = !s.BlockOrderingKey && (serial && orderKnown || loose)
	m.leads = serial && !orderKnown && !described && !m.shared
	return m, err
}

// lineOf returns the ordering key that msg goes by, if any. It is loose if the broker does not
// hold that key's later messages back until msg is acked.
func (p *processor) lineOf(ctx context.Context, msg *message.Message) (line string, loose bool, err error) {
	delivery, _ := DeliveryFromContext(ctx)
	queue := queueOf(ctx)
	switch {
	case p.AllowReordering:
	case p.OrderingKey != nil:
		err = guard(func() error {
			line = p.OrderingKey(withContext(ctx, plainCopy(msg)))
			return nil
		})
	case p.BlockOrderingKey, p.isSerial(queue):
		line = cmp.Or(delivery.OrderingKey, msg.Metadata[wire.OrderingKey])
	case !queue.Unordered:
		line = delivery.OrderingKey
	}
	return line, line != "" && (queue.Unordered || line != delivery.OrderingKey), err
}

// isSerial reports whether the subscriber may deliver nothing more until a message is acked.
// oncemill's own go on, even if a wrapper hides their methods.
func (p *processor) isSerial(queue origin.Queue) bool {
	_, delays := p.Subscriber.(Delayer)
	return p.Subscriber != nil && !delays && queue.System == ""
}

func queueOf(ctx context.Context) origin.Queue {
	if reader, ok := origin.FromContext(ctx); ok {
		return reader.Queue
	}
	return origin.Queue{}
}

// isLast reports whether m must not go back to the broker. That leaves one delivery to spare,
// for an ack that is lost, or a replica that stops with m fetched.
func (m *live) isLast() bool { return m.limit > 0 && m.Attempt > 0 && m.Attempt >= m.limit-1 }

// isFinal reports whether this is the spare one.
func (m *live) isFinal() bool { return m.limit > 1 && m.Attempt == m.limit }

// mayGoBack reports whether the handler may leave m at the broker for another try.
func (m *live) mayGoBack() bool { return !m.isLast() && !m.shared && !m.noWayBack }

// mayWaitAtBroker also needs the broker to keep m for a while yet.
func (m *live) mayWaitAtBroker() bool {
	return m.mayGoBack() && (m.SentAt.IsZero() || time.Since(m.SentAt) < m.expires/2)
}

// event is the same for all copies of m, also if they have no key.
func (m *live) event() dedup.Key {
	key := m.key
	if key.ID == "" {
		key.ID = string(letters.CopyDigest(key.Consumer, m.msg))
	}
	return key
}

// count returns a new addition to the failures or crashes of m.
func (m *live) count() letters.Count {
	count := letters.NewCount(m.countedAs())
	count.EventID = m.event().ID
	return count
}

// countedAs returns the key under which the failures of m are counted, apart from those of other copies.
func (m *live) countedAs() dedup.Key {
	key := m.event()
	key.ID = identity.Derive("copy", key.ID, cmp.Or(m.BrokerID, m.msg.Metadata[wire.GoogleMessageID], m.msg.UUID))
	return key
}
