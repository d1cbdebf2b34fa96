package consumer

import (
	"context"
	"errors"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Blame marks err as the fault of msg, one of those that HandleBatch was given, which spares the search
// by halving. The batch is rolled back, and the rest run again together. msg runs alone, and pays an
// attempt if it fails there too. To name several messages, return [errors.Join] of their errors.
//
// The text of err is unchanged, [dedup.Permanent] and [dedup.RetryAfter] keep their meaning, and nil stays nil.
func Blame(msg *message.Message, err error) error {
	if err == nil {
		return nil
	}
	return blameError{err, msg}
}

type blameError struct {
	error
	msg *message.Message
}

func (e blameError) Unwrap() error { return e.error }

// blamed adds the messages that err names to a set.
func blamed(err error, named map[*message.Message]bool) {
	switch err := err.(type) { //nolint:errorlint // errors.As finds only the first
	case blameError:
		named[err.msg] = true
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			blamed(part, named)
		}
	case interface{ Unwrap() error }:
		blamed(err.Unwrap(), named)
	}
}

// JSONBatch is [JSON] for HandleBatch. events[i] is decoded from msgs[i], which is there for [Blame]
// and for its context. A message that does not decode is parked alone, and handle never sees it.
func JSONBatch[T any](handle func(ctx context.Context, events []T, msgs []*message.Message) error) func(context.Context, []*message.Message) error {
	target := shapeOf(reflect.TypeFor[T]())
	return func(ctx context.Context, msgs []*message.Message) error {
		var undecoded []error
		events := make([]T, len(msgs))
		for i, msg := range msgs {
			if err := target.decode(msg, &events[i]); err != nil {
				undecoded = append(undecoded, Blame(msg, notJSONOf[T](err)))
			}
		}
		if len(undecoded) > 0 {
			return errors.Join(undecoded...)
		}
		return handle(ctx, events, msgs)
	}
}
