package letters

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/txstore"
)

// Failures is an event's record of failed attempts, over all replicas.
type Failures struct {
	Attempts      int
	FirstError    string
	FirstFailedAt time.Time
}

// A Count is one addition under a key. It can be made again after an outage,
// which may have swallowed only the reply, and still adds one.
type Count struct {
	key dedup.Key
	id  int64
}

// NewCount returns an addition that has not been made.
func NewCount(key dedup.Key) Count { return Count{key, rand.Int64()} }

const onceMore = `CASE WHEN f.last_count = excluded.last_count THEN 0 ELSE 1 END, last_count = excluded.last_count`

// CountFailure adds a failed attempt.
func (s *Store) CountFailure(ctx context.Context, c Count, cause error) (Failures, error) {
	var f Failures
	err := s.write(ctx, "counting a failed attempt", func(s *session) {
		s.query(into(&f.Attempts, (*txstore.Text)(&f.FirstError), (*txstore.Time)(&f.FirstFailedAt)), `
			INSERT INTO {failures} AS f (consumer, scope, id, attempts, crashes, last_count, first_error, first_failed_at, expires_at)
			VALUES ($1, $2, $3, 1, 0, $4, $5, {now}, {now+$6})
			ON CONFLICT (consumer, scope, id) DO UPDATE
			SET attempts = f.attempts + `+onceMore+`,
				first_error = coalesce(f.first_error, excluded.first_error), expires_at = excluded.expires_at
			RETURNING attempts, first_error, first_failed_at`,
			txstore.KeyArgs(c.key, c.id, errorBytes(cause.Error()), txstore.DefaultRetention.Microseconds())...)
	})
	return f, err
}

// ExpectCrash counts a crash ahead of a run that may kill the process, and
// reports whether an earlier run did. [Store.Survived] takes the count back.
func (s *Store) ExpectCrash(ctx context.Context, c Count) (crashed bool, err error) {
	var crashes int
	err = s.write(ctx, "recording the run of a suspect", func(s *session) {
		s.query(into(&crashes), `
			INSERT INTO {failures} AS f (consumer, scope, id, attempts, crashes, last_count, first_failed_at, expires_at)
			VALUES ($1, $2, $3, 0, 1, $4, {now}, {now+$5})
			ON CONFLICT (consumer, scope, id) DO UPDATE SET crashes = f.crashes + `+onceMore+`, expires_at = excluded.expires_at
			RETURNING crashes`,
			txstore.KeyArgs(c.key, c.id, txstore.DefaultRetention.Microseconds())...)
	})
	return crashes > 1, err
}

// Survived clears key of crashes.
func (s *Store) Survived(ctx context.Context, key dedup.Key) error {
	return s.write(ctx, "clearing a suspect", func(s *session) {
		s.exec(`UPDATE {failures} SET crashes = 0 WHERE `+txstore.IsKey, txstore.KeyArgs(key)...)
	})
}
