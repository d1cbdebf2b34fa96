package sqlletters

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/letters"
)

const (
	// unheld matches a letter that no living worker holds. Without the OR, PostgreSQL plans
	// a join, which it does not redo after waiting for the row.
	unheld = `(claimed_by IS NULL OR NOT EXISTS (SELECT 1 FROM {workers} w WHERE w.worker = claimed_by AND w.expires_at > {now}))`

	noHandover = `replay = 0, handed_to = '', max_failures = 0`
	// closing takes the state in $1, and the retention in $2.
	closing = `state = $1, outcome = '', reason = '', claimed_by = NULL, due_at = NULL, waits = false,
		closed_at = {now}, expires_at = {now+$2}, ` + noHandover

	insertEntry = `INSERT INTO {letter_history} (letter, at, action, actor, detail) `
)

var retention = letters.Retention.Microseconds()

// update changes those of the letters that meet a condition, and returns them. No assignment
// may read a column that one before it sets: databases differ on which value that gives.
//
// Letters are locked only by their IDs, in order. Where a lock is on an index's entry,
// going by another index would deadlock with a handler that closes the letter.
func (s *session) update(ids []int64, set, condition string, args ...any) (changed []int64) {
	for chunk := range inOrder(ids) {
		changed = append(changed, s.Own().Letters.Update(s.Exchange, chunk, set, condition, args)...)
	}
	return changed
}

func inOrder(ids []int64) iter.Seq[[]int64] {
	return slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), engine.MaxList)
}

// updateOne reports whether the letter met the condition.
func (s *session) updateOne(id int64, set, condition string, args ...any) bool {
	return len(s.update([]int64{id}, set, condition, args...)) > 0
}

// updateAll finds the letters by an index. Only the condition may take arguments.
func (s *session) updateAll(index, set, condition string, args ...any) {
	var ids []int64
	s.Query(engine.AppendID(&ids), `SELECT letter FROM {dead_letters} {by `+index+`} WHERE `+condition, args...)
	s.update(ids, set, condition, args...)
}

// lock takes letters as update does, and calls each with the ID and the columns of every one that exists.
func (s *session) lock(each func(engine.Row) error, ids []int64, columns string, args ...any) {
	for chunk := range inOrder(ids) {
		s.Own().Letters.Lock(s.Exchange, each, chunk, columns, args)
	}
}

// record adds a line to the history of each letter.
func (s *session) record(action, actor, detail string, ids ...int64) {
	if len(ids) > 0 {
		s.Exec(insertEntry+`SELECT letter, {now}, $2, $3, $4 FROM {dead_letters} WHERE letter {in $1}`, list(ids), action, []byte(actor), errorBytes(detail))
	}
}

func (s *session) recordRequests(ids []int64, requests map[int64]letters.Request, actor, detail string) {
	forced, newKey := split(ids, requests)
	s.record(letters.ActionReplay, actor, detail, ids...)
	s.record(letters.ActionForce, actor, "", forced...)
	s.record(letters.ActionNewKey, actor, "", newKey...)
}

func split(ids []int64, requests map[int64]letters.Request) (forced, newKey []int64) {
	for _, id := range ids {
		if requests[id].Forced {
			forced = append(forced, id)
		}
		if requests[id].NewKey {
			newKey = append(newKey, id)
		}
	}
	return forced, newKey
}

func (s store) Mark(ctx context.Context, requests map[int64]letters.Request, h letters.Handover, actor string) error {
	ids := slices.Collect(maps.Keys(requests))
	forced, newKey := split(ids, requests)
	return s.write(ctx, "marking letters for replay", func(s *session) {
		marked := s.update(ids, `state = 'marked', forced = (letter {in $1}), new_key = (letter {in $2}), claimed_by = NULL,
				claims = CASE WHEN outcome = 'not-run' THEN claims ELSE 0 END, replay = $3, handed_to = $4, max_failures = $5`,
			`state = 'parked' AND NOT waits AND `+unheld, list(forced), list(newKey), h.Replay, h.Worker, h.MaxFailures)
		s.recordRequests(marked, requests, actor, "")
	})
}

func (s store) Unmark(ctx context.Context, ids []int64, actor, why string) error {
	return s.write(ctx, "taking back a replay", func(s *session) {
		unmarked := s.update(ids, `state = 'parked', outcome = $1, reason = '', `+noHandover, `state = 'marked'`, letters.NotRun)
		s.record(letters.ActionStop, actor, why, unmarked...)
	})
}

