package letters

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oncemill/oncemill/dedup"
)

const (
	// PageSize is the most letters that one call returns.
	PageSize = 200
	// BatchSize bounds the bytes of the letters that are stored or loaded together.
	BatchSize = 4 << 20

	// Retention is how long a closed letter and its history are kept.
	Retention = 30 * 24 * time.Hour
	// HeartbeatLife is how long a worker counts as living after its last heartbeat.
	HeartbeatLife = 10 * time.Second

	// MaxErrorSize is how much is kept of an error's text, or of a detail in the history.
	MaxErrorSize = 16 << 10
	// MaxOrderingKeySize is Pub/Sub's limit, and fits in an index. Cutting a longer key
	// short can only merge groups, which keeps each in order.
	MaxOrderingKeySize = 1024
)

// Store keeps letters. Each method is one atomic step that is durable when it returns,
// and calls overlap. An error wraps [dedup.ErrUnavailable], unless the context ended or is
// inside the store's own transaction, where only [Runner.EndWithEffects] may be called.
// Retrying is up to the caller. testkit.TestLetters checks an implementation.
//
// A letter is held by a worker from [Runner.Claim] until it ends or is released, for as
// long as that worker lives. Holding saves work and keeps order. It is the key that
// keeps a letter from being applied twice.
type Store interface {
	Reader
	Intake
	Desk
	Runner
	Schedule
	Logbook
}

// Reader finds letters. They come in the order of their [Position], without payloads,
// and perhaps without large metadata.
type Reader interface {
	Tracer

	// Page returns the first open, or closed, letters that follow after.
	Page(ctx context.Context, closed bool, after Position) ([]Letter, error)
	// WithCause is Page for the open letters with a [Cause]. Those whose cause is [Unfiled] come too,
	// and it takes no longer for any others.
	WithCause(ctx context.Context, cause string, after Position) ([]Letter, error)
	// Get returns those of up to a page of letters that exist.
	Get(ctx context.Context, ids ...int64) ([]Letter, error)
	// Load is Get with all metadata, and with the payloads if asked. See [Loaded].
	Load(ctx context.Context, payloads bool, ids ...int64) ([]Letter, error)
	// History returns what was done to a letter, oldest first.
	History(ctx context.Context, id int64) ([]Entry, error)

	// Owed returns, for each group that has an order, its parked letters whose outcome [IsOwed].
	Owed(ctx context.Context) (map[Group][]Position, error)
	// Ahead returns the first letter of such a group that lies strictly between two positions
	// and is marked or owed, or 0. It takes no longer for the letters that come before after.
	Ahead(ctx context.Context, g Group, after, before Position) (id int64, marked bool, err error)
	// Underway returns those of the letters that are marked or held.
	Underway(ctx context.Context, ids ...int64) (map[int64]Progress, error)
	// Workers returns each consumer's living workers, the one last heard from first.
	Workers(ctx context.Context) (map[string][]string, error)
}

// Progress is where a letter stands in a replay.
type Progress struct {
	Marked bool
	HeldBy string // or ""
}

// Intake counts the failures of messages, and stores letters. A letter with the digest of
// an open one is a copy: it raises that one's Copies, raises its Attempts to its own, and
// replaces its LastError if it has one. A new letter is parked, and its times that are zero become
// the present. Times are kept to the microsecond.
type Intake interface {
	// CountFailure adds a failed attempt.
	CountFailure(ctx context.Context, c Count, cause error) (Failures, error)
	// ExpectCrash counts a crash ahead of a run that may kill the process, and reports
	// whether an earlier run did. Survived takes the count back.
	ExpectCrash(ctx context.Context, c Count) (crashed bool, err error)
	Survived(ctx context.Context, key dedup.Key) error

	// Park stores l and returns its ID, and sets l.Merged. It forgets the failures under counted, so that a
	// later copy starts afresh.
	Park(ctx context.Context, l *Letter, counted dedup.Key) (int64, error)
	// Add stores all of batch or none, and returns how many letters are new.
	Add(ctx context.Context, batch []Letter) (int, error)
}

// Failures is an event's record of failed attempts, over all replicas.
type Failures struct {
	Attempts      int
	FirstError    string
	FirstFailedAt time.Time
}

// A Count is one addition under a key. It can be made again after an outage, which may
// have swallowed only the reply, and still adds one, unless another has come in between.
type Count struct {
	Key dedup.Key
	ID  int64

	// EventID, if set, is the ID of the event of which Key stands for one copy. Format v1 counts
	// under that, and the first copy to come takes the count over.
	EventID string
}

// NewCount returns an addition that has not been made.
func NewCount(key dedup.Key) Count { return Count{Key: key, ID: rand.Int64()} }

