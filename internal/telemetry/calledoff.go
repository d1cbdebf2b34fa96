package telemetry

import "errors"

// None is the outcome of a try that was called off. It is not counted.
const None Outcome = ""

// CalledOffError is a store's answer for a message whose handler was never started, because its
// consumer was stopped, paused or throttled. That is no failure of the message.
type CalledOffError struct{ Err error }

func (e CalledOffError) Error() string { return e.Err.Error() }

func (e CalledOffError) Unwrap() error { return e.Err }

// Routine keeps it out of the console's counts.
func (CalledOffError) Routine() {}

// OutcomeOf returns that of a store's error.
func OutcomeOf(err error) Outcome {
	if _, calledOff := errors.AsType[CalledOffError](err); calledOff {
		return None
	}
	return Failed
}
