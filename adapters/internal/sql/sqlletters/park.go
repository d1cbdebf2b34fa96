package sqlletters

import (
	"context"
	"encoding/json"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/stored"
)

func (s store) Park(ctx context.Context, l *letters.Letter, counted dedup.Key) (id int64, err error) {
	if err := s.admit(ctx, l); err != nil {
		return 0, err
	}
	err = s.write(ctx, "parking a letter", func(s *session) {
		var isNew bool
		id, isNew = s.add(l, false)
		l.Merged = !isNew
		s.Exec(`DELETE FROM {failures} WHERE `+engine.IsKey, engine.KeyArgs(counted)...)
	})
	return id, err
}

func (s store) Add(ctx context.Context, batch []letters.Letter) (added int, err error) {
	for i := range batch {
		if err := s.admit(ctx, &batch[i]); err != nil {
			return 0, err
		}
	}
	err = s.write(ctx, "storing letters", func(s *session) {
		added = 0
		for i := range batch {
			if _, isNew := s.add(&batch[i], false); isNew {
				added++
			}
		}
	})
	return added, err
}

// admit counts all but the payloads twice, since a dialect may send short values in hex.
func (s store) admit(ctx context.Context, l *letters.Letter) error {
	rest := len(l.Source) + len(l.UUID) + len(errorBytes(l.FirstError)) + len(errorBytes(l.LastError))
	for name, value := range l.Metadata {
		rest += len(name) + len(value)
	}
	return s.db.AdmitLetter(ctx, len(l.Payload)+len(l.EditedPayload)+2*rest)
}

// add inserts l, or brings the open letter of the same event up to date.
func (s *session) add(l *letters.Letter, waits bool) (id int64, isNew bool) {
	var arrival []byte
	if l.Arrival != nil {
		arrival, _ = json.Marshal(l.Arrival) // it fails for a time past the year 9999, and leaves none
	}

	// A second round is needed only if that letter opens or closes between the statements. Looking
	// first spares a copy the insert, which on some databases would lock the digest's neighbours.
	for !s.Failed() {
		id = 0
		s.Query(engine.Into(&id), `SELECT letter FROM {dead_letters} {by digest} WHERE digest = $1 AND {open}`, l.Digest)
		if id != 0 {
			if s.Exec(`UPDATE {dead_letters} {by PRIMARY} SET copies = copies + 1, attempts = CASE WHEN attempts > $2 THEN attempts ELSE $2 END,
					last_error = CASE WHEN length({bytes $3}) > 0 THEN $3 ELSE last_error END
				WHERE letter = $1 AND {open}`, id, l.Attempts, errorBytes(l.LastError)) > 0 {
				if l.LastError != "" {
					s.fileCause(id, l.LastError)
				}
				return id, false
			}
			continue
		}
		id = s.Own().Letters.Insert(s.Exchange, `
			INSERT INTO {dead_letters} (
				consumer, scope, id, key_confirmed, digest, source, uuid, uuid_changed, ordering_key, metadata,
				payload, fingerprint, edited_payload, edited_fingerprint, size, attempts, first_error, last_error,
				sent_known, sent_slack, sent_at, first_failed_at, parked_at, arrival, due_at, firm, waits, outcome, cause)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,
				$19, $20, coalesce($21, {now}), coalesce($22, {now}), coalesce($23, {now}), $24, `+dueIn("$25")+`, $26, $27,
				CASE WHEN $27 THEN 'held-back' ELSE '' END, $28)`,
			engine.KeyArgs(l.Key, l.KeyConfirmed, l.Digest, []byte(l.Source), []byte(l.UUID), l.UUIDChanged,
				orderingKeyBytes(l.OrderingKey), stored.EncodeMetadata(l.Metadata),
				notNull(l.Payload), l.Fingerprint, l.EditedPayload, l.EditedFingerprint, len(l.Payload)+len(l.EditedPayload),
				l.Attempts, errorBytes(l.FirstError), errorBytes(l.LastError),
				l.SentKnown, l.SentSlack.Microseconds(), s.timeOrNull(l.SentAt), s.timeOrNull(l.FirstFailedAt), s.timeOrNull(l.ParkedAt), arrival,
				micros(l.Retry), l.Retry.Firm, waits, letters.CauseID(letters.Cause(l.LastError))))
		if id != 0 {
			return id, true
		}
	}
	return 0, false
}

// fileCause follows a change of a letter's error, at which a trigger may have cleared its cause.
func (s *session) fileCause(id int64, lastError string) {
	s.Exec(`UPDATE {dead_letters} SET cause = $2 WHERE letter = $1`, id, letters.CauseID(letters.Cause(lastError)))
}

func (s *session) timeOrNull(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return s.Time(t)
}
