package deduptest

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
)

// Subject is a handler, and the world in which [TestHandler] runs it once.
// Store, Handle and State are required.
type Subject[S any] struct {
	// Store is any store that is ready for use. Scenarios may share one: each
	// claims its key under a consumer of its own, which the handler does not see.
	Store dedup.Store

	// Handle is the handler, without [dedup.Middleware].
	Handle message.NoPublishHandlerFunc

	// State returns a copy of all that the handler affects, such as rows and the
	// charges at a fake API. It leaves out what differs between two correct runs,
	// such as times and generated IDs.
	State func() S

	// Config is the middleware's, for a handler that needs its Key or Scope.
	// Consumer is optional here.
	Config dedup.Config

	// Timeout is how long one run of the handler may take before it counts as
	// deadlocked. The default is 30 seconds.
	Timeout time.Duration
}

// TestHandler checks that a handler has the same effect under faults as after one
// clean delivery of msg. Each scenario is a subtest, which delivers msg through
// [dedup.Middleware] until it is acked:
//
//   - CleanDelivery: no fault. The others are compared with this one.
//   - CleanDeliveryAgain: no fault, to show that they can be compared.
//   - Redelivery: more copies come after the ack.
//   - ConcurrentCopies: more copies come while the handler runs.
//   - RollbackAfterHandler: the handler succeeds, and its commit fails.
//   - LostCommitReply: the commit succeeds, and is reported as failed.
//   - LostAck: the consumer is stopped as it commits, and another gets the message.
//
// Each delivery has the values of msg's context.
//
// The scenarios run one at a time. Each calls setup, which must return the same
// starting state every time: a new database and new fakes, or the old ones emptied.
func TestHandler[S any](t *testing.T, msg *message.Message, setup func(*testing.T) Subject[S]) {
	t.Helper()
	require.NotNil(t, msg, "the message is nil")

	var clean *states[S]
	reference := func(t *testing.T) {
		t.Helper()
		got := play(t, msg, setup(t), (*trial).deliver)
		require.NotEqual(t, got.before, got.after,
			"one clean delivery left State as it was, so no fault could show: State must return a copy of what the handler changes")
		clean = &got
	}
	if !t.Run("CleanDelivery", reference) {
		return
	}

	for _, scenario := range scenarios {
		passed := t.Run(scenario.name, func(t *testing.T) {
			t.Helper()
			subject := setup(t)
			require.NotNil(t, clean, "there is nothing to compare with: CleanDelivery must run too, as in -run '/(CleanDelivery|%s)'", scenario.name)
			got := play(t, msg, subject, scenario.play)
			require.Equal(t, clean.before, got.before, "setup must return the same starting state every time")
			require.Equal(t, clean.after, got.after, "%s: the state differs from one clean delivery's. %s", scenario.name, scenario.advice)
		})
		if !passed && scenario.control {
			return
		}
	}
}

type states[S any] struct{ before, after S }

func play[S any](t *testing.T, msg *message.Message, subject Subject[S], scenario func(*trial) error) states[S] {
	t.Helper()
	require.NotNil(t, subject.Store, "Subject.Store is required")
	require.NotNil(t, subject.Handle, "Subject.Handle is required")
	require.NotNil(t, subject.State, "Subject.State is required")
	require.GreaterOrEqual(t, subject.Timeout, time.Duration(0), "Subject.Timeout must not be negative")

	before := subject.State()
	ctx, cancel := context.WithCancel(context.WithoutCancel(msg.Context()))
	t.Cleanup(cancel)
	tr := newTrial(ctx, msg, subject)
	err := scenario(tr)
	tr.awaitHandlers()
	require.NoError(t, err, "the message was not acked")
	return states[S]{before: before, after: subject.State()}
}
