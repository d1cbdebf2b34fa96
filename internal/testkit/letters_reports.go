package testkit

import (
	"errors"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// The suite's tests of [letters.Pool] and [letters.Reports].

func describesItself(s *letterSuite) {
	s.GreaterOrEqual(s.parts.Pool.Concurrency(), 0)
	s.Positive(s.parts.Pool.Appetite("billing"), "or no handler would ever start")
	s.GreaterOrEqual(s.parts.Pool.IdleLimit(), time.Duration(0))
	s.NoError(s.parts.Pool.CheckWithoutRole(s.ctx))

	have, want, err := s.parts.Reports.Versions(s.ctx)
	s.NoError(err)
	s.Positive(have)
	s.Equal(want, have)

	backlog, err := s.parts.Reports.Backlog(s.ctx)
	s.NoError(err)
	s.Contains([]*letters.Backlog{nil, {}}, backlog)
}

func reportsStatus(s *letterSuite) {
	status, err := s.parts.Reports.Status(s.ctx)
	s.NoError(err)
	s.WithinDuration(time.Now(), status.Now, 10*time.Minute)
	s.Equal(letters.Status{Now: status.Now}, status)

	pruned := s.process(dedup.Key{Consumer: "pruned", ID: "a"}, time.Minute)
	s.process(billing("spared"), time.Minute)
	s.process(dedup.Key{Consumer: "Zebra", ID: "a"}, 0)
	parkedAt := func(id string, at time.Time) int64 {
		l := letter(id)
		l.ParkedAt = at
		return s.store(l)
	}
	s.end(parkedAt("closed", noon.Add(-time.Hour)), letters.Discarded)
	s.end(s.store(emailLetter("closed")), letters.Discarded)
	s.park("spared")
	oldest := parkedAt("oldest", noon)
	parkedAt("as old", noon)
	s.mark(parkedAt("marked", noon.Add(-time.Minute)))
	s.storeOthers(noon.Add(-time.Minute))
	s.NoError(s.Heartbeat(s.ctx, "dead", []string{"billing", "gone"}))
	s.backend.Age(2 * time.Hour)
	s.prune()
	s.NoError(s.Heartbeat(s.ctx, "w1", []string{"billing", "idle"}))
	s.live("w2")

	status, err = s.parts.Reports.Status(s.ctx)
	s.NoError(err)
	s.Equal(letters.Status{Now: status.Now, Keys: 2, ExpiredKeys: 1, Consumers: []letters.ConsumerStatus{
		{Consumer: "Zebra"},
		{Consumer: "billing", Workers: 2, Parked: 3, Marked: 1, Retrying: 1, Waiting: 2, Oldest: oldest, OldestParkedAt: noon},
		{Consumer: "calm", Retrying: 1},
		{Consumer: "idle", Workers: 1},
		{Consumer: "pruned", PrunedThrough: pruned},
	}}, status)

	for consumer, want := range map[string]bool{"Zebra": true, "pruned": false} {
		transactional, leased, err := s.parts.Reports.HasKeys(s.ctx, consumer)
		s.NoError(err)
		s.Equal([]bool{want, false}, []bool{transactional, leased})
	}
}

// storeOthers stores letters that need no person. Of billing's, one is retrying and two are waiting.
func (s *letterSuite) storeOthers(at time.Time) {
	head, other := letter("a/1"), letter("other")
	other.Key.Consumer, other.Digest = "calm", letters.CopyDigest("calm", Event("other"))
	for _, l := range []letters.Letter{head, other} {
		l.ParkedAt, l.Retry = at, letters.Retry{After: time.Hour}
		s.store(l)
	}
	for _, l := range []letters.Letter{letter("a/2"), letter("a/3")} {
		l.ParkedAt = at
		_, err := s.Append(s.ctx, &l)
		s.NoError(err)
	}
}

func talliesLetters(s *letterSuite) {
	want := func(limit int, counts, hours [4]int) {
		got, err := s.parts.Reports.Tallies(s.ctx, "billing", limit)
		s.NoError(err)
		s.Len(got, len(counts))
		for i, state := range []string{"parked", "marked", "retrying", "waiting"} {
			got[i].Oldest = got[i].Oldest.Round(time.Hour)
			s.Equal(letters.Tally{Consumer: "billing", State: state, Letters: int64(counts[i]), Oldest: time.Duration(hours[i]) * time.Hour}, got[i])
		}
	}
	storedAgo := func(id string, hours time.Duration) int64 {
		l := letter(id)
		l.ParkedAt = time.Now().Add(-hours * time.Hour)
		return s.store(l)
	}
	s.end(storedAgo("closed", 9), letters.Discarded)
	s.store(emailLetter("other"))
	want(10, [4]int{}, [4]int{})

	storedAgo("new", 1)
	storedAgo("newer", 0)
	storedAgo("old", 5)
	s.mark(storedAgo("marked", 7))
	s.storeOthers(time.Now().Add(-3 * time.Hour))
	want(10, [4]int{3, 1, 1, 2}, [4]int{5, 7, 3, 3})
	want(1, [4]int{1, 1, 1, 1}, [4]int{5, 7, 3, 3})
}

func (s *letterSuite) overview(in letters.Intervals, causes int) letters.Overview {
	s.NoError(s.parts.Reports.Meter().Flush(s.ctx))
	o, err := s.parts.Reports.Overview(s.ctx, in, causes)
	s.NoError(err)
	return o
}

func reportsActivity(s *letterSuite) {
	countsEvents(s)
	countsCauses(s)
}

func countsEvents(s *letterSuite) {
	began, meter := time.Now(), s.parts.Reports.Meter()
	hours := letters.Intervals{Start: began.Truncate(time.Hour), Width: 2 * time.Hour, Count: 1}
	s.process(billing("a"), 0)
	s.process(dedup.Key{Consumer: "email", ID: "a"}, 0)
	s.Equal([]letters.Bar{{Processed: 1}}, s.overview(hours, 0).Consumers["billing"].Bars())

	s.process(billing("a"), 0)
	s.process(billing("b"), time.Minute)
	meter.Count(billing("c"), dedup.Record{}, errors.New(odd))
	meter.Counter("billing", false).Hinder(letters.Throttled)
	for _, in := range []letters.Intervals{hours, {Start: began.Truncate(letters.Fine), Width: 30 * time.Minute, Count: 1}} {
		o := s.overview(in, 0)
		s.Equal([]letters.Bar{{Processed: 2, Failed: 1}}, o.Consumers["billing"].Bars())
		s.Equal([]letters.Bar{{Processed: 1}}, o.Consumers["email"].Bars())
	}
	got := s.overview(letters.Intervals{Start: began.Add(time.Hour), Width: time.Hour, Count: 1}, 0).Consumers["billing"]
	s.Empty(got.Bars())
	s.Equal([]any{true, odd, letters.Throttled}, []any{got.HasKeys, got.Failure, got.Hindrance})
	for _, at := range []time.Time{got.ProcessedAt, got.FailingSince, got.FailedAt, got.HinderedSince} {
		s.WithinRange(at, began.Add(-time.Millisecond), time.Now())
	}

	meter.Counter("billing", false).Hinder("")
	s.Empty(s.overview(hours, 0).Consumers["billing"].Hindrance)
}

func countsCauses(s *letterSuite) {
	at := func(hours time.Duration) time.Time { return noon.Add(hours * time.Hour) }
	store := func(id, failure string, hours time.Duration) int64 {
		l := letter(id)
		l.LastError, l.ParkedAt = failure, at(hours)
		return s.store(l)
	}
	s.end(store("closed", "no account 1", -9), letters.Discarded)
	first := store("first", "no account 2", 1)
	s.mark(store("marked", "no account 3", -1))
	store("copy", "timeout", 2)
	store("copy", "no account 4", 2)
	store("copy", "", 2)
	s.NoError(s.End(s.ctx, store("replayed", "timeout", 3), letters.Ending{Outcome: letters.Failed, Detail: "no account 5"}))
	store("rare", "timeout", 4)
	s.storeOthers(at(5))

	got := s.overview(letters.Intervals{}, 2).Consumers["billing"]
	s.Equal([]int64{4, 1, 1, 2}, []int64{got.Parked, got.Marked, got.Retrying, got.Waiting})
	s.Equal([]time.Time{at(1), at(5)}, []time.Time{got.ParkedSince, got.RetryingSince})
	s.Equal(3, got.AllCauses)
	s.Len(got.Causes, 2)
	s.Equal(letters.CauseCount{Cause: "no account #", Letters: 4, Oldest: at(-1), Newest: at(3), Example: first}, got.Causes[0])
	s.Equal([]any{letters.NoCause, int64(3)}, []any{got.Causes[1].Cause, got.Causes[1].Letters})

	found, err := s.WithCause(s.ctx, "no account #", letters.Position{})
	s.NoError(err)
	s.Len(found, 4)
	rest, err := s.WithCause(s.ctx, "no account #", found[0].Position())
	s.NoError(err)
	s.Equal(found[1:], rest)

	filed, err := s.parts.Reports.FileCauses(s.ctx)
	s.NoError(err)
	s.Zero(filed, "each has had its cause since it was stored")
}
