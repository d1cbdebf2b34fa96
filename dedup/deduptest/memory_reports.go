package deduptest

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/oncemill/oncemill/internal/letters"
)

// This file has memory's [letters.Pool], which sets no limit, and its [letters.Reports].

func (*memory) Concurrency() int                           { return 0 }
func (*memory) Lookahead() int                             { return 0 }
func (*memory) Appetite(string) int                        { return math.MaxInt }
func (*memory) IdleLimit() time.Duration                   { return 0 }
func (*memory) CheckWithoutRole(ctx context.Context) error { return ctx.Err() }

func (*memory) Versions(ctx context.Context) (have, want int, err error) { return 1, 1, ctx.Err() }
func (*memory) Backlog(ctx context.Context) (*letters.Backlog, error)    { return nil, ctx.Err() }

func (m *memory) Status(ctx context.Context) (status letters.Status, err error) {
	consumers := map[string]*letters.ConsumerStatus{}
	of := func(name string) *letters.ConsumerStatus {
		consumers[name] = cmp.Or(consumers[name], &letters.ConsumerStatus{Consumer: name})
		return consumers[name]
	}
	err = m.step(ctx, func() {
		status.Now, status.Keys = now(), int64(len(m.keys))
		for key, kept := range m.keys {
			of(key.Consumer)
			if expired(kept.expiresAt) {
				status.ExpiredKeys = min(status.ExpiredKeys+1, letters.CountLimit)
			}
		}
		for name, mark := range m.pruned {
			of(name).PrunedThrough = mark
		}
		for _, b := range m.beats {
			if !expired(b.expiresAt) {
				of(b.consumer).Workers++
			}
		}
		for _, l := range m.byDigest {
			c := of(l.Key.Consumer)
			switch l.Standing() {
			case letters.Marked:
				c.Marked++
			case letters.Retrying:
				c.Retrying++
			case letters.Waiting:
				c.Waiting++
			default:
				c.Parked++
				if c.Oldest == 0 || cmp.Or(l.ParkedAt.Compare(c.OldestParkedAt), cmp.Compare(l.ID, c.Oldest)) < 0 {
					c.Oldest, c.OldestParkedAt = l.ID, l.ParkedAt
				}
			}
		}
	})
	for _, name := range slices.Sorted(maps.Keys(consumers)) {
		status.Consumers = append(status.Consumers, *consumers[name])
	}
	return status, err
}

func (m *memory) Tallies(ctx context.Context, consumer string, limit int) (tallies []letters.Tally, err error) {
	err = m.step(ctx, func() {
		for _, state := range letters.OpenStates {
			t := letters.Tally{Consumer: consumer, State: state}
			for _, l := range m.byDigest {
				if l.Key.Consumer == consumer && l.Standing() == state {
					t.Letters, t.Oldest = min(t.Letters+1, int64(limit)), max(t.Oldest, now().Sub(l.ParkedAt))
				}
			}
			tallies = append(tallies, t)
		}
	})
	return tallies, err
}

func (m *memory) HasKeys(ctx context.Context, consumer string) (transactional, leased bool, err error) {
	err = m.step(ctx, func() {
		for key := range m.keys {
			transactional = transactional || key.Consumer == consumer
		}
	})
	return transactional, false, err
}

func (m *memory) Meter() *letters.Meter { return m.counts.Meter() }

func (m *memory) FileCauses(ctx context.Context) (int, error) { return 0, m.ready(ctx) }

// Overview flushes first, so that a test need not wait for its counts.
func (m *memory) Overview(ctx context.Context, in letters.Intervals, causes int) (o letters.Overview, err error) {
	err = m.step(ctx, func() {
		o.Keys = int64(len(m.keys))
		for key := range m.keys {
			o.Of(key.Consumer).HasKeys = true
		}
		for name := range m.pruned {
			o.Of(name).HasKeys = true
		}
		for _, b := range m.beats {
			s := o.Of(b.consumer)
			if s.HeardAt = letters.Later(s.HeardAt, b.expiresAt.Add(-letters.HeartbeatLife)); !expired(b.expiresAt) {
				s.Workers++
			}
		}
		m.surveyLetters(&o, causes)
	})
	if err == nil {
		err = m.counts.survey(ctx, &o, in)
	}
	return o, err
}

func (m *memory) surveyLetters(o *letters.Overview, limit int) {
	type name struct{ consumer, cause string }
	causes := map[name]letters.CauseCount{}
	for _, l := range m.byDigest {
		switch s := o.Of(l.Key.Consumer); l.Standing() {
		case letters.Marked:
			s.Marked++
		case letters.Retrying:
			s.Retrying, s.RetryingSince = s.Retrying+1, letters.Earlier(s.RetryingSince, l.ParkedAt)
		case letters.Waiting:
			s.Waiting++
		default:
			s.Parked, s.ParkedSince = s.Parked+1, letters.Earlier(s.ParkedSince, l.ParkedAt)
		}
		n := name{l.Key.Consumer, letters.Cause(l.LastError)}
		causes[n] = causes[n].With(letters.CauseCount{Cause: n.cause, Letters: 1, Oldest: l.ParkedAt, Newest: l.ParkedAt, Example: l.ID})
	}
	for n, c := range causes {
		o.Of(n.consumer).AddCause(c, limit)
	}
}
