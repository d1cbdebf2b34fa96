package deduptest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/oncemill/oncemill/internal/letters"
)

// This file has memory's [letters.Desk] and [letters.Runner].

type heartbeat struct {
	worker, consumer string
	expiresAt        time.Time
}

func (m *memory) lives(worker string) bool {
	return slices.ContainsFunc(m.beats, func(b heartbeat) bool { return b.worker == worker && !expired(b.expiresAt) })
}

func (m *memory) held(l *keptLetter) bool { return m.lives(l.claimedBy) }

func (l *keptLetter) record(action, actor, detail string) {
	l.history = append(l.history, letters.Entry{At: now(), Action: action, Actor: actor, Detail: cut(detail, letters.MaxErrorSize)})
}

func (l *keptLetter) recordRequest(r letters.Request, actor, detail string) {
	l.record(letters.ActionReplay, actor, detail)
	if r.Forced {
		l.record(letters.ActionForce, actor, "")
	}
	if r.NewKey {
		l.record(letters.ActionNewKey, actor, "")
	}
}

func (l *keptLetter) park(outcome, reason string) {
	l.State, l.Outcome, l.Reason, l.Handover = letters.Parked, outcome, reason, letters.Handover{}
}

func (m *memory) closeAs(l *keptLetter, state string) {
	if l.open() {
		delete(m.byDigest, string(l.Digest))
	}
	l.State, l.Outcome, l.Reason, l.Handover, l.claimedBy, l.ClosedAt = state, "", "", letters.Handover{}, "", now()
	l.schedule(letters.Retry{})
}

// each is one step that calls fn for those of the letters that exist.
func (m *memory) each(ctx context.Context, ids []int64, fn func(*keptLetter)) error {
	return m.step(ctx, func() {
		for _, l := range m.among(ids...) {
			fn(l)
		}
	})
}

func (m *memory) Mark(ctx context.Context, requests map[int64]letters.Request, h letters.Handover, actor string) error {
	return m.each(ctx, slices.Collect(maps.Keys(requests)), func(l *keptLetter) {
		if l.State == letters.Parked && !l.Waits && !m.held(l) {
			l.State, l.Request, l.Handover, l.claimedBy = letters.Marked, requests[l.ID], h, ""
			if l.Outcome != letters.NotRun {
				l.Claims = 0
			}
			l.recordRequest(l.Request, actor, "")
		}
	})
}

func (m *memory) Unmark(ctx context.Context, ids []int64, actor, why string) error {
	return m.each(ctx, ids, func(l *keptLetter) {
		if l.State == letters.Marked {
			l.park(letters.NotRun, "")
			l.record(letters.ActionStop, actor, why)
		}
	})
}

func (m *memory) Discard(ctx context.Context, ids []int64, actor, why string) (discarded []int64, err error) {
	err = m.each(ctx, ids, func(l *keptLetter) {
		if l.open() && !m.held(l) {
			m.closeAs(l, letters.Discarded)
			l.record(letters.Discarded, actor, why)
			discarded = append(discarded, l.ID)
		}
	})
	return discarded, err
}

func (m *memory) Edit(ctx context.Context, id int64, payload []byte, actor string) (edited bool, err error) {
	err = m.each(ctx, []int64{id}, func(l *keptLetter) {
		if edited = l.State == letters.Parked && !m.held(l); edited {
			l.SetEdited(payload)
			l.Size = int64(len(l.Payload) + len(payload))
			if l.Reason == letters.NoKey {
				l.Outcome, l.Reason = "", ""
			}
			l.record(letters.ActionEdit, actor, "")
		}
	})
	return edited, err
}

func (m *memory) RecordReplay(ctx context.Context, read *letters.Letter, actor, detail string) error {
	return m.each(ctx, []int64{read.ID}, func(l *keptLetter) { l.recordRequest(read.Request, actor, detail) })
}

func (m *memory) CloseRepublished(ctx context.Context, read *letters.Letter, actor, detail string) (outcome string, err error) {
	outcome = letters.Republished
	err = m.each(ctx, []int64{read.ID}, func(l *keptLetter) {
		switch {
		case l.Copies == read.Copies && (l.open() || l.State == letters.Discarded):
			m.closeAs(l, outcome)
		case l.open():
			outcome, detail = letters.Failed, letters.ParkedAgain
			l.Outcome, l.Reason = outcome, ""
		}
		l.record(outcome, actor, detail)
	})
	return outcome, err
}

