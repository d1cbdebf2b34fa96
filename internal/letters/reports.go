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
	// Overview has each consumer's counts in the intervals, and so many of its largest causes. It
	// takes time in proportion to the open letters.
	Overview(ctx context.Context, in Intervals, causes int) (Overview, error)
	// FileCauses stores the [CauseID] of some open letters that lack it, and returns how many.
	// See [Overview.Unfiled].
	FileCauses(ctx context.Context) (int, error)
	// Meter is this process's, which the store's Do feeds and overviews read once it has flushed.
	Meter() *Meter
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

// Grain is the width of the readings that make up the intervals, whose own must be a multiple of it.
func (in Intervals) Grain() time.Duration {
	if in.Width < Coarse {
		return Fine
	}
	return Coarse
}

// Unfiled stands in for the [CauseID] of a letter whose error was stored without one, as before an upgrade.
const Unfiled int64 = 0

// CauseID is what a SQL store keeps of a letter's [Cause], so that an index can count and find by it.
func CauseID(cause string) int64 {
	sum := sha256.Sum256([]byte(cause))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
