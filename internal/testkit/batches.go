package testkit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// TestBatches checks what every store does with batches. Its Age is not used. A store with oneWriter
// has no transactions that overlap.
func TestBatches(t *testing.T, b StepBackend, oneWriter bool) {
	s := batchSuite{b, letters.Of(b.Store).Batches}
	t.Run("CommitsTheNewKeysWithItsWrites", s.commitsTheNewKeys)
	t.Run("KeepsNothingOfAFailure", s.keepsNothingOfAFailure)
	t.Run("ClaimsTheLargest", s.claimsTheLargest)
	if !oneWriter {
		t.Run("NeverRunsAKeyThatIsInProgress", s.neverRunsAKeyInProgress)
	}
}

type batchSuite struct {
	StepBackend
	letters.Batcher
}

// requests have the test's name for a scope, and their IDs for fingerprints.
func requests(t *testing.T, ids ...string) []dedup.Request {
	t.Helper()
	reqs := make([]dedup.Request, len(ids))
	for i, id := range ids {
		reqs[i] = dedup.Request{Key: dedup.Key{Consumer: "billing", Scope: t.Name(), ID: id}, Fingerprint: []byte(id)}
	}
	return reqs
}

// apply writes each key that is claimed, and then returns outcome.
func (s batchSuite) apply(t *testing.T, outcome error, ids ...string) ([]dedup.Record, error) {
	t.Helper()
	return s.DoBatch(t.Context(), requests(t, ids...), func(ctx context.Context, claimed []int) error {
		require.NotEmpty(t, claimed)
		for _, i := range claimed {
			if err := s.Write(ctx, ids[i]); err != nil {
				return err
			}
		}
		return outcome
	})
}

func (s batchSuite) written(prefix string) []string {
	return slices.DeleteFunc(s.Ledger(), func(id string) bool { return !strings.HasPrefix(id, prefix) })
}

func (s batchSuite) commitsTheNewKeys(t *testing.T) {
	single, err := s.Store.Do(t.Context(), requests(t, "a2")[0], func(context.Context) (dedup.Result, error) {
		return dedup.Result{Value: []byte("kept")}, nil
	})
	require.NoError(t, err)

	records, err := s.apply(t, nil, "a3", "a2", "a1")
	require.NoError(t, err)
	require.Equal(t, dedup.Record{Duplicate: true, Value: []byte("kept"), Fingerprint: []byte("a2"), ProcessedAt: single.ProcessedAt}, records[1])
	require.False(t, records[0].Duplicate || records[2].Duplicate)
	require.WithinDuration(t, single.ProcessedAt, records[0].ProcessedAt, time.Hour)

	for _, ids := range [][]string{{"a1", "a3"}, {"a1"}} {
		again, err := s.apply(t, nil, ids...)
		require.NoError(t, err)
		require.Equal(t, dedup.Record{Duplicate: true, Fingerprint: []byte("a1"), ProcessedAt: records[2].ProcessedAt}, again[0])
	}
	_, err = s.Store.Prune(t.Context())
	require.NoError(t, err)
	_, err = s.apply(t, nil, "a1", "a3", "a4")
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"a1", "a3", "a4"}, s.written("a"))
}

func (s batchSuite) keepsNothingOfAFailure(t *testing.T) {
	failure := errors.New("the ledger is closed")
	for _, ids := range [][]string{{"b1", "b2"}, {"b1"}} {
		_, err := s.apply(t, failure, ids...)
		require.ErrorIs(t, err, failure)
		require.Empty(t, s.written("b"))
	}
	_, err := s.apply(t, nil, "b1", "b2")
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"b1", "b2"}, s.written("b"))
}

func (s batchSuite) claimsTheLargest(t *testing.T) {
	ids := make([]string, 1024)
	for i := range ids {
		ids[i] = string([]byte{0, '"', '\\', byte(i), byte(i >> 8)})
	}
	var got []int
	_, err := s.DoBatch(t.Context(), requests(t, ids...), func(_ context.Context, claimed []int) error {
		got = claimed
		return nil
	})
	require.NoError(t, err)
	require.Len(t, got, len(ids))
	require.True(t, slices.IsSorted(got))
}

func (s batchSuite) neverRunsAKeyInProgress(t *testing.T) {
	_, err := s.DoBatch(t.Context(), requests(t, "c1", "c2"), func(context.Context, []int) error {
		if records, err := s.apply(t, nil, "c2", "c3"); err != nil {
			require.ErrorIs(t, err, dedup.ErrInProgress)
		} else {
			require.Zero(t, records[0])
		}

		lone := requests(t, "c1")
		lone[0].Wait = time.Millisecond
		_, err := s.DoBatch(t.Context(), lone, nil)
		require.ErrorIs(t, err, dedup.ErrInProgress)
		return nil
	})
	require.NoError(t, err)
	require.NotContains(t, s.written("c"), "c2")
}