func (m *memory) Heartbeat(ctx context.Context, worker string, consumers []string) error {
	return m.step(ctx, func() {
		for _, consumer := range consumers {
			m.beats = slices.DeleteFunc(m.beats, func(b heartbeat) bool { return b.worker == worker && b.consumer == consumer })
			m.beats = slices.Insert(m.beats, 0, heartbeat{worker, consumer, now().Add(letters.HeartbeatLife)})
		}
	})
}

func (m *memory) Workers(ctx context.Context) (map[string][]string, error) {
	workers := map[string][]string{}
	err := m.step(ctx, func() {
		for _, b := range m.beats {
			if !expired(b.expiresAt) {
				workers[b.consumer] = append(workers[b.consumer], b.worker)
			}
		}
	})
	return workers, err
}

func (m *memory) Leave(ctx context.Context, worker string) error {
	return m.step(ctx, func() {
		m.beats = slices.DeleteFunc(m.beats, func(b heartbeat) bool { return b.worker == worker })
		m.release(worker, func(l *keptLetter) bool { return l.State == letters.Marked || !l.DueAt.IsZero() || l.Waits })
	})
}

func (m *memory) Release(ctx context.Context, consumer, worker string, keep []int64) error {
	return m.step(ctx, func() {
		m.release(worker, func(l *keptLetter) bool { return l.Key.Consumer == consumer && !slices.Contains(keep, l.ID) })
	})
}

func (m *memory) release(worker string, match func(*keptLetter) bool) {
	for _, l := range m.byDigest {
		if l.claimedBy == worker && match(l) {
			l.claimedBy, l.Claims = "", l.Claims-1
		}
	}
}

func (m *memory) Claim(ctx context.Context, consumer, worker string, after letters.Position) (claimed []letters.Letter, err error) {
	err = m.step(ctx, func() {
		found := m.first(letters.PageSize, after, func(l *keptLetter) bool {
			return l.Key.Consumer == consumer && l.State == letters.Marked && m.freeFor(worker, l) && (l.Worker == worker || !m.lives(l.Worker))
		})
		claimed = claim(found, worker)
	})
	return claimed, err
}

func (m *memory) Underway(ctx context.Context, ids ...int64) (map[int64]letters.Progress, error) {
	underway := map[int64]letters.Progress{}
	err := m.each(ctx, ids, func(l *keptLetter) {
		p := letters.Progress{Marked: l.State == letters.Marked}
		if m.held(l) {
			p.HeldBy = l.claimedBy
		}
		if p != (letters.Progress{}) {
			underway[l.ID] = p
		}
	})
	return underway, err
}

func (m *memory) SaveKeys(ctx context.Context, batch []letters.Letter) error {
	return m.step(ctx, func() {
		for i := range batch {
			if from, l := &batch[i], m.byID[batch[i].ID]; l != nil {
				l.Key.Scope, l.Key.ID, l.KeyConfirmed = from.Key.Scope, from.Key.ID, from.KeyConfirmed
			}
		}
	})
}

func (m *memory) End(ctx context.Context, id int64, e letters.Ending) error {
	return m.each(ctx, []int64{id}, func(l *keptLetter) {
		switch {
		case !l.open():
			return
		case letters.Closes(e.Outcome):
			m.closeAs(l, e.Outcome)
		case l.claimedBy == e.Worker || !m.held(l):
			l.park(e.Outcome, e.Reason)
			l.claimedBy = ""
		default:
			return
		}
		if e.Outcome == letters.Failed {
			if l.LastError = cut(e.Detail, letters.MaxErrorSize); !e.Retry.Firm {
				l.Attempts++
			}
			if l.Waits {
				l.FirstError, l.FirstFailedAt = l.LastError, now()
			}
		}
		if l.open() && e.Tried() {
			l.schedule(e.Retry)
			l.Claims = 0
		}
		if e.Actor != "" {
			l.record(e.Outcome, e.Actor, e.Detail)
		}
	})
}

func (m *memory) EndWithEffects(ctx context.Context, id int64, e letters.Ending) (joined bool, err error) {
	tx := m.running(ctx)
	if tx == nil {
		return false, nil
	}
	return true, tx.write(ctx, &tx.changes, func() {
		if l := m.byID[id]; l != nil {
			m.closeAs(l, e.Outcome)
			l.record(e.Outcome, e.Actor, e.Detail)
		}
	})
}
