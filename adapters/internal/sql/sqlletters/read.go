package sqlletters

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/stored"
)

// The columns of a letter, in the order of scan.
const (
	head = `letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, arrival,
		fingerprint, edited_fingerprint, size, length(metadata), attempts, first_error, last_error,
		sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at,
		state, outcome, reason, forced, new_key, replay, handed_to, max_failures, claims, due_at, waits, `

	brief        = head + `CASE WHEN length(metadata) <= 16384 THEN metadata END, false, NULL, NULL`
	withMetadata = head + `metadata, false, NULL, NULL`
	whole        = head + `metadata, true, payload, edited_payload`
)

func scan(batch *[]letters.Letter) func(engine.Row) error {
	type (
		text = engine.Text
		at   = engine.Time
	)
	*batch = nil
	return func(row engine.Row) error {
		var (
			l                 letters.Letter
			arrival, metadata []byte
			slack             int64
			loaded            bool
		)
		err := row.Scan(&l.ID, &l.Digest, &l.Copies, &l.Key.Consumer, (*text)(&l.Key.Scope), (*text)(&l.Key.ID), &l.KeyConfirmed,
			(*text)(&l.Source), (*text)(&l.UUID), &l.UUIDChanged, (*text)(&l.OrderingKey), &arrival,
			&l.Fingerprint, &l.EditedFingerprint, &l.Size, &l.MetadataSize, &l.Attempts, (*text)(&l.FirstError), (*text)(&l.LastError),
			(*at)(&l.SentAt), &l.SentKnown, &slack, (*at)(&l.FirstFailedAt), (*at)(&l.ParkedAt), (*at)(&l.ClosedAt),
			&l.State, &l.Outcome, &l.Reason, &l.Forced, &l.NewKey, &l.Replay, &l.Worker, &l.MaxFailures, &l.Claims,
			(*at)(&l.DueAt), &l.Waits, &metadata, &loaded, &l.Payload, &l.EditedPayload)
		if err == nil && int64(len(metadata)) == l.MetadataSize {
			l.Metadata, err = stored.DecodeMetadata(metadata)
		}
		if err == nil && len(arrival) > 0 {
			err = json.Unmarshal(arrival, &l.Arrival)
		}
		if loaded {
			l.Payload = notNull(l.Payload)
		}
		l.SentSlack = time.Duration(slack) * time.Microsecond
		*batch = append(*batch, l)
		return err
	}
}

// following ends a query for the $3 letters after the position in $1 and $2.
func (s *session) following() string {
	return ` AND ` + s.after(1, "sent_at", "letter") + ` ORDER BY sent_at, letter {limit $3}`
}

// Page takes no filter: with one, a database without statistics may scan the whole table
// for every page.
func (s store) Page(ctx context.Context, closed bool, after letters.Position) (page []letters.Letter, err error) {
	which := "{open}"
	if closed {
		which = "{closed}"
	}
	err = s.read(ctx, "listing letters", func(s *session) {
		s.Query(scan(&page), `SELECT `+brief+` FROM {dead_letters} {by in_order} WHERE `+which+s.following(),
			s.Time(after.SentAt), after.ID, letters.PageSize)
	})
	return page, err
}

// WithCause asks for an order that only its index has, as the queries in order.go do. One statement
// reads both kinds of letter, so that none is missed while its cause is being filed.
func (s store) WithCause(ctx context.Context, cause string, after letters.Position) (page []letters.Letter, err error) {
	err = s.read(ctx, "listing the letters of a cause", func(s *session) {
		next := func(first int) string {
			return fmt.Sprintf(`SELECT * FROM (SELECT letter, sent_at FROM {dead_letters} {by by_cause}
				WHERE {open} AND cause <= $%d AND %s ORDER BY cause, sent_at, letter {limit $7}) nearest`, first, s.after(first, "cause", "sent_at", "letter"))
		}
		var ids []int64
		sent := s.Time(after.SentAt)
		s.Query(engine.AppendID(&ids), `SELECT letter FROM (`+next(1)+` UNION ALL `+next(4)+`) either ORDER BY sent_at, letter {limit $7}`,
			letters.CauseID(cause), sent, after.ID, letters.Unfiled, sent, after.ID, letters.PageSize)
		page = s.get(brief, ids)
	})
	return page, err
}

func (s *session) get(columns string, ids []int64) (batch []letters.Letter) {
	s.Query(scan(&batch), `SELECT `+columns+` FROM {dead_letters} WHERE letter {in $1}`, list(ids))
	slices.SortFunc(batch, func(a, b letters.Letter) int { return a.Position().Compare(b.Position()) })
	return batch
}

func (s store) Get(ctx context.Context, ids ...int64) (batch []letters.Letter, err error) {
	err = s.read(ctx, "reading letters", func(s *session) { batch = s.get(brief, ids) })
	return batch, err
}

func (s store) Load(ctx context.Context, payloads bool, ids ...int64) (batch []letters.Letter, err error) {
	columns := withMetadata
	if payloads {
		columns = whole
	}
	err = s.read(ctx, "reading letters", func(s *session) { batch = s.get(columns, ids) })
	return batch, err
}

func (s store) History(ctx context.Context, id int64) (history []letters.Entry, err error) {
	err = s.read(ctx, "reading a letter's history", func(s *session) {
		history = nil
		s.Query(func(row engine.Row) error {
			var e letters.Entry
			err := row.Scan((*engine.Time)(&e.At), &e.Action, (*engine.Text)(&e.Actor), (*engine.Text)(&e.Detail))
			history = append(history, e)
			return err
		}, `SELECT at, action, actor, detail FROM {letter_history} WHERE letter = $1 ORDER BY entry`, id)
	})
	return history, err
}
