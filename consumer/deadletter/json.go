package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/letters"
)

// record is a letter in JSON. Exported files hold it, so fields are only added.
type record struct {
	Format int   `json:"format,omitzero"`
	ID     int64 `json:"id"`

	Verdict    Verdict `json:"verdict,omitzero"`
	Outcome    Outcome `json:"outcome,omitzero"`
	Reason     Reason  `json:"reason,omitzero"`
	FollowUps  bool    `json:"follow_ups,omitzero"`
	Sends      *bool   `json:"sends,omitzero"`
	HeldBackBy int64   `json:"held_back_by,omitzero"`
	State      State   `json:"state"`

	Consumer     string `json:"consumer"`
	Scope        text   `json:"scope,omitzero"`
	Key          text   `json:"key"`
	KeyConfirmed bool   `json:"key_confirmed"`

	Source      text `json:"source"`
	UUID        text `json:"uuid"`
	UUIDChanged bool `json:"uuid_changed,omitzero"`
	OrderingKey text `json:"ordering_key,omitzero"`

	Arrival *letters.Arrival `json:"arrival,omitzero"`

	// BinaryMetadata holds the entries whose names are not UTF-8.
	Metadata       map[string]text `json:"metadata"`
	BinaryMetadata [][2]text       `json:"binary_metadata,omitzero"`

	Attempts   int  `json:"attempts"`
	FirstError text `json:"first_error"`
	LastError  text `json:"last_error"`

	SentAt        time.Time `json:"sent_at,omitzero"`
	SentBy        time.Time `json:"sent_by,omitzero"` // orders the letter, if SentAt is missing or only a bound
	FirstFailedAt time.Time `json:"first_failed_at,omitzero"`
	ParkedAt      time.Time `json:"parked_at,omitzero"`
	DueAt         time.Time `json:"due_at,omitzero"`
	ClosedAt      time.Time `json:"closed_at,omitzero"`

	Size          int64  `json:"size"`
	Edited        bool   `json:"edited,omitzero"`
	Payload       *text  `json:"payload,omitzero"`
	EditedPayload *text  `json:"edited_payload,omitzero"`
	Digest        []byte `json:"digest,omitzero"`
}

func newRecord(l Letter) record {
	r := record{
		ID:            l.ID,
		Outcome:       l.Outcome,
		State:         l.State,
		Consumer:      l.Key.Consumer,
		Scope:         text(l.Key.Scope),
		Key:           text(l.Key.ID),
		KeyConfirmed:  l.KeyConfirmed,
		Source:        text(l.Source),
		UUID:          text(l.UUID),
		OrderingKey:   text(l.OrderingKey),
		Metadata:      make(map[string]text, len(l.Metadata)),
		Attempts:      l.Attempts,
		FirstError:    text(l.FirstError),
		LastError:     text(l.LastError),
		SentAt:        l.SentAt.UTC(),
		FirstFailedAt: l.FirstFailedAt.UTC(),
		ParkedAt:      l.ParkedAt.UTC(),
		DueAt:         l.DueAt.UTC(),
		ClosedAt:      l.ClosedAt.UTC(),
		Size:          l.Size,
		Edited:        l.Edited,
	}
	for _, name := range slices.Sorted(maps.Keys(l.Metadata)) {
		if utf8.ValidString(name) {
			r.Metadata[name] = text(l.Metadata[name])
		} else {
			r.BinaryMetadata = append(r.BinaryMetadata, [2]text{text(name), text(l.Metadata[name])})
		}
	}
	if l.Payload != nil {
		r.Payload = new(text(l.Payload))
		if l.Edited {
			r.EditedPayload = new(text(l.EditedPayload))
		}
	}
	return r
}

func (r record) metadata() message.Metadata {
	metadata := make(message.Metadata, len(r.Metadata))
	for name, value := range r.Metadata {
		metadata[name] = string(value)
	}
	for _, entry := range r.BinaryMetadata {
		metadata[string(entry[0])] = string(entry[1])
	}
	return metadata
}

// marshal escapes every control character, so the JSON is safe on a terminal.
// encoding/json leaves those from DEL upward.
func (r record) marshal() ([]byte, error) {
	data, err := json.Marshal(r)
	isControl := func(c rune) bool { return c >= 0x7f && unicode.In(c, unicode.Cc, unicode.Bidi_Control) }
	if err != nil || !bytes.ContainsFunc(data, isControl) {
		return data, err
	}
	var escaped []byte
	for _, c := range string(data) {
		if isControl(c) {
			escaped = fmt.Appendf(escaped, `\u%04x`, c)
		} else {
			escaped = utf8.AppendRune(escaped, c)
		}
	}
	return escaped, nil
}

// MarshalJSON returns one flat object, whose fields `oncemill help json` lists. Text
// that is not UTF-8 becomes {"base64": "..."}.
func (l Letter) MarshalJSON() ([]byte, error) { return newRecord(l).marshal() }

// MarshalJSON returns the letter's object, with the verdict added.
func (p Preview) MarshalJSON() ([]byte, error) {
	r := newRecord(p.Letter)
	r.Verdict, r.Reason, r.FollowUps, r.Sends, r.HeldBackBy = p.Verdict, p.Reason, p.FollowUps, &p.Sends, p.HeldBackBy
	return r.marshal()
}

// MarshalJSON returns the letter's object, with the outcome of this replay.
func (r Result) MarshalJSON() ([]byte, error) {
	result := newRecord(r.Letter)
	result.Outcome, result.Reason = r.Outcome, r.Reason
	return result.marshal()
}

// text is any bytes. As a JSON string, those that are not UTF-8 would be lost.
type text string

type encodedText struct {
	Base64 []byte `json:"base64"`
}

func (t text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(encodedText{[]byte(t)})
}

var errNotText = errors.New(`a payload, key or other text must be a JSON string or {"base64": "..."}`)

func (t *text) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(t)) == nil {
		return nil
	}
	var encoded encodedText
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&encoded) != nil || encoded.Base64 == nil {
		return errNotText
	}
	*t = text(encoded.Base64)
	return nil
}
