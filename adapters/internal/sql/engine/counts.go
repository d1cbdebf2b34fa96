package engine

import (
	"context"
	"time"

	"github.com/oncemill/oncemill/internal/letters"
)

// Meter counts what this process does with the store.
func (s *Store) Meter() *letters.Meter { return s.meter }

// saveReadings needs no transaction, since each row stands alone. A write that was given up
// for lost may still arrive after its successor, so a count never goes down.
func (s *Store) saveReadings(ctx context.Context, counts []letters.Reading, troubles []letters.TroubleReading) error {
	return s.atomically(ctx, "saving counts", func(x *Exchange) {
		orNull := func(t time.Time) any {
			if t.IsZero() {
				return nil
			}
			return x.Time(t)
		}
		for _, r := range counts {
			x.Exec(`INSERT INTO {counts} (id, consumer, starts_at, width_us, echo, processed, failed, processed_at, expires_at)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
				{or_update id} processed_at = CASE WHEN {counts}.processed < $6 THEN $8 ELSE {counts}.processed_at END,
					processed = CASE WHEN {counts}.processed < $6 THEN $6 ELSE {counts}.processed END,
					failed = CASE WHEN {counts}.failed < $7 THEN $7 ELSE {counts}.failed END`,
				r.ID, r.Consumer, x.Time(r.Start), r.Width.Microseconds(), r.Echo, r.Processed, r.Failed, orNull(r.ProcessedAt), x.Time(r.ExpiresAt()))
		}
		for _, t := range troubles {
			x.Exec(`INSERT INTO {troubles} (id, consumer, failing_since, failed_at, failure, hindered_since, hindrance, seen_at, expires_at)
				VALUES ($1, $2, $3, $4, $5, $6, $7, {now}, {now+$8})
				{or_update id} failing_since = $3, failed_at = $4, failure = $5, hindered_since = $6, hindrance = $7, seen_at = {now}, expires_at = {now+$8}`,
				t.ID, t.Consumer, orNull(t.FailingSince), orNull(t.FailedAt), []byte(t.Failure),
				orNull(t.HinderedSince), []byte(t.Hindrance), letters.TroubleLife.Microseconds())
		}
	})
}
