package dedup

import (
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/wire"
)

const (
	poisonReport = "oncemill: PoisonQueue is inside the deduplication middleware and hid a failure; " +
		"the handler's writes were rolled back and the message is in the poison topic. " +
		"Add PoisonQueue before dedup.Middleware, so that it is outside"

	earlyAckReport = "oncemill: the message was acked before its commit, so a failure or crash LOSES the event. " +
		"Remove InstantAck and any call of msg.Ack: the router acks after dedup.Middleware has returned"
)

var (
	errPoisoned = errors.New("dedup: an inner PoisonQueue hid the handler's failure")
	errNacked   = errors.New("dedup: the message was nacked before its commit, so the handler's writes were rolled back; " +
		"return an error in place of calling msg.Nack")
)

// hiddenFailure looks for signs that a handler which returned nil has failed.
func hiddenFailure(msg *message.Message) error {
	switch {
	case closed(msg.Nacked()):
		return errNacked
	case wire.Poisoned(msg.Metadata):
		return errPoisoned
	default:
		return nil
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
