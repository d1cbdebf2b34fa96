package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/tidwall/gjson"
)

// This file looks inside the wrappers that SNS, EventBridge and
// structured CloudEvents put around an event. Keys and fingerprints are made
// from what it finds, so what counts as an envelope can never change.

// maxDepth bounds the work on a hostile payload: each envelope is one more
// pass over it.
const maxDepth = 8

var errDepth = fmt.Errorf("the payload is wrapped in more than %d envelopes", maxDepth)

// Contents is a message seen through its envelopes.
type Contents struct {
	// Metadata is the message's own, with any SNS attributes. Do not modify it.
	Metadata message.Metadata

	// Documents are the JSON values met on the way in, outermost first. SNS
	// notifications are left out, since some subscribers remove them. If JSON is true, the last is Payload.
	Documents []gjson.Result

	// Envelopes are all of those around Payload, outermost first.
	Envelopes []Envelope

	// Payload is the innermost payload, without insignificant space if it is JSON.
	Payload []byte

	// JSON is true if Payload is well-formed JSON.
	JSON bool

	// CloudEvent identifies the outermost structured CloudEvent, if there is one.
	// Another inside it is its data, which distinct events may share.
	CloudEvent CloudEvent

	// UUID is a Watermill UUID that came in an SNS envelope.
	UUID string

	// EnvelopeID is the ID of the innermost SNS or EventBridge envelope.
	EnvelopeID string

	// Err names the limit that stopped the search. The other fields then hold
	// what was found before it.
	Err error
}

// Envelope is one wrapper around an event.
type Envelope struct {
	Document gjson.Result

	*Kind

	// Type is the event's type, if the envelope gives one.
	Type string
}

// Kind names, in lower case, the members that an envelope may have.
type Kind struct {
	Content string
	Unique  []string // no event has these
	Common  []string // an event may have these too
}

var (
	sns         = &Kind{"message", []string{"topicarn"}, []string{"type", "messageid", "subject", "timestamp", "messageattributes"}}
	cloudEvent  = &Kind{"data", []string{"specversion", "data_base64"}, []string{"id", "source", "type", "subject", "time", "datacontenttype", "dataschema"}}
	eventBridge = &Kind{"detail", []string{"detail-type"}, []string{"version", "id", "source", "account", "time", "region", "resources"}}
)

// IsCloudEvent reports whether k is that of a structured CloudEvent.
func (k *Kind) IsCloudEvent() bool { return k == cloudEvent }

// CloudEvent is the pair that the CloudEvents specification makes unique.
type CloudEvent struct{ Source, ID string }

// open is [Open] without a [Memo].
func open(msg *message.Message) Contents {
	c := Contents{Metadata: msg.Metadata, Payload: msg.Payload, UUID: msg.Metadata[SNSUUID]}
	for range maxDepth + 1 {
		var compact []byte
		if compact, c.Err = compactJSON(c.Payload); compact == nil {
			return c
		}
		if !c.enter(gjson.ParseBytes(compact)) {
			c.Payload, c.JSON = compact, true
			return c
		}
	}
	c.Err = errDepth
	return c
}

// enter records document and, if it is an envelope, moves on to what it holds.
func (c *Contents) enter(document gjson.Result) bool {
	if !mayBeEnvelope(document) {
		c.Documents = append(c.Documents, document)
		return false
	}
	if isSNS(document) {
		inner := published(c.Metadata, document)
		c.Metadata, c.Payload, c.UUID = inner.Metadata, inner.Payload, cmp.Or(c.UUID, inner.UUID)
		c.EnvelopeID = text(document, "MessageId")
		c.Envelopes = append(c.Envelopes, Envelope{Document: document, Kind: sns})
		return true
	}

	c.Documents = append(c.Documents, document)
	id, source := scalar(document, "id"), text(document, "source")
	switch {
	case id == "" || source == "":
		return false
	case scalar(document, "specversion") != "":
		c.CloudEvent = cmp.Or(c.CloudEvent, CloudEvent{Source: source, ID: id})
		c.Envelopes = append(c.Envelopes, Envelope{document, cloudEvent, text(document, "type")})
		c.Payload = cloudEventData(document)
		return true
	case text(document, "detail-type") != "" && document.Get("detail").Exists():
		c.EnvelopeID = id
		c.Envelopes = append(c.Envelopes, Envelope{document, eventBridge, text(document, "detail-type")})
		c.Payload = []byte(document.Get("detail").Raw)
		return true
	default:
		return false
	}
}

