package engine

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/oncemill/oncemill/internal/wait"
)

const (
	// smallBatch is what a table loses on the pool's free connection, which others are waiting for.
	smallBatch = 500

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
type bookmark struct {
	from, until time.Time
	helpers     int // how many passes beside the first it has lately taken to gain on the backlog
}

// Prune implements [dedup.Pruner]. It takes keys and leases alike, so a program needs
// one pruner for a schema.
func (s *Store) Prune(ctx context.Context) (int, error) {
	began := time.Now()
	p, err := s.prune(ctx, pass{batch: smallBatch, locks: true, tables: []expiring{
		{"{processed_events}", noOpenLetter, s.marks}, {"{leases}", noOpenLetter, s.leasedKeys().marks}, {"{runs}", notNeeded, s.marks},
		{table: "{failures}"}, {table: "{dead_letters}"}, {table: "{workers}"}, {table: "{counts}"}, {table: "{troubles}"},
	}})
	if len(p.tables) == 0 {
		return p.removed, err
	}
	more, err := s.pruneBacklog(ctx, p.tables, began)
	return p.removed + more, err
}

// pass is the work of one transaction: a batch from each table in turn, until they have no more or its time is up.
type pass struct {
	tables []expiring
	batch  int
	until  time.Time

	// locks keeps other replicas out. That only saves work, since a pass skips the rows of any other.
	locks bool
}

// prune returns what it has done, with the tables that may have more.
func (s *Store) prune(ctx context.Context, work pass) (p pruning, err error) {
	bounded, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()

	err = s.Write(bounded, "pruning", func(x *Exchange) {
		p = pruning{pass: work, store: s, x: x, spared: wait.SweepAge(ctx), bookmarks: map[string]bookmark{}, marks: map[[2]string]time.Time{}}
		if lock := x.own.TryLock; lock != "" && work.locks {
			var ours bool
			if x.Query(Into(&ours), lock, x.LockID("prune")); !ours {
				p.tables = nil
				return
			}
		}
		if planner, ok := s.dialect.(IndexForcer); ok {
			x.Exec(planner.ForceIndexes())
		}
		p.tables = slices.Clone(work.tables)
		for more := true; more; more = len(p.tables) > 0 && time.Now().Before(work.until) {
			p.tables = slices.DeleteFunc(p.tables, p.finishes)
		}
		// Marks move in the transaction that removes the keys, so no key is ever gone without its mark saying so.
		// The order keeps two passes from deadlocking.
		for _, of := range slices.SortedFunc(maps.Keys(p.marks), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
			keys{marks: of[0]}.mark(x, of[1], p.marks[of])
		}
	})
	if err != nil {
		return pruning{}, err
	}
	for table, b := range p.bookmarks {
		s.bookmarks.Store(table, b)
	}
	return p, nil
}

// pruning is what a transaction has removed so far.
type pruning struct {
	pass
	store *Store
	x     *Exchange

	spared time.Duration // what has expired as recently as this stays

	removed   int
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
	b := s.storedBookmark(table)
	if !b.from.IsZero() && time.Now().After(b.until) {
		s.bookmarks.Store(table, bookmark{b.from, time.Now().Add(10 * bookmarkLife), b.helpers})
		return bookmark{helpers: b.helpers}
	}
	return b
}

func (s *Store) storedBookmark(table string) bookmark {
	stored, _ := s.bookmarks.Load(table)
	b, _ := stored.(bookmark)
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
	batch := ` FROM ` + t.table + ` expired {by expiry} WHERE expires_at >= $1 AND expires_at <= {now+$2} ` + t.condition +
		` ORDER BY expires_at LIMIT ` + strconv.Itoa(p.batch)
	removed = p.x.own.Keys.DeleteExpired(p.x, t.table, batch, each, p.x.Time(from), -p.spared.Microseconds())
	return removed, last
}

func (k keys) mark(x *Exchange, consumer string, through time.Time) {
	x.Exec(x.own.Keys.Mark(k.marks), consumer, x.Time(through))
}
