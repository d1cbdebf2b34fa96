package letters_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// ledger is a store of readings. While it is failing, it stores them and loses the reply.
type ledger struct {
	mu       sync.Mutex
	readings map[int64]letters.Reading
	saves    int
	failing  bool
}

func (l *ledger) save(_ context.Context, readings []letters.Reading, _ []letters.TroubleReading) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saves++
	for _, r := range readings {
		l.readings[r.ID] = r
	}
	if l.failing {
		return dedup.ErrUnavailable
	}
	return nil
}

func (l *ledger) fail(failing bool) (saves int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failing = failing
	return l.saves
}

func (l *ledger) bars(in letters.Intervals) []letters.Bar {
	l.mu.Lock()
	defer l.mu.Unlock()
	var s letters.Survey
	for _, r := range l.readings {
		s.AddReading(in, r)
	}
	return s.Bars()
}

var paid = dedup.Key{Consumer: "billing", ID: "paid"}

// metered runs test on a fake clock, which starts on the hour.
func metered(t *testing.T, test func(*testing.T, *letters.Meter, *ledger, letters.Intervals)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l := &ledger{readings: map[int64]letters.Reading{}}
		test(t, letters.NewMeter(l.save), l, letters.Intervals{Start: time.Now(), Width: letters.Fine, Count: 3})
	})
}

func TestEachEventIsCountedInItsOwnInterval(t *testing.T) {
	metered(t, func(t *testing.T, m *letters.Meter, l *ledger, in letters.Intervals) {
		time.Sleep(3500 * time.Millisecond) // so that no flush falls on an interval's end
		for range 260 {
			m.Count(paid, dedup.Record{}, nil)
			time.Sleep(time.Second + time.Microsecond)
		}
		time.Sleep(letters.FlushEvery)
		require.Equal(t, []letters.Bar{{Processed: 117}, {Processed: 120}, {Processed: 23}}, l.bars(in))
		require.Equal(t, []letters.Bar{{Processed: 260}}, l.bars(letters.Intervals{Start: in.Start, Width: time.Hour, Count: 1}))

		time.Sleep(time.Hour)
		require.NoError(t, m.Flush(t.Context()))
		require.Equal(t, 26, l.fail(false), "one save in ten seconds, and none while idle")
	})
}

func TestABurstIsCountedOnceThroughFlushesAndLostReplies(t *testing.T) {
	metered(t, func(t *testing.T, m *letters.Meter, l *ledger, in letters.Intervals) {
		l.fail(true)
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() {
				for i := range 5000 {
					if m.Count(paid, dedup.Record{}, nil); i%1000 == 0 {
						_ = m.Flush(t.Context())
					}
				}
			})
		}
		all.Wait()
		time.Sleep(time.Minute + time.Second)
		before := l.fail(false)
		time.Sleep(time.Hour)
		require.Equal(t, before+1, l.fail(false), "it tries again by itself, until one is confirmed")
		require.Equal(t, letters.Bar{Processed: 50_000}, l.bars(in)[0])
	})
}

func TestAMeterOnAClosedStoreComesToRest(t *testing.T) {
	metered(t, func(t *testing.T, m *letters.Meter, l *ledger, _ letters.Intervals) {
		l.fail(true)
		m.Count(paid, dedup.Record{}, nil)
		time.Sleep(time.Hour)
		saves := l.fail(true)
		time.Sleep(time.Hour)
		require.Equal(t, saves, l.fail(true))
	})
}

type routineError struct{ error }

func (routineError) Routine() {}

func TestWhatAMeterCounts(t *testing.T) {
	metered(t, func(t *testing.T, m *letters.Meter, l *ledger, in letters.Intervals) {
		boom := errors.New("boom")
		m.Count(paid, dedup.Record{Duplicate: true}, nil)
		m.Count(dedup.Key{Consumer: "\x00", ID: "a"}, dedup.Record{}, boom)
		for _, err := range []error{dedup.ErrInProgress, context.Canceled, routineError{boom}} {
			m.Count(paid, dedup.Record{}, fmt.Errorf("wrapped: %w", err))
		}
		require.NoError(t, m.Flush(t.Context()))
		require.Empty(t, l.bars(in))

		for _, err := range []error{nil, boom, context.DeadlineExceeded} {
			m.Count(paid, dedup.Record{}, err)
		}
		require.NoError(t, m.Flush(t.Context()))
		require.Equal(t, letters.Bar{Processed: 1, Failed: 2}, l.bars(in)[0])
		require.Zero(t, testing.AllocsPerRun(100, func() { m.Count(paid, dedup.Record{}, nil) }))
	})
}
