package letters

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/oncemill/oncemill/internal/stored"
	"github.com/oncemill/oncemill/internal/txstore"
)

// PageSize is the most letters that one statement reads or changes.
const PageSize = 200

// BatchSize bounds the payloads that are stored or loaded together.
const BatchSize = 4 << 20

// columns are all but the payloads, in the order of scan.
const columns = `letter, digest, copies, consumer, scope, id, key_confirmed, source, uuid, uuid_changed, ordering_key, metadata,
	fingerprint, edited_fingerprint, size, attempts, first_error, last_error,
	sent_at, sent_known, sent_slack, first_failed_at, parked_at, closed_at, state, outcome, reason, forced, new_key, claims`

func scan(batch *[]Letter) func(txstore.Row) error {
	type (
		text = txstore.Text
		at   = txstore.Time
	)
	*batch = nil
	return func(row txstore.Row) error {
		var (
			l        Letter
			metadata []byte
			slack    int64
		)
		err := row.Scan(&l.ID, &l.Digest, &l.Copies, &l.Key.Consumer, (*text)(&l.Key.Scope), (*text)(&l.Key.ID), &l.KeyConfirmed,
			(*text)(&l.Source), (*text)(&l.UUID), &l.UUIDChanged, (*text)(&l.OrderingKey), &metadata,
			&l.Fingerprint, &l.EditedFingerprint, &l.Size, &l.Attempts, (*text)(&l.FirstError), (*text)(&l.LastError),
			(*at)(&l.SentAt), &l.SentKnown, &slack, (*at)(&l.FirstFailedAt), (*at)(&l.ParkedAt), (*at)(&l.ClosedAt),
			&l.State, &l.Outcome, &l.Reason, &l.Forced, &l.NewKey, &l.Claims)
		if err == nil {
			l.Metadata, err = stored.DecodeMetadata(metadata)
		}
		l.SentSlack = time.Duration(slack) * time.Microsecond
		*batch = append(*batch, l)
		return err
	}
}

// Compare orders letters as they were sent.
func Compare(a, b Letter) int {
	return cmp.Or(a.SentAt.Compare(b.SentAt), cmp.Compare(a.ID, b.ID))
}

// Page returns the open or the closed letters that follow after, in the order of
// [Compare]. The zero Letter comes before all.
//
// It takes no filter: with one, a database without statistics may scan the whole
// table for every page. For the same reason the limit is a subquery: a planner that
// cannot see it prefers the index, and one that can may sort all that follows.
func (s *Store) Page(ctx context.Context, closed bool, after Letter) (page []Letter, err error) {
	which := "closed_at IS NULL"
	if closed {
		which = "closed_at IS NOT NULL"
	}
	err = s.read(ctx, "listing letters", func(s *session) {
		s.query(scan(&page), `SELECT `+columns+` FROM {dead_letters} WHERE `+which+`
			AND (sent_at, letter) > ($1, $2) ORDER BY sent_at, letter LIMIT (SELECT CAST($3 AS integer))`,
			s.schema.Time(after.SentAt), after.ID, PageSize)
	})
	return page, err
}

// LastID returns the ID of the newest letter, or 0.
func (s *Store) LastID(ctx context.Context) (id int64, err error) {
	err = s.read(ctx, "finding the newest letter", func(s *session) {
		s.query(into(&id), `SELECT coalesce(max(letter), 0) FROM {dead_letters}`)
	})
	return id, err
}

// Get returns those of the letters that exist, in the order of [Compare].
func (s *Store) Get(ctx context.Context, ids ...int64) ([]Letter, error) {
	var all []Letter
	for chunk := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), PageSize) {
		var page []Letter
		err := s.read(ctx, "reading letters", func(s *session) {
			var args []any
			list := bindIDs(&args, chunk)
			s.query(scan(&page), `SELECT `+columns+` FROM {dead_letters} WHERE letter IN `+list, args...)
		})
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
	}
	slices.SortFunc(all, Compare)
	return all, nil
}

// Load fills in the payloads of up to a page of letters, and returns those that
// still exist.
func (s *Store) Load(ctx context.Context, batch []Letter) ([]Letter, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	ids, byID := make([]int64, len(batch)), make(map[int64]*Letter, len(batch))
	for i := range batch {
		ids[i], byID[batch[i].ID] = batch[i].ID, &batch[i]
	}
	err := s.read(ctx, "reading payloads", func(s *session) {
		var args []any
		list := bindIDs(&args, ids)
		s.query(func(row txstore.Row) error {
			var found Letter
			if err := row.Scan(&found.ID, &found.Payload, &found.EditedPayload, &found.EditedFingerprint); err != nil {
				return err
			}
			l := byID[found.ID]
			l.Payload, l.EditedPayload, l.EditedFingerprint = notNull(found.Payload), found.EditedPayload, found.EditedFingerprint
			return nil
		}, `SELECT letter, payload, edited_payload, edited_fingerprint FROM {dead_letters} WHERE letter IN `+list, args...)
	})
	return slices.DeleteFunc(batch, func(l Letter) bool { return l.Payload == nil }), err
}

// Loaded yields, with its payloads, each of the letters that still exists. It holds
// only a few at a time, and stops after an error.
func (s *Store) Loaded(ctx context.Context, page []Letter) iter.Seq2[*Letter, error] {
	return func(yield func(*Letter, error) bool) {
		for len(page) > 0 {
			batch := firstBatch(page)
			page = page[len(batch):]
			loaded, err := s.Load(ctx, slices.Clone(batch))
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range loaded {
				if !yield(&loaded[i], nil) {
					return
				}
			}
		}
	}
}

// firstBatch returns as many letters as may be loaded together, and at least one.
func firstBatch(page []Letter) []Letter {
	var size int64
	for i := range page {
		if size += page[i].Size; size > BatchSize && i > 0 {
			return page[:i]
		}
	}
	return page
}

// OpenInGroup returns an open letter that a consumer has under an ordering key,
// or 0.
//
// It asks for an order that only the index has. With a plain equality, a planner
// that has seen most letters under one key scans the table for every other key.
func (s *Store) OpenInGroup(ctx context.Context, consumer, orderingKey string) (id int64, err error) {
	err = s.read(ctx, "looking for a letter that blocks its group", func(s *session) {
		s.query(into(&id), `SELECT letter FROM (
				SELECT letter, ordering_key FROM {dead_letters}
				WHERE consumer = $1 AND ordering_key >= $2 AND closed_at IS NULL AND length(ordering_key) > 0
				ORDER BY ordering_key LIMIT 1) nearest
			WHERE ordering_key = $2`, consumer, orderingKeyBytes(orderingKey))
	})
	return id, err
}
