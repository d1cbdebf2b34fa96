package dedup

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Inspector is a store that can say what it has processed, which is what makes
// a dead letter safe to replay. Its methods claim nothing and wait for no one.
type Inspector interface {
	// Lookup returns the records of those keys that are kept or held.
	Lookup(ctx context.Context, keys ...Key) (map[Key]Record, error)

	// PrunedThrough returns when the newest of the consumer's pruned keys had
	// been processed, or the zero time if none was pruned. An event first sent
	// after that still has its key, if it was processed at all. A store whose
	// keys expire unseen returns the latest time that this can be.
	PrunedThrough(ctx context.Context, consumer string) (time.Time, error)
}

// Parker is a store that keeps dead letters, as the SQL stores do. The middleware
// gives it a message that is to be acked and was not applied: see [MismatchPark].
type Parker interface {
	// Park returns the number of the letter once that is durable. Parking a
	// message again while its letter is open adds none. The key has no ID if the
	// message has none.
	Park(ctx context.Context, key Key, msg *message.Message, cause error) (letter int64, err error)
}

// Checker is a store that can say whether it is usable. A Worker asks at start,
// during an outage and for readiness.
type Checker interface {
	Check(ctx context.Context) error
}

// RetentionDefaulter is a store whose default for [Request.Retention] is not 15
// days. A message's key is kept longer if its broker keeps messages longer.
type RetentionDefaulter interface {
	DefaultRetention() time.Duration
}

// ResultLimiter is a store whose limit for [Result.Value] is not 16 MiB. [Do] and
// the HTTP middleware ask first, since a refusal would free the key of an effect
// that has happened.
type ResultLimiter interface {
	MaxResultSize() int
}
