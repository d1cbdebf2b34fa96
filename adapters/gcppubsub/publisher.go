package gcppubsub

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/lineage"
)

// PublisherConfig configures a Publisher. The zero value works.
type PublisherConfig struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Timeout bounds the sending of one batch, retries included. The default is
	// 30 seconds.
	Timeout time.Duration
}

// Publisher sends messages to Pub/Sub topics. It is safe for concurrent use,
// and concurrent calls share batches of messages that have no ordering key.
//
// It never creates a topic: a new topic has no subscription, so Pub/Sub would
// accept the messages and drop them.
type Publisher struct {
	client *pubsub.Client
	config PublisherConfig
	calls  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	senders map[string]*sender // by the topic's full name
}

var _ message.Publisher = (*Publisher)(nil)

// NewPublisher checks config. It makes no call to Pub/Sub, and never closes the
// client.
func NewPublisher(client *pubsub.Client, config PublisherConfig) (*Publisher, error) {
	if client == nil {
		return nil, errNoClient
	}
	if config.Timeout = cmp.Or(config.Timeout, 30*time.Second); config.Timeout < 0 {
		return nil, fmt.Errorf("gcppubsub: PublisherConfig.Timeout is %s, and must be positive", config.Timeout)
	}
	return &Publisher{client: client, config: config, senders: map[string]*sender{}}, nil
}

// Publish sends messages to a topic, given by ID or full name, and returns nil
// once Pub/Sub has accepted them all. If one is over the limits, none is sent.
// After any other error some may have been, but never one that comes after a
// failed message of its ordering key. A key needs no resuming.
//
// Passing failures are retried. The end of a message's context does not stop it,
// since middleware often publishes a message whose context has ended.
//
// A message that a handler sends back to its own subscription's topic reaches that
// subscription with a key of its own, if it has that of the message being handled.
// The messages are left as they are.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	s, err := p.begin(topic)
	if err == nil {
		defer p.calls.Done()
		err = lineage.Publish(destination(s.topic), messages, s.publish)
	}
	if err != nil {
		return fmt.Errorf("gcppubsub: publish to %q: %w", topic, err)
	}
	return nil
}

// begin counts a call, unless it fails.
func (p *Publisher) begin(topic string) (*sender, error) {
	name, err := fullName(p.client, "topic", topic)
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the publisher is closed")
	}
	if p.senders[name] == nil {
		p.senders[name] = newSender(p.client.TopicAdminClient, name, p.config.Timeout)
	}
	p.calls.Add(1)
	return p.senders[name], nil
}

// Close waits for the calls of Publish under way, and refuses later ones.
func (p *Publisher) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.calls.Wait()
	return nil
}
