package consumer_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/testkit"
)

func TestACopyOfAParkedLetterIsNotLoggedAsRetrying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		line, failure := testkit.NewLine(), dedup.Permanent(errors.New("no such account"))
		testkit.StartWorker(t, testkit.NewMemory(), consumer.Config{Logger: log.Logger()},
			consumer.Handler{Subscriber: line, Handle: func(*message.Message) error { return failure }})
		require.True(t, line.Deliver(t, testkit.Event("a")))
		failure = dedup.RetryAfter(errors.New("busy"), time.Hour)
		require.True(t, line.Deliver(t, testkit.Event("a")))
		require.Contains(t, log.String(), "a copy of an open letter")
		require.NotContains(t, log.String(), "will be tried again")
	})
}
