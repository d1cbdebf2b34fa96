package letters

import (
	"cmp"
	"slices"
	"time"
)

// Overview is what a store knows of its consumers, beside their record.
type Overview struct {
	// Keys are those of transactions. It is an estimate if it is above [CountLimit].
	Keys int64
	// Consumers has each with a key, a prune mark, an open letter, a worker or a count.
	Consumers map[string]*Survey
	// Unfiled says that too many letters' causes are [Unfiled] to work them out in one call. No
	// Survey has any causes then.
	Unfiled bool
}

// Of returns a consumer's part, which it adds if need be.
func (o *Overview) Of(consumer string) *Survey {
	if o.Consumers == nil {
		o.Consumers = map[string]*Survey{}
	}
	if o.Consumers[consumer] == nil {
		o.Consumers[consumer] = &Survey{}
	}
	return o.Consumers[consumer]
}

// Survey is one consumer's part of an [Overview]. Its times are zero where there is nothing to date.
type Survey struct {
	// HasKeys is true if this database has, or has pruned, any.
	HasKeys bool

	Workers int
	// HeardAt is the last heartbeat of a worker that is living, or died without leaving.
	HeardAt time.Time

	// These count its open letters, by [Letter.Standing].
	Parked, Marked, Retrying, Waiting int64
	// These say when the first letter that is now in that state was stored.
	ParkedSince, RetryingSince time.Time

	// Causes are the largest of AllCauses, in that order.
	Causes    []CauseCount
	AllCauses int

	ProcessedAt time.Time
	Trouble

	own, echoes []Bar
}

// CauseCount is a consumer's open letters with one [Cause].
type CauseCount struct {
	Cause   string
	Letters int64
	// Oldest and Newest are times of parking, and Example is the lowest ID.
	Oldest, Newest time.Time
	Example        int64
}

// With returns the count of the letters of both. c may be zero.
func (c CauseCount) With(other CauseCount) CauseCount {
	if c.Letters == 0 {
		return other
	}
	return CauseCount{
		cmp.Or(c.Cause, other.Cause), c.Letters + other.Letters,
		Earlier(c.Oldest, other.Oldest), Later(c.Newest, other.Newest), min(c.Example, other.Example),
	}
}

// AddCause takes each cause once, and keeps no more than limit.
func (s *Survey) AddCause(c CauseCount, limit int) {
	s.AllCauses++
	i, _ := slices.BinarySearchFunc(s.Causes, c, func(a, b CauseCount) int {
		return cmp.Or(cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Example, b.Example))
	})
	if i < limit {
		s.Causes = slices.Insert(s.Causes[:min(len(s.Causes), limit-1)], i, c)
	}
}

// Bar is what happened in one interval.
type Bar struct{ Processed, Failed int64 }

// AddReading passes over one that is before in, or of the other width. One that is after it
// comes from a clock that is ahead, and goes to the last interval.
func (s *Survey) AddReading(in Intervals, r Reading) {
	if in.Count == 0 || r.Width != in.Grain() || r.Start.Before(in.Start) {
		return
	}
	if s.own == nil {
		s.own, s.echoes = make([]Bar, in.Count), make([]Bar, in.Count)
	}
	bars := s.own
	if r.Echo {
		bars = s.echoes
	}
	bar := &bars[min(int(r.Start.Sub(in.Start)/in.Width), in.Count-1)]
	bar.Processed, bar.Failed = bar.Processed+r.Processed, bar.Failed+r.Failed
}

// Bars returns one for each interval, or none if nothing was counted. Where an event has been
// counted twice, once as an echo, so have the others, and the two counts are the same.
func (s *Survey) Bars() (bars []Bar) {
	for i, own := range s.own {
		bars = append(bars, Bar{max(own.Processed, s.echoes[i].Processed), max(own.Failed, s.echoes[i].Failed)})
	}
	return bars
}

// AddTroubles joins the accounts of all processes. A run of failures goes on from one to
// another, as over a restart. A hindrance lapses unless its Worker repeats it.
func (o *Overview) AddTroubles(now time.Time, all []TroubleReading) {
	slices.SortFunc(all, func(a, b TroubleReading) int { return b.FailedAt.Compare(a.FailedAt) })
	for _, r := range all {
		t := &o.Of(r.Consumer).Trouble
		switch {
		case t.FailedAt.IsZero() && now.Sub(r.FailedAt) <= Lull:
			t.Failure, t.FailingSince, t.FailedAt = r.Failure, r.FailingSince, r.FailedAt
		case !t.FailedAt.IsZero() && t.FailingSince.Sub(r.FailedAt) <= Lull:
			t.FailingSince = Earlier(t.FailingSince, r.FailingSince)
		}
		if r.Hindrance != "" && now.Sub(r.SeenAt) <= 3*FlushEvery && (t.Hindrance == "" || r.HinderedSince.Before(t.HinderedSince)) {
			t.Hindrance, t.HinderedSince = r.Hindrance, r.HinderedSince
		}
	}
}

// Earlier passes over a time that is zero.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
