package wire

import (
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// BackEntry holds a [Back]: its fields in order, with spaces between them. The format
// cannot change.
const BackEntry = "_oncemill_back"

// Back has both keys of a message that a handler has published to its own Pub/Sub topic.
// The topic's other subscriptions must go on seeing the old one, or they would apply the
// event again.
type Back struct {
	Topic        string
	Subscription string
	NewID        string
	OldID        string
}

// BackIn returns the zero Back if metadata has none.
func BackIn(metadata message.Metadata) Back {
	fields := strings.SplitN(metadata[BackEntry], " ", 4)
	if len(fields) < 4 {
		return Back{}
	}
	return Back{fields[0], fields[1], fields[2], fields[3]}
}

func (b Back) String() string {
	return b.Topic + " " + b.Subscription + " " + b.NewID + " " + b.OldID
}