// Desk makes operators' changes, and adds each to the history of the letters it changed.
type Desk interface {
	// Mark asks for a replay of those of the letters that are parked or retrying, and not held.
	// Each keeps its outcome and its due time until it has new ones. Its Claims start afresh unless that is
	// [NotRun], as it is after it has killed its worker.
	Mark(ctx context.Context, requests map[int64]Request, h Handover, actor string) error
	// Unmark parks those of the letters that are marked, as [NotRun]. One that is held stays
	// so, since it may have begun.
	Unmark(ctx context.Context, ids []int64, actor, why string) error
	// Discard closes those of the letters that are open and not held, and returns them.
	Discard(ctx context.Context, ids []int64, actor, why string) ([]int64, error)
	// Edit corrects the payload of a letter that is parked and not held, and reports
	// whether it was one. If a worker had found no key in it, it loses that outcome.
	Edit(ctx context.Context, id int64, payload []byte, actor string) (bool, error)

	// RecordReplay notes a replay under l.Request that Mark has not, before it is made.
	RecordReplay(ctx context.Context, l *Letter, actor, detail string) error
	// CloseRepublished closes l and returns [Republished], unless a copy has been parked
	// since l was read. That may be the message just published, which is now acked and has
	// no other letter, so an open l then ends as [Failed]. Without such a copy it overrules
	// a discard, which came too late. The history gets the outcome in any case.
	CloseRepublished(ctx context.Context, l *Letter, actor, detail string) (outcome string, err error)
}

// ParkedAgain is the detail of that failure.
const ParkedAgain = "it was parked again while it was being republished"

// Runner serves the workers that run marked letters.
type Runner interface {
	// Heartbeat says that a worker is running these consumers.
	Heartbeat(ctx context.Context, worker string, consumers []string) error
	// Leave says that a worker has stopped, and so holds nothing. It releases the letters that were to run.
	Leave(ctx context.Context, worker string) error

	// Claim has a worker hold the first of a consumer's marked letters that follow after,
	// and are neither held nor handed to another living worker. It raises their Claims, and
	// returns them as [Reader] does. It passes over the worker's own, even if its heartbeat is
	// late, and takes no longer for the letters that come before after.
	Claim(ctx context.Context, consumer, worker string, after Position) ([]Letter, error)
	// Release undoes Claim for a worker's letters of one consumer, apart from those to keep.
	Release(ctx context.Context, consumer, worker string, keep []int64) error
	// SaveKeys stores each letter's KeyConfirmed, and the Scope and ID of its Key.
	SaveKeys(ctx context.Context, batch []Letter) error

	// End gives an open letter its outcome. One that does not close it leaves it parked,
	// and passes over a letter that a worker other than e's holds.
	End(ctx context.Context, id int64, e Ending) error
	// EndWithEffects closes a letter in the handler's transaction, which ctx carries. It
	// reports false, and does nothing, if that is not this store's. It overrules any other
	// ending, such as a discard while the worker was frozen.
	EndWithEffects(ctx context.Context, id int64, e Ending) (joined bool, err error)
}

// Ending is an outcome, with its line in the history unless Actor is "". If the outcome is
// [Failed], Detail is the letter's last error, and it has one attempt more unless Retry is firm.
type Ending struct {
	Outcome, Reason string
	Actor, Detail   string
	Worker          string // "" for an operator
	Retry           Retry
}

// Tried reports whether a letter that stays open has had its turn. It then waits no more, is
// due by e.Retry, and has its Claims start afresh. If it was waiting, this is its first failure.
func (e Ending) Tried() bool { return e.Outcome != HeldBack && e.Outcome != NotRun }

// Entry is one line of a letter's history.
type Entry struct {
	At                    time.Time
	Action, Actor, Detail string
}

// The actions of operators, as stored. Outcomes are recorded as actions too.
const (
	ActionReplay = "replay"
	ActionForce  = "force"
	ActionNewKey = "new-key"
	ActionEdit   = "edit"
	ActionStop   = "stop"
)

// Loaded yields those of a page's letters that still exist, with their metadata and perhaps
// their payloads, in batches that fit in [BatchSize] or have one letter. It stops after an error.
func Loaded(ctx context.Context, r Reader, page []Letter, payloads bool) iter.Seq2[[]Letter, error] {
	return func(yield func([]Letter, error) bool) {
		for len(page) > 0 {
			batch := page[:fitting(page, payloads)]
			page = page[len(batch):]

			var err error
			if payloads || slices.ContainsFunc(batch, func(l Letter) bool { return l.Metadata == nil }) {
				batch, err = r.Load(ctx, payloads, IDs(batch)...)
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

func fitting(page []Letter, payloads bool) int {
	var size int64
	for i := range page {
		if size += page[i].MetadataSize; payloads {
			size += page[i].Size
		}
		if size > BatchSize && i > 0 {
			return i
		}
	}
	return len(page)
}

// IDs returns those of batch.
func IDs(batch []Letter) []int64 {
	ids := make([]int64, len(batch))
	for i := range batch {
		ids[i] = batch[i].ID
	}
	return ids
}
