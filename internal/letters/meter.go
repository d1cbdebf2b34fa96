package letters

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/oncemill/oncemill/dedup"
)

const (
	// FlushEvery is how long a count stays in memory, and so the most that a crash loses.
	FlushEvery = 10 * time.Second

	// Fine is the width of a short span.
	Fine = 2 * time.Minute
	// Coarse is the width of a long span. Each event is counted in one of each width.
	Coarse = time.Hour

	// Lull is the time without a failure that ends a run of them.
	Lull = 10 * time.Minute
	// TroubleLife is how long a store keeps a [TroubleReading] after its last change.
	TroubleLife = 24 * time.Hour

	// flushTries ends the tries of an idle Meter, whose store may have been closed.
	flushTries = 60

	maxFailureLength = 500
)

// Reading is one process's totals for a consumer in one span of time, by that process's clock.
type Reading struct {
	ID       int64
	Consumer string
	Start    time.Time
	Width    time.Duration
	// Echo says that the same events may be in other readings, which are not echoes.
	Echo bool

	Processed, Failed int64
	// ProcessedAt is up to [FlushEvery] before the last event. If that followed a failure, so does this.
	ProcessedAt time.Time
}

// ExpiresAt is a little after the last chart has lost sight of r.
func (r Reading) ExpiresAt() time.Time {
	if r.Width == Fine {
		return r.Start.Add(2 * time.Hour)
	}
	return r.Start.Add(8 * 24 * time.Hour)
}

// Trouble is what is wrong with a consumer. It is zero if nothing is.
type Trouble struct {
	// Failure is the first line of the last error in a run of failed attempts.
	Failure                string
	FailingSince, FailedAt time.Time

	Hindrance     Hindrance
	HinderedSince time.Time
}

// Hindrance is what keeps a living Worker from running a consumer at full speed, as stored.
type Hindrance string

// The hindrances.
const (
	Throttled     Hindrance = "throttled"
	StoreDown     Hindrance = "store unavailable"
	CannotReceive Hindrance = "cannot receive"
	Stuck         Hindrance = "stuck"
)

// TroubleReading is one process's account of a consumer's [Trouble].
type TroubleReading struct {
	ID       int64
	Consumer string
	Trouble
	SeenAt time.Time // when it was saved, which the store fills in
}

// Meter counts in memory, and saves the counts [FlushEvery] after the first that is unsaved. It has
// no goroutine in between, and needs no closing. It is safe for concurrent use.
type Meter struct {
	save     func(context.Context, []Reading, []TroubleReading) error
	saving   *semaphore.Weighted
	counters atomic.Pointer[map[counterName]*Counter] // replaced under mu, and never changed

	mu           sync.Mutex
	due, cutting bool // timers are set
	triesLeft    int
}

type counterName struct {
	consumer string
	echo     bool
}

// NewMeter takes a function that stores readings in place of those with the same IDs. Its calls do not overlap.
func NewMeter(save func(context.Context, []Reading, []TroubleReading) error) *Meter {
	m := &Meter{save: save, saving: semaphore.NewWeighted(1)}
	m.counters.Store(&map[counterName]*Counter{})
	return m
}

// Count notes what [dedup.Store.Do] has returned for a key.
func (m *Meter) Count(key dedup.Key, record dedup.Record, err error) {
	if err == nil || key.Validate() == nil { // no table could hold the consumer of some that are invalid
		m.Counter(key.Consumer, false).Count(!record.Duplicate, err)
	}
}

