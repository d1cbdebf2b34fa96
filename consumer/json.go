package consumer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/tidwall/gjson"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/lineage"
	"github.com/oncemill/oncemill/internal/wire"
)

// JSON returns a handler that decodes the event with encoding/json and passes it
// to handle, with the message's context.
//
// It looks inside SNS, EventBridge and CloudEvents envelopes, as keys do. A struct
// that asks for an envelope, with a field such as Detail, Data or Message, gets
// that envelope. A map, an interface or a [json.RawMessage] gets the payload as it
// came. A type's own UnmarshalJSON may be called several times for a message, also
// with parts of it, to find out what it reads.
//
// A payload that does not decode, is null, or has members of which none fits the
// struct is a permanent error. So is one for which it is unclear which layer the
// struct means.
func JSON[T any](handle func(ctx context.Context, event T) error) message.NoPublishHandlerFunc {
	target := shapeOf(reflect.TypeFor[T]())
	return func(msg *message.Message) error {
		var event T
		if err := target.decode(msg, &event); err != nil {
			return notJSONOf[T](err)
		}
		return handle(cqrs.CtxWithOriginalMessage(msg.Context(), msg), event)
	}
}

func notJSONOf[T any](err error) error {
	return dedup.Permanent(fmt.Errorf("consumer: the payload is not the JSON of a %v: %w", reflect.TypeFor[T](), err))
}

// decode reads the layer of msg that the type means, into a pointer to a value of it.
func (s shape) decode(msg *message.Message, into any) error {
	if s.takesAnything {
		return unmarshal(msg.Payload, into)
	}
	contents := contentsOf(msg)
	if contents.Err != nil {
		return contents.Err
	}
	inner := gjson.Result{Type: gjson.String, Raw: string(contents.Payload)} // gjson would read on in what is no JSON
	if contents.JSON {
		inner = gjson.Parse(inner.Raw)
	}
	if !s.list && s.probe != nil && s.count(inner) == 0 && s.probe.keepsAll() {
		return unmarshal(msg.Payload, into)
	}
	layer, err := s.layerIn(contents.Envelopes, inner)
	if err != nil {
		return err
	}

	data, isEvent := contents.Payload, layer == len(contents.Envelopes)
	switch {
	case layer == 0:
		data = msg.Payload // with its space, which a signature may cover
	case !isEvent:
		data = []byte(contents.Envelopes[layer].Document.Raw)
	}
	if err := unmarshal(data, into); err != nil || !isEvent {
		return err
	}
	return s.check(inner)
}

// contentsOf spares a plain payload another pass, if it is still as the middleware saw it.
func contentsOf(msg *message.Message) wire.Contents {
	if p, ok := lineage.FromContext(msg.Context()); ok && p.Contents.JSON && len(p.Contents.Envelopes) == 0 && bytes.Equal(p.Message.Payload, msg.Payload) {
		return p.Contents
	}
	return wire.Open(msg)
}

// unmarshal says what is wrong without quoting the payload, as the errors of
// encoding/json may.
func unmarshal(data []byte, into any) error {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if string(bytes.TrimSpace(data)) == "null" {
		return errNull
	}
	err := json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid syntax at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Errorf("the %s at .%s does not fit %s", kind, mismatch.Field, mismatch.Type)
	}
	if err != nil {
		return fmt.Errorf("a field refused its value with a %T", err)
	}
	return nil
}
