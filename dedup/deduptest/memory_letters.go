package deduptest

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/stored"
)

// This file has memory's [letters.Reader] and [letters.Intake].

// briefMetadata is the most that comes without Load, so that a caller who forgets to load
// fails here as on SQL.
const briefMetadata = 16 << 10

type keptLetter struct {
	letters.Letter
	claimedBy string // a worker that may have died since
	firm      bool
	history   []letters.Entry
}

func byPosition(a, b *keptLetter) int { return a.Position().Compare(b.Position()) }

func (l *keptLetter) open() bool { return l.ClosedAt.IsZero() }

func (l *keptLetter) expired() bool { return !l.open() && expired(l.ClosedAt.Add(letters.Retention)) }

func (l *keptLetter) brief() letters.Letter {
	return clonedLetter(l.Letter, l.MetadataSize <= briefMetadata, false)
}

// clonedLetter shares no memory with l.
func clonedLetter(l letters.Letter, metadata, payloads bool) letters.Letter {
	l.Digest, l.Fingerprint, l.EditedFingerprint = bytes.Clone(l.Digest), bytes.Clone(l.Fingerprint), bytes.Clone(l.EditedFingerprint)
	if l.Arrival != nil {
		if l.Arrival = new(*l.Arrival); l.Arrival.Delivery != nil {
			l.Arrival.Delivery = new(*l.Arrival.Delivery)
		}
	}
	from := l
	l.Metadata, l.Payload, l.EditedPayload = nil, nil, nil
	if metadata {
		l.Metadata = message.Metadata{}
		maps.Copy(l.Metadata, from.Metadata)
	}
	if payloads {
		l.Payload, l.EditedPayload = append([]byte{}, from.Payload...), bytes.Clone(from.EditedPayload)
	}
	return l
}

func cut(text string, size int) string { return text[:min(len(text), size)] }

func inGroup(l *keptLetter, g letters.Group) bool {
	return l.Key.Consumer == g.Consumer && l.OrderingKey == cut(g.OrderingKey, letters.MaxOrderingKeySize)
}

func (m *memory) following(after letters.Position) []*keptLetter {
	i, found := slices.BinarySearchFunc(m.letters, after, func(l *keptLetter, p letters.Position) int { return l.Position().Compare(p) })
	if found {
		i++
	}
	return m.letters[i:]
}

// first returns up to n of the letters that follow after and match.
func (m *memory) first(n int, after letters.Position, match func(*keptLetter) bool) (found []*keptLetter) {
	for _, l := range m.following(after) {
		if match(l) {
			if found = append(found, l); len(found) == n {
				break
			}
		}
	}
	return found
}

// among returns those of the letters that exist, once each and in order.
func (m *memory) among(ids ...int64) (found []*keptLetter) {
	for _, id := range ids {
		if l := m.byID[id]; l != nil {
			found = append(found, l)
		}
	}
	slices.SortFunc(found, byPosition)
	return slices.Compact(found)
}

func briefs(found []*keptLetter) (batch []letters.Letter) {
	for _, l := range found {
		batch = append(batch, l.brief())
	}
	return batch
}

func (m *memory) Page(ctx context.Context, closed bool, after letters.Position) (page []letters.Letter, err error) {
	err = m.step(ctx, func() {
		page = briefs(m.first(letters.PageSize, after, func(l *keptLetter) bool { return l.open() != closed }))
	})
	return page, err
}

func (m *memory) WithCause(ctx context.Context, cause string, after letters.Position) (page []letters.Letter, err error) {
	err = m.step(ctx, func() {
		page = briefs(m.first(letters.PageSize, after, func(l *keptLetter) bool { return l.open() && letters.Cause(l.LastError) == cause }))
	})
	return page, err
}

func (m *memory) Get(ctx context.Context, ids ...int64) (batch []letters.Letter, err error) {
	err = m.step(ctx, func() { batch = briefs(m.among(ids...)) })
	return batch, err
}

func (m *memory) Load(ctx context.Context, payloads bool, ids ...int64) (batch []letters.Letter, err error) {
	err = m.step(ctx, func() {
		for _, l := range m.among(ids...) {
			batch = append(batch, clonedLetter(l.Letter, true, payloads))
		}
	})
	return batch, err
}

func (m *memory) History(ctx context.Context, id int64) (history []letters.Entry, err error) {
	err = m.step(ctx, func() {
		if l := m.byID[id]; l != nil {
			history = slices.Clone(l.history)
		}
	})
	return history, err
}

