package letters

import (
	"cmp"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/txstore"
	"github.com/oncemill/oncemill/internal/wire"
)

// Park stores l, and forgets the failures that were counted under counted, so
// that a later copy starts afresh. It returns the letter's ID.
func (s *Store) Park(ctx context.Context, l *Letter, counted dedup.Key) (id int64, err error) {
	err = s.write(ctx, "parking a letter", func(s *session) {
		id, _ = s.add(l)
		s.exec(`DELETE FROM {failures} WHERE `+txstore.IsKey, txstore.KeyArgs(counted)...)
	})
	return id, err
}

// ParkMessage implements [dedup.Parker].
func (s *Store) ParkMessage(ctx context.Context, key dedup.Key, msg *message.Message, cause error) (id int64, err error) {
	delivery, _ := wire.DeliveryFromContext(msg.Context())
	l := New(msg, key, true)
	l.Source = message.SubscribeTopicFromCtx(msg.Context())
	l.OrderingKey = cmp.Or(delivery.OrderingKey, msg.Metadata[wire.OrderingKey])
	l.Attempts, l.SentAt, l.SentKnown = 1, cmp.Or(delivery.SentAt, time.Now()), true
	l.SetCause(cause)
	err = s.write(ctx, "parking a letter", func(s *session) { id, _ = s.add(&l) })
	return id, err
}

// Add stores all of batch or none, and returns how many letters are new.
func (s *Store) Add(ctx context.Context, batch []Letter) (added int, err error) {
	err = s.write(ctx, "storing letters", func(s *session) {
		for i := range batch {
			if _, isNew := s.add(&batch[i]); isNew {
				added++
			}
		}
	})
	return added, err
}

// add inserts l, or brings the open letter of the same event up to date.
func (s *session) add(l *Letter) (id int64, isNew bool) {
	// A second round is needed only if that letter closes between the statements.
	for id == 0 && s.err == nil {
		s.query(into(&id), `
			INSERT INTO {dead_letters} (
				consumer, scope, id, key_confirmed, digest, source, uuid, uuid_changed, ordering_key, metadata,
				payload, fingerprint, edited_payload, edited_fingerprint, size, attempts, first_error, last_error,
				sent_known, sent_slack, sent_at, first_failed_at, parked_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,
				$19, $20, coalesce($21, {now}), coalesce($22, {now}), coalesce($23, {now}))
			ON CONFLICT (digest) WHERE closed_at IS NULL DO NOTHING
			RETURNING letter`,
			txstore.KeyArgs(l.Key, l.KeyConfirmed, l.Digest, []byte(l.Source), []byte(l.UUID), l.UUIDChanged,
				orderingKeyBytes(l.OrderingKey), stored.EncodeMetadata(l.Metadata),
				notNull(l.Payload), l.Fingerprint, l.EditedPayload, l.EditedFingerprint, len(l.Payload)+len(l.EditedPayload),
				l.Attempts, errorBytes(l.FirstError), errorBytes(l.LastError),
				l.SentKnown, l.SentSlack.Microseconds(), s.timeOrNull(l.SentAt), s.timeOrNull(l.FirstFailedAt), s.timeOrNull(l.ParkedAt))...)
		if id != 0 {
			return id, true
		}
		s.query(into(&id), `
			UPDATE {dead_letters} SET copies = copies + 1, attempts = `+s.schema.Pick("greatest", "max")+`(attempts, $2), last_error = $3
			WHERE digest = $1 AND closed_at IS NULL
			RETURNING letter`, l.Digest, l.Attempts, errorBytes(l.LastError))
	}
	return id, false
}

func (s *session) timeOrNull(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return s.schema.Time(t)
}
