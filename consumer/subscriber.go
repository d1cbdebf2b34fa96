package consumer

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Pauser is a subscriber that can stop fetching for a while.
type Pauser interface {
	// Pause stops asking the broker for messages. Those already fetched are
	// kept leased and may still be delivered. It does not block, and calls do
	// not nest.
	Pause(topic string)

	// Resume undoes Pause. It does not block.
	Resume(topic string)
}

// Drainer is a subscriber that can end a subscription in good order.
type Drainer interface {
	// Drain stops fetching and gives the broker back, at once, what was not yet
	// delivered. It blocks until each delivered message is acked or nacked, or
	// until ctx ends, when it gives those back too. Before it returns, it sends
	// the pending acks and closes the channel.
	//
	// Under a Worker, oncemill's subscribers do not give back a message on its last delivery,
	// which the broker would dead-letter. They deliver it, for the Worker to store.
	Drain(ctx context.Context, topic string) error
}

// Delayer is a subscriber whose broker can hold a nacked message back.
type Delayer interface {
	// DelayRedelivery sets how long after its coming Nack msg is delivered
	// again; zero means at once. It does not block. It reports false if it
	// cannot do so for this message.
	DelayRedelivery(msg *message.Message, delay time.Duration) bool
}

// FailureReporter is a subscriber that can say why it closed a channel.
type FailureReporter interface {
	// Err returns the error that ended the latest subscription to topic for
	// good, or nil if it is running or was ended by its user.
	Err(topic string) error
}

// RetentionReporter is a subscriber that knows how long its broker keeps
// messages. A Worker keeps keys for longer than that.
type RetentionReporter interface {
	// Retention asks the broker. A Worker calls it once, at the start, and assumes 31
	// days if it fails.
	Retention(ctx context.Context, topic string) (time.Duration, error)
}