func (s store) Discard(ctx context.Context, ids []int64, actor, why string) (discarded []int64, err error) {
	err = s.write(ctx, "discarding letters", func(s *session) {
		discarded = s.update(ids, closing, `{open} AND `+unheld, letters.Discarded, retention)
		s.record(letters.Discarded, actor, why, discarded...)
	})
	return discarded, err
}

func (s store) Edit(ctx context.Context, id int64, payload []byte, actor string) (edited bool, err error) {
	var l letters.Letter
	l.SetEdited(payload)
	if err := s.admit(ctx, &l); err != nil {
		return false, err
	}
	err = s.write(ctx, "editing a letter", func(s *session) {
		edited = s.updateOne(id, `edited_payload = $1, edited_fingerprint = $2, size = length(payload) + $3`,
			`state = 'parked' AND `+unheld, l.EditedPayload, l.EditedFingerprint, len(payload))
		if edited {
			s.updateOne(id, `outcome = '', reason = ''`, `reason = $1`, letters.NoKey)
			s.record(letters.ActionEdit, actor, "", id)
		}
	})
	return edited, err
}

func (s store) RecordReplay(ctx context.Context, l *letters.Letter, actor, detail string) error {
	return s.write(ctx, "recording a replay", func(s *session) {
		s.recordRequests([]int64{l.ID}, map[int64]letters.Request{l.ID: l.Request}, actor, detail)
	})
}

func (s store) CloseRepublished(ctx context.Context, l *letters.Letter, actor, detail string) (outcome string, err error) {
	err = s.write(ctx, "closing a letter", func(s *session) {
		outcome = letters.Republished
		detail := detail
		s.updateOne(l.ID, closing, `copies = $3 AND ({open} OR state = 'discarded')`, outcome, retention, l.Copies)
		if s.updateOne(l.ID, `outcome = $1, reason = ''`, `{open}`, letters.Failed) {
			outcome, detail = letters.Failed, letters.ParkedAgain
		}
		s.record(outcome, actor, detail, l.ID)
	})
	return outcome, err
}

func (s store) End(ctx context.Context, id int64, e letters.Ending) error {
	return s.write(ctx, "recording the outcome of a replay", func(s *session) {
		var ended bool
		if letters.Closes(e.Outcome) {
			ended = s.updateOne(id, closing, `{open}`, e.Outcome, retention)
		} else {
			ended = s.updateOne(id, `state = 'parked', outcome = $1, reason = $2, claimed_by = NULL, `+noHandover,
				`{open} AND (claimed_by = $3 OR `+unheld+`)`, e.Outcome, e.Reason, e.Worker)
		}
		if ended && e.Outcome == letters.Failed {
			s.Exec(`UPDATE {dead_letters} SET attempts = attempts + CASE WHEN $3 THEN 0 ELSE 1 END, last_error = $2,
					first_error = CASE WHEN waits THEN $2 ELSE first_error END, first_failed_at = CASE WHEN waits THEN {now} ELSE first_failed_at END
				WHERE letter = $1`, id, errorBytes(e.Detail), e.Retry.Firm)
			s.fileCause(id, e.Detail)
		}
		if ended && !letters.Closes(e.Outcome) && e.Tried() {
			s.Exec(`UPDATE {dead_letters} SET due_at = `+dueIn("$2")+`, firm = $3, waits = false, claims = 0 WHERE letter = $1`, id, micros(e.Retry), e.Retry.Firm)
		}
		if ended && e.Actor != "" {
			s.record(e.Outcome, e.Actor, e.Detail, id)
		}
	})
}

func (s store) EndWithEffects(ctx context.Context, id int64, e letters.Ending) (joined bool, err error) {
	tx := s.db.Running(ctx)
	if tx == nil {
		return false, nil
	}
	ctx, cancel := engine.Detach(ctx)
	defer cancel()
	schema := s.db.Schema()
	// The session's settings are the handler's, and some take '' for NULL.
	update := `UPDATE {dead_letters} SET ` + strings.ReplaceAll(closing, `''`, `$4`) + ` WHERE letter = $3`
	if err := engine.Exec(ctx, tx, schema.Statement(update, e.Outcome, retention, id, "")); err != nil {
		return true, err
	}
	return true, engine.Exec(ctx, tx, schema.Statement(insertEntry+`VALUES ($1, {now}, $2, $3, $4)`, id, e.Outcome, []byte(e.Actor), errorBytes(e.Detail)))
}