// mayBeEnvelope spares most payloads a search for each of an envelope's members.
func mayBeEnvelope(document gjson.Result) bool {
	if raw := document.Raw; !strings.Contains(raw, `"TopicArn"`) && !strings.Contains(raw, `"source"`) && !strings.Contains(raw, `\`) {
		return false
	}
	for name := range document.ForEach {
		if name.Str == "TopicArn" || name.Str == "source" {
			return true
		}
	}
	return false
}

// cloudEventData gives the bytes that binary mode would have sent as the body.
func cloudEventData(event gjson.Result) []byte {
	if encoded := text(event, "data_base64"); encoded != "" {
		if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return decoded
		}
		return []byte(encoded)
	}

	data := event.Get("data")
	contentType := strings.ToLower(cmp.Or(text(event, "datacontenttype"), "application/json"))
	if data.Type == gjson.String && !strings.Contains(contentType, "json") {
		return []byte(data.Str)
	}
	return []byte(data.Raw)
}

// UnwrapSNS turns an SNS notification into the message that was published to
// the topic, and leaves any other message alone. The message's key is the same
// before and after.
func UnwrapSNS(msg *message.Message) {
	compact, _ := compactJSON(msg.Payload) // what is not JSON is no notification
	document := gjson.ParseBytes(compact)
	if !isSNS(document) {
		return
	}

	inner := published(msg.Metadata, document)
	msg.Metadata, msg.Payload = inner.Metadata, inner.Payload
	if inner.UUID == "" {
		msg.UUID = text(document, "MessageId")
		return
	}

	msg.UUID = inner.UUID
	if msg.Metadata[SNSUUID] == "" && Open(msg).EnvelopeID != "" {
		msg.Metadata[SNSUUID] = inner.UUID
	}
}

func isSNS(document gjson.Result) bool {
	return text(document, "Type") == "Notification" &&
		text(document, "MessageId") != "" &&
		text(document, "TopicArn") != "" &&
		document.Get("Message").Type == gjson.String
}

// published returns the message in a notification, with the entries of outer added. Those
// win: they were set later, by whoever passed the notification on. Its UUID is Watermill's,
// or empty.
func published(outer message.Metadata, notification gjson.Result) *message.Message {
	msg := &message.Message{Metadata: make(message.Metadata, len(outer)), Payload: []byte(text(notification, "Message"))}
	if attributes := notification.Get("MessageAttributes"); attributes.IsObject() {
		for name, attribute := range attributes.ForEach {
			switch {
			case name.Str == UUID:
				msg.UUID = attributeValue(attribute)
			case msg.Metadata[name.Str] == "":
				msg.Metadata[name.Str] = attributeValue(attribute)
			}
		}
	}
	if query, parts := queryIn(msg.Metadata); query.Has(snsField) {
		unpack(msg, query, parts)
	}
	for name, value := range outer {
		msg.Metadata[name] = cmp.Or(value, msg.Metadata[name])
	}
	return msg
}

// attributeValue gives the bytes that raw delivery would have given.
func attributeValue(attribute gjson.Result) string {
	value := scalar(attribute, "Value")
	if text(attribute, "Type") == "Binary" {
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
			return string(decoded)
		}
	}
	return value
}

var (
	byteOrderMark = []byte("\ufeff")

	errJSONDepth = errors.New("the payload's JSON is nested more than 10,000 levels deep")
)

// compactJSON returns payload without insignificant space, or nil if it is not
// JSON. gjson accepts malformed input and recurses without limit, so it sees only
// what has passed here.
func compactJSON(payload []byte) ([]byte, error) {
	var compact bytes.Buffer
	err := json.Compact(&compact, bytes.TrimPrefix(payload, byteOrderMark))
	switch {
	case err == nil:
		return compact.Bytes(), nil
	case strings.HasSuffix(err.Error(), "exceeded max depth"):
		return nil, errJSONDepth
	default:
		return nil, nil
	}
}

// text returns the named member of an object if it is a string.
func text(object gjson.Result, name string) string {
	if !object.IsObject() {
		return ""
	}
	return object.Get(name).Str
}

// scalar returns the named member of an object as [Scalar] does.
func scalar(object gjson.Result, name string) string {
	if !object.IsObject() {
		return ""
	}
	return Scalar(object.Get(name))
}

// Scalar returns a JSON string's text or a number's exact digits, and "" for
// any other value.
func Scalar(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}
