package compat

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

type inspectedStore interface {
	dedup.Store
	dedup.Inspector
}

// writePruneMark lets a key expire. Without the mark that this leaves, the key's
// dead letter would look safe to run.
func writePruneMark(t *testing.T, store inspectedStore) {
	t.Helper()
	brief := dedup.Request{Key: dedup.Key{Consumer: "brief", ID: "gone"}, Retention: time.Millisecond}
	_, err := dedup.Do(t.Context(), store, brief, func(context.Context) (bool, error) { return true, nil })
	require.NoError(t, err)
	if pruner, ok := store.(dedup.Pruner); ok {
		testworker.Until(t, "it is pruned", func() bool {
			pruned, err := pruner.Prune(t.Context())
			require.NoError(t, err)
			return pruned > 0
		})
	}
}

func checkPruneMark(t *testing.T, store inspectedStore) {
	t.Helper()
	mark, err := store.PrunedThrough(t.Context(), "brief")
	require.NoError(t, err)
	require.True(t, mark.After(sentAt), "the mark is %v", mark)
}

// writeStamp stores what Redis and DynamoDB get from a Worker with letters, and from an import of keys.
func writeStamp(t *testing.T, store inspectedStore) {
	t.Helper()
	_, err := letters.Locate(t.Context(), store, true)
	require.NoError(t, err)
	require.NoError(t, letters.Route{Keys: store}.MarkPruned(t.Context(), "imported", sentAt))
}

func checkStamp(t *testing.T, r release, store inspectedStore) {
	t.Helper()
	if r == v1 {
		return
	}
	place, err := letters.Locate(t.Context(), store, false)
	require.NoError(t, err)
	require.NotEmpty(t, place.Stamp)
	mark, err := store.PrunedThrough(t.Context(), "imported")
	require.NoError(t, err)
	require.False(t, mark.Before(sentAt), "the mark is %v", mark)
}

// failOnce uses one of an event's two attempts, and reports whether that parked it.
func failOnce(t *testing.T, store testdb.Store) (parked bool) {
	t.Helper()
	line := testworker.NewLine()
	worker := testworker.Start(t, store, consumer.Config{}, consumer.Handler{
		Subscriber: line,
		Retry:      consumer.Retry{MaxAttempts: 2, Backoff: time.Millisecond},
		Handle:     func(*message.Message) error { return errors.New("try again") },
	})
	defer worker.Stop(t)
	return line.Deliver(t, newEvent("failing"))
}
