package wire

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Memo has [Open] go over a payload once for all who ask. It holds for a message whose context
// is the Memo itself, and is not safe for concurrent use.
type Memo struct {
	context.Context
	payload  []byte
	contents Contents
}

// In returns a memo that knows what m does, for another context.
func (m *Memo) In(ctx context.Context) *Memo { return &Memo{ctx, m.payload, m.contents} }

// Open looks through every envelope around msg, without changing it.
func Open(msg *message.Message) Contents {
	m, remembers := msg.Context().(*Memo)
	if !remembers || len(msg.Payload) == 0 {
		return open(msg)
	}
	if len(m.payload) == len(msg.Payload) && &m.payload[0] == &msg.Payload[0] {
		c := m.contents
		c.Metadata, c.UUID = msg.Metadata, msg.Metadata[SNSUUID]
		return c
	}
	c := open(msg)
	if !slices.ContainsFunc(c.Envelopes, func(e Envelope) bool { return e.Kind == sns }) { // which mixes in the metadata
		m.payload, m.contents = msg.Payload, c
	}
	return c
}
