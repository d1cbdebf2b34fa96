package consumer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/tidwall/gjson"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/envelope"
)

var errNoMemberFits = errors.New("none of its members is a field of that type")

// JSON returns a handler that decodes the event with encoding/json and passes it
// to handle, with the message's context.
//
// It looks inside SNS, EventBridge and CloudEvents envelopes, as keys do. A struct
// that asks for an envelope, with a field such as Detail, Data or Message, gets
// that envelope. A map, an interface or a [json.RawMessage] gets the payload as it
// came.
//
// A payload that does not decode, is null, or has members of which none fits the
// struct is a permanent error.
func JSON[T any](handle func(ctx context.Context, event T) error) message.NoPublishHandlerFunc {
	target := shapeOf(reflect.TypeFor[T]())
	return func(msg *message.Message) error {
		event, err := decodeEvent[T](target, msg)
		if err != nil {
			return dedup.Permanent(fmt.Errorf("consumer: the payload is not the JSON of a %v: %w", reflect.TypeFor[T](), err))
		}
		return handle(msg.Context(), *event)
	}
}

func decodeEvent[T any](target shape, msg *message.Message) (*T, error) {
	if target.takesAnything {
		return unmarshal[T](msg.Payload)
	}
	contents := envelope.Open(msg)
	if contents.Err != nil {
		return nil, contents.Err
	}
	layer := target.layerIn(contents)
	fits := target.fits(gjson.ParseBytes(layer), contents)
	if target.decodesItself {
		return decodeEither[T](layer, msg.Payload, fits, len(target.fields) > 0)
	}
	event, err := unmarshal[T](layer)
	if err == nil && !fits {
		return nil, errNoMemberFits
	}
	return event, err
}

// decodeEither serves a type with an UnmarshalJSON of its own, whose fields only
// hint at what it reads. It gets the first that gives it a value: the layer that
// its fields fit, else the payload as it came, else that layer all the same.
func decodeEither[T any](layer, payload []byte, fits, hasFields bool) (*T, error) {
	opened, err := unmarshal[T](layer)
	if err == nil && fits && hasFields && !isZero(opened) {
		return opened, nil
	}
	if whole, err := unmarshal[T](payload); err == nil && !isZero(whole) {
		return whole, nil
	}
	if err == nil && !fits && isZero(opened) {
		return nil, errNoMemberFits
	}
	return opened, err
}

func isZero[T any](event *T) bool { return reflect.Indirect(reflect.ValueOf(*event)).IsZero() }

// unmarshal says what is wrong without quoting the payload, as the errors of
// encoding/json may.
func unmarshal[T any](data []byte) (event *T, err error) {
	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &event)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("invalid syntax at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return nil, fmt.Errorf("the %s at .%s does not fit %s", kind, mismatch.Field, mismatch.Type)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("a field refused its value with a %T", err)
	case event == nil:
		return nil, errors.New("it is null")
	default:
		return event, nil
	}
}
