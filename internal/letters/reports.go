package letters

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// CountLimit is how far reports count rows.
const CountLimit = 100_000

// Reports are a store's overviews. None takes longer for the number of keys.
type Reports interface {
	// Versions returns the version of the schema, which is 0 if there is none, and the
	// version that this release migrates to.
	Versions(ctx context.Context) (have, want int, err error)
	Status(ctx context.Context) (Status, error)
	// Tallies counts a consumer's letters in each of [OpenStates], in that order. It reads no
	// more than limit of each, and takes no longer for the rest.
	Tallies(ctx context.Context, consumer string, limit int) ([]Tally, error)
	// HasKeys reports whether a consumer has any key of a transaction, and any of a lease.
	HasKeys(ctx context.Context, consumer string) (transactional, leased bool, err error)
	// Backlog returns nil for a store without an outbox.
	Backlog(ctx context.Context) (*Backlog, error)
	// Processed counts the stored keys by when they were processed. It may count other
	// consumers' too.
	Processed(ctx context.Context, consumers []string, in Intervals) (Activity, error)
	// Parked counts the newest [CountLimit] letters, open or closed, by when they were parked.
	Parked(ctx context.Context, in Intervals) (Activity, error)
}

// Status is an overview of a store.
type Status struct {
	// Now is by the store's clock.
	Now time.Time

	// Keys is an estimate if it is above [CountLimit]. ExpiredKeys, which are
	// among them, stops at that limit.
	Keys, ExpiredKeys int64

	// Consumers are those with a key, an open letter, a worker or a prune mark, by name.
	Consumers []ConsumerStatus
}

// ConsumerStatus is one consumer's part of a [Status].
type ConsumerStatus struct {
	Consumer string
	Workers  int

	// These count its open letters, by [Letter.Standing].
	Parked, Marked, Retrying, Waiting int64
	// Oldest is the first to be stored of the letters that need a person, which Parked counts.
	Oldest int64

	// The times are zero if there is no such letter, or nothing was pruned.
	OldestParkedAt, PrunedThrough time.Time
}

// OpenStates are what [Letter.Standing] returns for open letters.
var OpenStates = [...]string{Parked, Marked, Retrying, Waiting}

// Tally is a consumer's letters in one state.
type Tally struct {
	Consumer, State string
	Letters         int64

	// Oldest is how long ago the first of them was stored, or 0 if there is none. Past
	// the limit, a marked or retrying letter that was not counted may be older.
	Oldest time.Duration
}

// Backlog is what waits in the outbox, for all consumers.
type Backlog struct {
	// Messages stops at [CountLimit].
	Messages int64
	// Oldest is when the first of them was written, or zero.
	Oldest time.Time
}

// Intervals are Count spans of time that follow each other.
type Intervals struct {
	Start time.Time
	Width time.Duration
	Count int
}

// At returns the start of interval i.
func (in Intervals) At(i int) time.Time { return in.Start.Add(time.Duration(i) * in.Width) }

// Activity is how often something happened to each consumer in each interval.
type Activity struct {
	Counts map[string][]int64

	// Estimated is true if a count comes from a sample, and Partial if some rows
	// were left out altogether.
	Estimated, Partial bool
}

// Add counts n for a consumer in interval i of in.
func (a *Activity) Add(in Intervals, consumer string, i int, n int64) {
	if a.Counts == nil {
		a.Counts = map[string][]int64{}
	}
	if a.Counts[consumer] == nil {
		a.Counts[consumer] = make([]int64, in.Count)
	}
	a.Counts[consumer][i] += n
}

// CauseID is what a SQL store keeps of a letter's [Cause], so that an index can count by it.
func CauseID(lastError string) int64 {
	sum := sha256.Sum256([]byte(Cause(lastError)))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