// Counter returns a consumer's. See [Reading] for echo.
func (m *Meter) Counter(consumer string, echo bool) *Counter {
	name := counterName{consumer, echo}
	if c := (*m.counters.Load())[name]; c != nil {
		return c
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	all := maps.Clone(*m.counters.Load())
	all[name] = cmp.Or(all[name], &Counter{meter: m, counterName: name, id: rand.Int64(), spans: map[span]*revised[Reading]{}})
	m.counters.Store(&all)
	return all[name]
}

// Counter is one consumer's part of a [Meter].
type Counter struct {
	meter *Meter
	counterName
	id int64

	fresh atomic.Int64 // events that are in no span yet

	// The meter's lock guards the rest.
	freshAt time.Time
	spans   map[span]*revised[Reading]
	trouble revised[Trouble]
}

type span struct {
	start int64 // in Unix seconds
	width time.Duration
}

// revised is a value with the number of its changes, and of those that are saved.
type revised[T any] struct {
	value          T
	changes, saved int
}

// Count notes the end of an attempt. An event that is applied costs one atomic add, unless it is
// the first since a flush.
func (c *Counter) Count(applied bool, err error) {
	switch {
	case err == nil:
		if applied && c.fresh.Add(1) == 1 {
			c.change(func(now time.Time) { c.freshAt = now })
		}
	case isFailure(err):
		line, _, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
		c.change(func(now time.Time) {
			c.settle()
			c.add(now, func(r *Reading) { r.Failed++ })
			t := &c.trouble.value
			if now.Sub(t.FailedAt) > Lull {
				t.FailingSince = now
			}
			t.FailedAt, t.Failure = now, Clip(line, maxFailureLength)
			c.trouble.changes++
		})
	}
}

// isFailure is false of meeting a copy that is running, of being called off, and of an error
// that says it is routine, as an HTTP handler's refusal does.
func isFailure(err error) bool {
	return !errors.Is(err, dedup.ErrInProgress) && !errors.Is(err, context.Canceled) && !errors.As(err, new(interface{ Routine() }))
}

// Hinder says what holds the consumer up, or "" for nothing. It has to be said again every [FlushEvery].
func (c *Counter) Hinder(h Hindrance) {
	c.meter.mu.Lock()
	defer c.meter.mu.Unlock()
	t, now := &c.trouble.value, time.Now()
	if h == "" && t.Hindrance == "" {
		return
	}
	if h != t.Hindrance {
		t.Hindrance, t.HinderedSince = h, now
	}
	c.trouble.changes++
	c.meter.schedule(now)
}

func (c *Counter) change(change func(now time.Time)) {
	c.meter.mu.Lock()
	defer c.meter.mu.Unlock()
	now := time.Now().Round(0)
	change(now)
	c.meter.schedule(now)
}

// settle puts the fresh events in the spans of the first of them.
func (c *Counter) settle() {
	at := c.freshAt
	c.freshAt = time.Time{}
	if n := c.fresh.Swap(0); n > 0 {
		if at.IsZero() { // the first of them is waiting for the lock
			at = time.Now().Round(0)
		}
		c.add(at, func(r *Reading) { r.Processed, r.ProcessedAt = r.Processed+n, at })
	}
}

func (c *Counter) add(at time.Time, add func(*Reading)) {
	for _, width := range []time.Duration{Fine, Coarse} {
		start := at.Truncate(width).UTC()
		name := span{start.Unix(), width}
		if c.spans[name] == nil {
			c.spans[name] = &revised[Reading]{value: Reading{ID: rand.Int64(), Consumer: c.consumer, Echo: c.echo, Start: start, Width: width}}
		}
		add(&c.spans[name].value)
		c.spans[name].changes++
	}
}

// schedule sees to a flush, and to it that no fresh event is taken for one of the span before.
func (m *Meter) schedule(now time.Time) {
	m.triesLeft = flushTries
	m.flushLater()
	if left := now.Truncate(Fine).Add(Fine).Sub(now); left <= FlushEvery && !m.cutting {
		m.cutting = true
		time.AfterFunc(left, func() { m.settle(func() { m.cutting = false }) })
	}
}

// flushLater logs no failure: the logger's owner may be gone, as after a test.
func (m *Meter) flushLater() {
	if m.due || m.triesLeft == 0 {
		return
	}
	m.due, m.triesLeft = true, m.triesLeft-1
	time.AfterFunc(FlushEvery, func() {
		m.settle(func() { m.due = false })
		ctx, cancel := context.WithTimeout(context.Background(), FlushEvery)
		defer cancel()
		if m.Flush(ctx) != nil {
			m.settle(m.flushLater)
		}
	})
}

// settle does so for every counter, and calls then under the same lock.
func (m *Meter) settle(then func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range *m.counters.Load() {
		c.settle()
	}
	then()
}

// Flush saves all that was counted before the call, and makes no call to the store if that
// is nothing. What it fails to save goes with the next.
func (m *Meter) Flush(ctx context.Context) error {
	if err := m.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.saving.Release(1)

	var out unsaved
	m.settle(func() {
		for _, c := range *m.counters.Load() {
			out.collect(c)
		}
	})
	if len(out.confirm) == 0 {
		return nil
	}
	if err := m.save(ctx, out.counts, out.troubles); err != nil {
		return err
	}
	m.settle(func() {
		for _, confirm := range out.confirm {
			confirm()
		}
	})
	return nil
}

// unsaved is what one flush takes.
type unsaved struct {
	counts   []Reading
	troubles []TroubleReading
	confirm  []func()
}

func (u *unsaved) collect(c *Counter) {
	now := time.Now()
	for name, r := range c.spans {
		switch changes := r.changes; {
		case now.After(r.value.ExpiresAt()), changes == r.saved && now.Sub(r.value.Start) > r.value.Width:
			delete(c.spans, name)
		case changes > r.saved:
			u.counts, u.confirm = append(u.counts, r.value), append(u.confirm, func() { r.saved = changes })
		}
	}
	if changes := c.trouble.changes; changes > c.trouble.saved {
		u.troubles = append(u.troubles, TroubleReading{ID: c.id, Consumer: c.consumer, Trouble: c.trouble.value})
		u.confirm = append(u.confirm, func() { c.trouble.saved = changes })
	}
}
