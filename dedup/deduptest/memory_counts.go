package deduptest

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/oncemill/oncemill/internal/letters"
)

// counts is a meter and what it has saved. The zero value works.
type counts struct {
	once  sync.Once
	meter *letters.Meter

	mu       sync.Mutex
	readings map[int64]letters.Reading
	troubles map[int64]letters.TroubleReading
}

func (c *counts) Meter() *letters.Meter {
	c.once.Do(func() {
		c.meter, c.readings, c.troubles = letters.NewMeter(c.save), map[int64]letters.Reading{}, map[int64]letters.TroubleReading{}
	})
	return c.meter
}

// save also drops what has expired.
func (c *counts) save(_ context.Context, readings []letters.Reading, troubles []letters.TroubleReading) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range readings {
		c.readings[r.ID] = r
	}
	for _, t := range troubles {
		t.SeenAt = now()
		c.troubles[t.ID] = t
	}
	maps.DeleteFunc(c.readings, func(_ int64, r letters.Reading) bool { return expired(r.ExpiresAt()) })
	maps.DeleteFunc(c.troubles, func(_ int64, t letters.TroubleReading) bool { return expired(t.SeenAt.Add(letters.TroubleLife)) })
	return nil
}

func (c *counts) survey(ctx context.Context, o *letters.Overview, in letters.Intervals) error {
	err := c.Meter().Flush(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.readings {
		s := o.Of(r.Consumer)
		s.AddReading(in, r)
		s.ProcessedAt = letters.Later(s.ProcessedAt, r.ProcessedAt.UTC())
	}
	o.AddTroubles(now(), slices.Collect(maps.Values(c.troubles)))
	return err
}
