package gcppubsub

import (
	"path"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/envelope"
	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/wire"
)

const (
	// backKey carries the new key of a message that a handler has published to its own
	// topic. The topic's other subscriptions must go on seeing the old key, or they would
	// apply the event again. The value is the new key, a digest of the old one, and the
	// subscription's full name, with spaces between them. It cannot change.
	backKey = "_oncemill_back"

	// deadLetterSource is the ID of the subscription that gave a message up.
	deadLetterSource = "CloudPubSubDeadLetterSourceSubscription"
)

// destination is a topic's full name, as package lineage needs it.
type destination string

// Feeds is unsure without the right to read the subscription, and where the projects
// differ, since one may be the other's number.
func (d destination) Feeds(q origin.Queue) (may, sure bool) {
	isSubscription := strings.HasPrefix(q.Name, "projects/")
	return isSubscription && (q.Topic == "" || path.Base(q.Topic) == path.Base(string(d))), q.Topic == string(d)
}

func (destination) Rekey(msg *message.Message, q origin.Queue, id string) {
	if oldKeyDigest(msg) == identity.Derive("") {
		msg.Metadata.Set(wire.DeduplicationID, id) // it has no key for others to know it by
		return
	}
	msg.Metadata.Set(backKey, id+" "+oldKeyDigest(msg)+" "+q.Name)
}

// takeBack gives msg the key that was meant for this subscription, or for the one whose
// dead letter it is. The digest keeps an entry that was copied to another event from
// counting.
func takeBack(msg *message.Message, subscription string) {
	fields := strings.Fields(msg.Metadata[backKey])
	if len(fields) != 3 {
		return
	}
	delete(msg.Metadata, backKey)
	id, old, reader := fields[0], fields[1], fields[2]
	if (reader == subscription || path.Base(reader) == path.Base(msg.Metadata[deadLetterSource])) && old == oldKeyDigest(msg) {
		msg.Metadata.Set(wire.DeduplicationID, id)
	}
}

func oldKeyDigest(msg *message.Message) string {
	key, _ := identity.Default(msg, envelope.Open(msg))
	return identity.Derive(key.ID)
}
