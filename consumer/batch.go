package consumer

import (
	"context"
	"errors"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Blame marks err as the fault of msg, one of those that HandleBatch was given. The batch is rolled
// back, msg alone pays an attempt, and the rest run again without being halved. To name several
// messages, return [errors.Join] of their errors.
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

// blamed returns the error of each message that err names. If it names one, that gets all of err,
// with whatever is wrapped around the name.
func blamed(err error) map[*message.Message]error {
	culprits := map[*message.Message]error{}
	var walk func(error)
	walk = func(err error) {
		switch err := err.(type) { //nolint:errorlint // errors.As finds only the first
		case blameError:
			if culprits[err.msg] == nil {
				culprits[err.msg] = handlerError{err}
			}
		case interface{ Unwrap() []error }:
			for _, part := range err.Unwrap() {
				walk(part)
			}
		case interface{ Unwrap() error }:
			walk(err.Unwrap())
		}
	}
	if walk(err); len(culprits) == 1 {
		for msg := range culprits {
			culprits[msg] = err
		}
	}
	return culprits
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
