package deduptest_test

import (
	"context"
	"slices"
	"testing"

	"github.com/oncemill/oncemill/dedup/deduptest"
	"github.com/oncemill/oncemill/internal/testkit"
)

func TestMemoryBatchesConform(t *testing.T) {
	store := deduptest.NewMemoryStore()
	var ledger []string
	testkit.TestBatches(t, testkit.StepBackend{
		Store: store,
		Write: func(ctx context.Context, event string) error {
			return store.OnCommit(ctx, func() { ledger = append(ledger, event) })
		},
		Ledger: func() []string { return slices.Clone(ledger) },
	}, false)
}
