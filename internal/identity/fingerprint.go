package identity

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/wire"
)

// Digests are only ever compared under one key, so a part of a SHA-256 is plenty.
const (
	sumSize  = 16
	partSize = 8
)

type part [partSize]byte

// Fingerprint tells a copy of an event from another event under the same key. It
// is stored with the key, in the layout that package stored describes.
type Fingerprint struct {
	sum     []byte
	content part   // of the payload, however its JSON is spelled
	named   part   // of what the user says counts, or zero
	types   []part // in order, without repeats
}

// PayloadSum is equal for payloads that differ only in space between JSON tokens.
func PayloadSum(c wire.Contents) []byte {
	sum := sha256.Sum256(c.Payload)
	return sum[:sumSize]
}

// FingerprintOf describes a message. compare is nil, or reads what counts in its
// payload. Without an answer all of it counts, which can only park a copy.
func FingerprintOf(msg *message.Message, c wire.Contents, compare func(*message.Message) (string, error)) Fingerprint {
	f := Fingerprint{sum: PayloadSum(c)}
	f.content = part(f.sum)
	if c.JSON {
		if digest, ok := digestOf(c.Documents[len(c.Documents)-1]); ok {
			f.content = part(digest[:])
		}
	}
	if compare != nil {
		if named, err := compare(msg); err == nil && named != "" {
			f.named = partOf(named)
		}
	}

	for _, name := range wire.TypeEntries {
		f.addType(Entry(c.Metadata, name))
	}
	for _, e := range c.Envelopes {
		f.addType(e.Type)
	}
	slices.SortFunc(f.types, func(a, b part) int { return bytes.Compare(a[:], b[:]) })
	f.types = slices.Compact(f.types)
	return f
}

func (f *Fingerprint) addType(name string) {
	if name != "" {
		f.types = append(f.types, partOf(name))
	}
}

func partOf(text string) part {
	sum := sha256.Sum256([]byte(text))
	return part(sum[:])
}

// ParseFingerprint undoes [Fingerprint.Bytes]. What has another form matches no message.
func ParseFingerprint(stored []byte) Fingerprint {
	if len(stored) == sumSize {
		return Fingerprint{sum: stored, content: part(stored)}
	}
	if len(stored) < sumSize+2*partSize || len(stored)%partSize != 0 {
		return Fingerprint{sum: stored}
	}
	var parts []part
	for chunk := range slices.Chunk(stored[sumSize:], partSize) {
		parts = append(parts, part(chunk))
	}
	return Fingerprint{sum: stored[:sumSize], content: parts[0], named: parts[1], types: parts[2:]}
}

// Bytes returns the form to store, which is the sum alone if that says it all.
func (f Fingerprint) Bytes() []byte {
	if f.content == part(f.sum) && !f.Named() && len(f.types) == 0 {
		return f.sum
	}
	return slices.Concat(f.sum, f.content[:], f.named[:], f.Types())
}

// Matches reports whether both describe one event. The zero Fingerprint, as of a
// key that was stored without one, matches any.
func (f Fingerprint) Matches(other Fingerprint) bool {
	if len(f.sum) == 0 || len(other.sum) == 0 {
		return true
	}
	if f.DiffersInType(other) {
		return false
	}
	return bytes.Equal(f.sum, other.sum) || f.content == other.content || f.Named() && f.named == other.named
}

// DiffersInType reports whether each has a type that the other lacks. One alone is not
// enough, since a route can add a type or drop one, as an envelope does.
func (f Fingerprint) DiffersInType(other Fingerprint) bool {
	return f.hasTypeBeyond(other) && other.hasTypeBeyond(f)
}

func (f Fingerprint) hasTypeBeyond(other Fingerprint) bool {
	return slices.ContainsFunc(f.types, func(t part) bool { return !slices.Contains(other.types, t) })
}

// Named reports whether the user said what counts.
func (f Fingerprint) Named() bool { return f.named != part{} }

// Types is equal for messages that have the same types, and empty for one with none.
func (f Fingerprint) Types() (types []byte) {
	for _, t := range f.types {
		types = append(types, t[:]...)
	}
	return types
}

// Content is equal for copies of an event, whatever their routes.
func (f Fingerprint) Content() string {
	if f.Named() {
		return string(f.named[:])
	}
	return string(f.content[:])
}

// IsPayloadSum reports whether a stored fingerprint is a [PayloadSum] and no more.
func IsPayloadSum(stored []byte) bool { return len(stored) == sumSize }
