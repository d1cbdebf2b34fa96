package engine

import (
	"context"
	"slices"
	"strconv"
	"time"
)

const (
	// smallBatch is what a table loses on the pool's free connection, which others are waiting for.
	smallBatch = 500

	// largeBatch spreads a round trip over enough rows that a slow link or a busy process cannot
	// hold pruning back.
	largeBatch = 2000

	// stint is how long a transaction goes on with a backlog, and so how long a late copy of an
	// expired key may wait. shortStint is for where all handlers wait meanwhile.
	stint      = 500 * time.Millisecond
	shortStint = 150 * time.Millisecond

	// slotPatience gives up on handlers so slow that small batches keep up with them.
	slotPatience = 2 * time.Second

	// bookmarkLife bounds how long a row can hide before a bookmark, such as one that was locked or spared.
	bookmarkLife = time.Minute
)

// noOpenLetter spares a key that a letter's verdict rests on.
const noOpenLetter = `AND NOT EXISTS (
	SELECT 1 FROM {dead_letters} l {by by_key}
	WHERE l.closed_at IS NULL AND l.consumer = expired.consumer AND l.scope = expired.scope AND l.id = expired.id)`

// notNeeded spares a held step, and any steps that an open letter may have run. It cannot go
// by the key, since a replay may give a letter another.
const notNeeded = `AND NOT EXISTS (
	SELECT 1 FROM {dead_letters} l {by in_line} WHERE {open} AND l.consumer = expired.consumer AND l.parked_at <= expired.expires_at)
AND NOT EXISTS (
	SELECT 1 FROM {runs} r, {steps} s WHERE r.consumer = expired.consumer AND r.scope = expired.scope AND r.id = expired.id AND ` + isHeldStep + `)`

// IndexForcer is a [Dialect] whose planner may sort all the rows that match, to find the first few.
type IndexForcer interface {
	// ForceIndexes returns a statement that rules this out for the rest of its transaction.
	ForceIndexes() string
}

// expiring is a table whose rows expire.
type expiring struct {
	table     string
	condition string // what else a row, which it knows as "expired", must meet
	marks     string // for a table of keys
}

// bookmark is the expiry from which a table with a backlog is searched. Deleted rows stay at the start of its index
// until the database cleans up, and to step over millions of them for every batch would take longer than the batch.
type bookmark struct{ from, until time.Time }

// Prune implements [dedup.Pruner]. It takes keys and leases alike, so a program needs
// one pruner for a schema.
func (s *Store) Prune(ctx context.Context) (int, error) {
	removed, behind, err := s.prune(ctx, smallBatch, 0, []expiring{
		{"{processed_events}", noOpenLetter, s.marks}, {"{leases}", noOpenLetter, s.leasedKeys().marks}, {"{runs}", notNeeded, s.marks},
		{table: "{failures}"}, {table: "{dead_letters}"}, {table: "{workers}"}, {table: "{counts}"}, {table: "{troubles}"},
	})
	if len(behind) == 0 {
		return removed, err
	}

	// A backlog is work like a consumer's, and gets a fair share of the handlers' connections. So it
	// leaves the free one free, and the more there is to remove, the less room there is to add.
	waiting, cancel := context.WithTimeout(ctx, slotPatience)
	defer cancel()
	free, err := s.takeSlot(waiting, "")
	if err != nil {
		return removed, ctx.Err()
	}
	defer free()

	limit := stint
	if capacity := s.driver.Capacity(); capacity.OneWriter || slotsOf(capacity) == 1 {
		limit = shortStint
	}
	more, _, err := s.prune(ctx, largeBatch, limit, behind)
	return removed + more, err
}

// prune is one transaction. It takes a batch from each table in turn until they have no more, or it has
// taken so long. It returns the tables that may have more.
func (s *Store) prune(ctx context.Context, batch int, limit time.Duration, tables []expiring) (int, []expiring, error) {
	bounded, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()

	var p pruning
	err := s.Write(bounded, "pruning", func(x *Exchange) {
		p = pruning{store: s, x: x, batch: batch, bookmarks: map[string]bookmark{}, marks: map[[2]string]time.Time{}}
		if lock := x.own.TryLock; lock != "" {
			var ours bool
			if x.Query(Into(&ours), lock, x.LockID("prune")); !ours {
				return
			}
		}
		if planner, ok := s.dialect.(IndexForcer); ok {
			x.Exec(planner.ForceIndexes())
		}
		p.behind = slices.Clone(tables)
		for deadline, more := time.Now().Add(limit), true; more; more = len(p.behind) > 0 && time.Now().Before(deadline) {
			p.behind = slices.DeleteFunc(p.behind, p.finishes)
		}
		// Marks move in the transaction that removes the keys, so no key is ever gone without its mark saying so.
		for of, through := range p.marks {
			keys{marks: of[0]}.mark(x, of[1], through)
		}
	})
	if err != nil {
		return 0, nil, err
	}
	for table, b := range p.bookmarks {
		s.bookmarks.Store(table, b)
	}
	return p.removed, p.behind, nil
}

// pruning is what a transaction has removed so far.
type pruning struct {
	store *Store
	x     *Exchange
	batch int

	removed   int
	behind    []expiring
	bookmarks map[string]bookmark     // by table
	marks     map[[2]string]time.Time // by table of marks and consumer
}

// finishes removes a batch of a table's longest-expired rows, and reports whether that was the last.
func (p *pruning) finishes(t expiring) bool {
	b, begun := p.bookmarks[t.table]
	if !begun {
		b = p.store.bookmark(t.table)
	}
	removed, last := p.remove(t, b.from)
	if removed == 0 && !begun && !b.from.IsZero() { // so that 0 always means that nothing is left
		b = bookmark{}
		removed, last = p.remove(t, b.from)
	}
	if removed == p.batch && b.from.IsZero() {
		b.until = time.Now().Add(bookmarkLife)
	}
	if removed > 0 && !b.until.IsZero() {
		b.from = last
	}
	p.removed, p.bookmarks[t.table] = p.removed+removed, b
	return removed < p.batch
}

// bookmark returns none once it has lapsed, but keeps it for a while longer in case the search from the start fails.
func (s *Store) bookmark(table string) bookmark {
	stored, _ := s.bookmarks.Load(table)
	b, _ := stored.(bookmark)
	if !b.from.IsZero() && time.Now().After(b.until) {
		s.bookmarks.Store(table, bookmark{b.from, time.Now().Add(10 * bookmarkLife)})
		return bookmark{}
	}
	return b
}

// remove returns the latest expiry that it saw, which it does only among keys.
func (p *pruning) remove(t expiring, from time.Time) (removed int, last time.Time) {
	var each func(Expired)
	if t.marks != "" {
		each = func(key Expired) {
			if of := [2]string{t.marks, key.Consumer}; key.ProcessedAt.After(p.marks[of]) {
				p.marks[of] = key.ProcessedAt
			}
			if key.ExpiresAt.After(last) {
				last = key.ExpiresAt
			}
		}
	}
	batch := ` FROM ` + t.table + ` expired {by expiry} WHERE expires_at >= $1 AND expires_at <= {now} ` + t.condition +
		` ORDER BY expires_at LIMIT ` + strconv.Itoa(p.batch)
	removed = p.x.own.Keys.DeleteExpired(p.x, t.table, batch, each, p.x.Time(from))
	return removed, last
}

func (k keys) mark(x *Exchange, consumer string, through time.Time) {
	x.Exec(x.own.Keys.Mark(k.marks), consumer, x.Time(through))
}