func (m *memory) Owed(ctx context.Context) (map[letters.Group][]letters.Position, error) {
	owed := map[letters.Group][]letters.Position{}
	err := m.step(ctx, func() {
		for _, l := range m.letters {
			if l.State == letters.Parked && letters.IsOwed(l.Outcome) && l.OrderingKey != "" {
				owed[l.Group()] = append(owed[l.Group()], l.Position())
			}
		}
	})
	return owed, err
}

func (m *memory) Ahead(ctx context.Context, g letters.Group, after, before letters.Position) (id int64, marked bool, err error) {
	err = m.step(ctx, func() {
		for _, l := range m.following(after) {
			if l.Position().Compare(before) >= 0 {
				return
			}
			if inGroup(l, g) && (l.State == letters.Marked || letters.IsOwed(l.Outcome)) {
				id, marked = l.ID, l.State == letters.Marked
				return
			}
		}
	})
	return id, marked, err
}

type keptFailures struct {
	letters.Failures
	crashes   int
	lastCount int64
	expiresAt time.Time
}

// count returns the record under c's key, and reports whether c has yet to be added to it.
func (m *memory) count(c letters.Count) (f *keptFailures, isNew bool) {
	f, known := m.failures[c.Key]
	if !known {
		f = &keptFailures{Failures: letters.Failures{FirstFailedAt: now()}}
		m.failures[c.Key] = f
	}
	isNew = !known || f.lastCount != c.ID
	f.lastCount, f.expiresAt = c.ID, now().Add(defaultRetention)
	return f, isNew
}

func (m *memory) CountFailure(ctx context.Context, c letters.Count, cause error) (failures letters.Failures, err error) {
	text := cut(cause.Error(), letters.MaxErrorSize)
	err = m.step(ctx, func() {
		f, isNew := m.count(c)
		if f.Attempts == 0 {
			f.FirstError = text
		}
		if isNew {
			f.Attempts++
		}
		failures = f.Failures
	})
	return failures, err
}

func (m *memory) ExpectCrash(ctx context.Context, c letters.Count) (crashed bool, err error) {
	err = m.step(ctx, func() {
		f, isNew := m.count(c)
		if isNew {
			f.crashes++
		}
		crashed = f.crashes > 1
	})
	return crashed, err
}

func (m *memory) Survived(ctx context.Context, key dedup.Key) error {
	return m.step(ctx, func() {
		if f := m.failures[key]; f != nil {
			f.crashes = 0
		}
	})
}

func (m *memory) Park(ctx context.Context, l *letters.Letter, counted dedup.Key) (id int64, err error) {
	err = m.step(ctx, func() {
		kept := m.add(l, false)
		id, l.Merged = kept.ID, kept.Copies > 1
		delete(m.failures, counted)
	})
	return id, err
}

func (m *memory) Add(ctx context.Context, batch []letters.Letter) (added int, err error) {
	err = m.step(ctx, func() {
		for i := range batch {
			if m.add(&batch[i], false).Copies == 1 {
				added++
			}
		}
	})
	return added, err
}

// add stores from, or brings the open letter of the same event up to date.
func (m *memory) add(from *letters.Letter, waits bool) *keptLetter {
	l := m.byDigest[string(from.Digest)]
	if l == nil {
		m.lastID++
		l = &keptLetter{Letter: clonedLetter(*from, true, true)}
		l.ID, l.Copies, l.Merged, l.KeyToday, l.ClosedAt = m.lastID, 0, false, dedup.Key{}, time.Time{}
		l.State, l.Outcome, l.Reason = letters.Parked, "", ""
		l.Request, l.Handover, l.Claims = letters.Request{}, letters.Handover{}, 0
		l.schedule(from.Retry)
		if l.Waits, l.Retry = waits, (letters.Retry{}); waits {
			l.Outcome = letters.HeldBack
		}
		l.OrderingKey, l.FirstError = cut(l.OrderingKey, letters.MaxOrderingKeySize), cut(l.FirstError, letters.MaxErrorSize)
		l.Size, l.MetadataSize = int64(len(l.Payload)+len(l.EditedPayload)), int64(len(stored.EncodeMetadata(l.Metadata)))
		for _, at := range []*time.Time{&l.SentAt, &l.FirstFailedAt, &l.ParkedAt} {
			if *at = at.UTC(); at.IsZero() {
				*at = now()
			}
		}
		m.letters = slices.Insert(m.letters, len(m.letters)-len(m.following(l.Position())), l)
		m.byID[l.ID], m.byDigest[string(l.Digest)] = l, l
	}
	l.Copies, l.Attempts, l.LastError = l.Copies+1, max(l.Attempts, from.Attempts), cut(cmp.Or(from.LastError, l.LastError), letters.MaxErrorSize)
	return l
}
