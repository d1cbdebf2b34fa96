package awssns

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/oncemill/oncemill/adapters/internal/broker/amazon"
	"github.com/oncemill/oncemill/adapters/internal/broker/batch"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/wire"
)

// batchBytes is what a topic takes in one call, unless its MaximumMessageSize was changed.
const batchBytes = 256 << 10

// PublisherConfig configures a Publisher. The zero value works.
type PublisherConfig struct {
	// AccountID owns the topics that are given by name, which are in the client's
	// region. Without it, a topic must be an ARN.
	AccountID string

	// Timeout bounds each call to SNS. The default is 10 seconds.
	Timeout time.Duration

	// Packable reports whether no subscription's filter policy reads a metadata entry.
	// A message has room for 10 attributes. Past that, such entries are packed into one,
	// where a filter cannot see them. If it is nil, only traces and the entries of
	// oncemill and Watermill are, and a message that still has too many is refused.
	Packable func(name string) bool
}

// Publisher sends messages to SNS topics. It is safe for concurrent use, and
// concurrent calls share batches.
//
// It never creates a topic: a new topic has no subscription, so SNS would accept the
// messages and drop them.
type Publisher struct {
	client  *sns.Client
	config  PublisherConfig
	senders batch.Senders[*amazon.Sender]
}

var _ message.Publisher = (*Publisher)(nil)

// NewPublisher checks config. It makes no call to SNS.
func NewPublisher(client *sns.Client, config PublisherConfig) (*Publisher, error) {
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	switch {
	case client == nil:
		return nil, errors.New("awssns: the SNS client is nil")
	case config.Timeout < 0:
		return nil, fmt.Errorf("awssns: PublisherConfig.Timeout is %s, and must be positive", config.Timeout)
	case config.AccountID != "" && !accountPattern.MatchString(config.AccountID):
		return nil, errors.New("awssns: PublisherConfig.AccountID must be 12 digits")
	}
	return &Publisher{client: client, config: config}, nil
}

// Publish sends messages to a topic, given by ARN or name, and returns nil once SNS has
// accepted them all. If one is over 1 MiB or has too many attributes, none is sent. After
// any other error some may have been, but on a FIFO topic never one that comes after a
// failed message of its group.
//
// Passing failures are retried. The end of a message's context does not stop it,
// since middleware often publishes a message whose context has ended.
//
// If a handler publishes a message with the key of the one being handled, and the topic
// feeds its own queue, that queue alone gets it with a key of its own. The messages are
// left as they are.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	t, err := findTopic(p.client, topic, p.config.AccountID)
	if err == nil {
		err = p.senders.Use(t.arn, func() (*amazon.Sender, error) { return p.newSender(t), nil },
			func(s *amazon.Sender) error { return lineage.Publish(t, messages, s.Publish) })
	}
	if errors.Is(err, wire.ErrNoRoom) {
		err = fmt.Errorf("%w: SNS delivers 10 to a queue, and the UUID is one. Send fewer entries, "+
			"or name in PublisherConfig.Packable those that no filter policy reads", err)
	}
	if err != nil {
		return fmt.Errorf("awssns: publish to %q: %w", topic, err)
	}
	return nil
}

func (p *Publisher) newSender(t topic) *amazon.Sender {
	return amazon.NewSender(amazon.Target{
		Service:    "SNS",
		FIFO:       t.isFIFO(),
		Packing:    packing(p.config.Packable),
		Adapt:      func(msg *message.Message) *message.Message { return withFixedKey(lineage.WithOldKey(msg, t.arn)) },
		BatchBytes: batchBytes,
		Timeout:    p.config.Timeout,
		Send:       t.send,
	})
}

// Close waits for the calls of Publish under way, and refuses later ones.
func (p *Publisher) Close() error { return p.senders.Close() }
