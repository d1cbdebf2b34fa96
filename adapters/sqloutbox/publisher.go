package sqloutbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	watermillsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/wire"
)

const (
	maxTopicBytes   = 1024
	maxMessageBytes = 16 << 20

	// insertRows keeps the statements that a connection has to prepare few, and
	// insertBytes keeps one of several rows within what any server takes.
	insertRows  = 16
	insertBytes = 1 << 20
)

// The middleware rolls back and acks a message that an inner PoisonQueue has
// taken, so accepting it would lose it.
var errPoisoned = errors.New("a poisoned message would be rolled back with its handler's transaction: " +
	"give PoisonQueue the broker's publisher, and add it before dedup.Middleware")

// Publisher writes messages to the outbox, in the transaction that their context
// carries. It is safe for concurrent use, so one serves a whole program.
type Publisher struct {
	store  *engine.Store
	closed atomic.Bool
}

var _ message.Publisher = (*Publisher)(nil)

// PublisherConfig configures [NewPublisher]. It has no settings.
type PublisherConfig struct {
	_ [0]func() // not comparable, so it can gain fields of any type
}

// NewPublisher makes no call to the database.
func NewPublisher(store Store, _ PublisherConfig) (*Publisher, error) {
	core, err := engineOf(store)
	if err != nil {
		return nil, err
	}
	return &Publisher{store: core}, nil
}

// Publish adds messages to the transaction in their context: a handler's, or one
// from [WithPgxTx] or [WithSQLTx]. It never writes outside one. If the messages
// have none, or have different ones, it returns an error and writes nothing.
//
// The topic is the one that the relay will publish to. A topic over 1,024 bytes
// and a message over 16 MiB are permanent errors.
//
// On MySQL, it waits for any other open transaction that has published under the
// same topic and ordering key.
//
// The messages are left as they are. The stored copy carries the context's
// trace, and a deduplication_id if it has no key or has that of the message
// being handled.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	if err := p.publish(topic, messages); err != nil {
		return fmt.Errorf("sqloutbox: publish to %.200q: %w", topic, err)
	}
	return nil
}

func (p *Publisher) publish(topic string, messages []*message.Message) error {
	if p.closed.Load() {
		return watermillsql.ErrPublisherClosed
	}
	tx, err := p.check(topic, messages)
	if err != nil || len(messages) == 0 {
		return err
	}

	schema := p.store.Schema()
	inner, err := watermillsql.NewPublisher(tx, watermillsql.PublisherConfig{SchemaAdapter: schemaAdapter{schema, topic}}, nil)
	if err != nil {
		return err
	}
	if err := p.probe(messages[0].Context(), tx); err != nil {
		return err
	}
	copies := make([]*message.Message, len(messages))
	for i, msg := range messages {
		copies[i] = keyed(msg)
	}
	for _, s := range schema.Own().Outbox.Reserve(schema, sharedLanes(topic, copies)) {
		if _, err := tx.ExecContext(messages[0].Context(), s.SQL, s.Args...); err != nil {
			return err
		}
	}
	for len(copies) > 0 {
		n := fitting(copies)
		if err := inner.Publish("outbox", copies[:n]...); err != nil {
			return err
		}
		copies = copies[n:]
	}
	return nil
}

// probe keeps a message from committing by itself, without the work that the database has rolled back.
// The store watches a handler's transaction for that already.
func (p *Publisher) probe(ctx context.Context, tx watermillsql.ContextExecutor) error {
	if _, watched := tx.(handlerTx); watched {
		return nil
	}
	err := p.store.Schema().Own().Outbox.Probe(func(statement string) error {
		_, err := tx.ExecContext(ctx, statement)
		return err
	})
	if err != nil {
		return fmt.Errorf("the transaction may be over, as after a deadlock: roll it back and start again: %w", err)
	}
	return nil
}

// sharedLanes returns those of the messages that have an ordering key, sorted.
func sharedLanes(topic string, messages []*message.Message) (lanes []string) {
	for _, msg := range messages {
		if key := msg.Metadata.Get(wire.OrderingKey); key != "" {
			lanes = append(lanes, laneOf(topic, key))
		}
	}
	slices.Sort(lanes)
	return slices.Compact(lanes)
}

// fitting returns how many of the messages go in the next statement.
func fitting(messages []*message.Message) int {
	bytes := 0
	for n, msg := range messages {
		if bytes += sizeOf(msg); n == insertRows || n > 0 && bytes > insertBytes {
			return n
		}
	}
	return len(messages)
}

// check returns the messages' transaction, if all of them can be written.
func (p *Publisher) check(topic string, messages []*message.Message) (shared watermillsql.ContextExecutor, err error) {
	if topic == "" || len(topic) > maxTopicBytes || !utf8.ValidString(topic) || strings.Contains(topic, "\x00") {
		return nil, dedup.Permanent(fmt.Errorf("a topic must be 1 to %d bytes of UTF-8, without NUL", maxTopicBytes))
	}
	for _, msg := range messages {
		if msg == nil {
			return nil, errors.New("a message is nil")
		}
		tx, err := transaction(msg.Context(), p.store)
		if err == nil {
			err = lineage.CheckOrphan(msg.Context(), msg)
		}
		switch size := sizeOf(msg); {
		case err != nil:
			return nil, fmt.Errorf("message %.200q: %w", msg.UUID, err)
		case shared != nil && tx != shared:
			return nil, errors.New("the messages' contexts have different transactions: publish them in separate calls")
		case poisoned(msg) && p.store.Running(msg.Context()) != nil:
			return nil, errPoisoned
		case size > maxMessageBytes:
			return nil, dedup.Permanent(fmt.Errorf("message %.200q is %d bytes; the limit is %d", msg.UUID, size, maxMessageBytes))
		}
		shared = tx
	}
	return shared, nil
}

// poisoned reports whether Watermill's PoisonQueue has marked msg.
func poisoned(msg *message.Message) bool {
	_, marked := msg.Metadata[wire.PoisonReason]
	return marked
}

func sizeOf(msg *message.Message) int {
	size := len(msg.UUID) + len(msg.Payload)
	for name, value := range msg.Metadata {
		size += len(name) + len(value)
	}
	return size
}

// keyed returns the copy to store. Without a key, a consumer would go by the
// broker's ID, which is new each time that a relay sends the message.
func keyed(msg *message.Message) *message.Message {
	child := lineage.FollowUp(msg.Context(), msg)
	if child.UUID == "" {
		if key, err := identity.Default(child, wire.Open(child)); err == nil && key.ID == "" {
			child.Metadata.Set(wire.DeduplicationID, rand.Text())
		}
	}
	return child
}

// Close makes later calls of Publish fail. It ends no transaction.
func (p *Publisher) Close() error {
	p.closed.Store(true)
	return nil
}
