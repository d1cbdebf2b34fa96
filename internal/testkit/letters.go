package testkit

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// LetterBackend is an empty, ready store for one test of [TestLetters].
type LetterBackend struct {
	Store interface {
		dedup.Store
		dedup.Pruner
		letters.Holder
	}

	// Age brings all that can expire closer to that by d. A negative d keeps a real clock
	// from expiring anything during the test, and a fake one may ignore it.
	Age func(d time.Duration)

	// Break makes the database fail for good. It is nil for a store that cannot fail.
	Break func()
}

// TestLetters checks the promises of [letters.Store], [letters.Registry], [letters.Pool] and
// [letters.Reports], apart from those about time taken. with runs one subtest on a backend of its own.
func TestLetters(t *testing.T, with func(*testing.T, func(*testing.T, LetterBackend))) {
	for name, test := range map[string]func(*letterSuite){
		"KeepsEveryField":             keepsEveryField,
		"FillsInAndCutsShort":         fillsInAndCutsShort,
		"SharesNoMemory":              sharesNoMemory,
		"MergesCopies":                mergesCopies,
		"PagesInOrder":                pagesInOrder,
		"LoadsLargeMetadata":          loadsLargeMetadata,
		"FindsOpenLetters":            findsOpenLetters,
		"FindsWhatIsOwedAndAhead":     findsWhatIsOwedAndAhead,
		"CountsFailures":              countsFailures,
		"CountsCrashes":               countsCrashes,
		"Marks":                       marks,
		"Unmarks":                     unmarks,
		"Discards":                    discards,
		"Edits":                       edits,
		"KeepsOperations":             keepsOperations,
		"ClosesRepublished":           closesRepublished,
		"KnowsLivingWorkers":          knowsLivingWorkers,
		"Claims":                      claims,
		"ClaimsWhatTheDeadHad":        claimsWhatTheDeadHad,
		"Releases":                    releases,
		"Ends":                        ends,
		"EndsWithEffects":             endsWithEffects,
		"ClaimsWhatIsDue":             claimsWhatIsDue,
		"KeepsADueTimeThroughAReplay": keepsADueTimeThroughAReplay,
		"AppendsToLines":              appendsToLines,
		"PagesThroughLines":           pagesThroughLines,
		"ClaimsTheNextInLine":         claimsTheNextInLine,
		"OverlappingCallsOnALine":     overlappingCallsOnALine,
		"OverlappingCalls":            overlappingCalls,
		"PrunesClosedLetters":         prunesClosedLetters,
		"TellsErrorsApart":            tellsErrorsApart,
		"DescribesItself":             describesItself,
		"RecordsConsumers":            recordsConsumers,
		"KeepsAPause":                 keepsAPause,
		"TellsRevisionsOfKeys":        tellsRevisionsOfKeys,
		"RevisionsTakeTurns":          revisionsTakeTurns,
		"ReportsStatus":               reportsStatus,
		"TalliesLetters":              talliesLetters,
		"ReportsActivity":             reportsActivity,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			with(t, func(t *testing.T, backend LetterBackend) {
				parts := letters.Of(backend.Store)
				test(&letterSuite{require.New(t), parts.Letters, t.Context(), backend, parts})
			})
		})
	}
}

type letterSuite struct {
	*require.Assertions
	letters.Store
	ctx     context.Context
	backend LetterBackend
	parts   letters.Backend
}

// odd is what a database may mangle.
const odd = "\x00\xff'; --\x1b"

var (
	noon      = time.Date(1999, 1, 2, 12, 0, 0, 0, time.UTC)
	errFailed = errors.New("the handler failed")
	start     letters.Position
)

func billing(id string) dedup.Key { return dedup.Key{Consumer: "billing", ID: id} }

// letter returns billing's letter for an event. An id such as "a/1" has the ordering key "a".
func letter(id string) letters.Letter {
	l := letters.New(Event(id), billing(id), true)
	if group, _, ordered := strings.Cut(id, "/"); ordered {
		l.OrderingKey = group
	}
	l.SentAt = noon // so the IDs decide the order
	return l
}

// emailLetter is [letter] for another consumer.
func emailLetter(id string) letters.Letter {
	l := letter(id)
	l.Key.Consumer, l.Digest = "email", letters.CopyDigest("email", Event(id))
	return l
}

func (s *letterSuite) store(l letters.Letter) int64 {
	id, err := s.Park(s.ctx, &l, dedup.Key{})
	s.NoError(err)
	s.NotZero(id)
	return id
}

func (s *letterSuite) park(id string) int64 { return s.store(letter(id)) }

// parkMany returns the IDs of n letters, in a store that had none.
func (s *letterSuite) parkMany(n int) (ids []int64) {
	batch := make([]letters.Letter, n)
	for i := range batch {
		batch[i] = letter(strconv.Itoa(i))
	}
	added, err := s.Add(s.ctx, batch)
	s.NoError(err)
	s.Equal(n, added)
	for after := start; len(ids) < n; after.SentAt, after.ID = noon, ids[len(ids)-1] {
		page := s.page(false, after)
		s.NotEmpty(page)
		ids = append(ids, page...)
	}
	return ids
}

func (s *letterSuite) page(closed bool, after letters.Position) []int64 {
	page, err := s.Page(s.ctx, closed, after)
	s.NoError(err)
	return letters.IDs(page)
}

func (s *letterSuite) load(id int64) letters.Letter {
	found, err := s.Load(s.ctx, true, id)
	s.NoError(err)
	s.Len(found, 1)
	return found[0]
}

func (s *letterSuite) markFor(h letters.Handover, ids ...int64) {
	requests := map[int64]letters.Request{}
	for _, id := range ids {
		requests[id] = letters.Request{}
	}
	s.NoError(s.Mark(s.ctx, requests, h, "ann"))
}

func (s *letterSuite) mark(ids ...int64) { s.markFor(letters.Handover{}, ids...) }

// live starts workers, which live until [letterSuite.killAll].
func (s *letterSuite) live(workers ...string) {
	for _, worker := range workers {
		s.NoError(s.Heartbeat(s.ctx, worker, []string{"billing"}))
	}
	s.backend.Age(-time.Hour)
}

func (s *letterSuite) killAll() { s.backend.Age(24 * time.Hour) }

func (s *letterSuite) claim(worker string) []int64 {
	claimed, err := s.Claim(s.ctx, "billing", worker, start)
	s.NoError(err)
	return letters.IDs(claimed)
}

// hold has a living worker take up the letters, which must be all that it can.
func (s *letterSuite) hold(worker string, ids ...int64) {
	s.live(worker)
	s.mark(ids...)
	s.Equal(ids, s.claim(worker))
}

func (s *letterSuite) end(id int64, outcome string) {
	s.NoError(s.End(s.ctx, id, letters.Ending{Outcome: outcome, Actor: "ann"}))
}

func (s *letterSuite) process(key dedup.Key, retention time.Duration) time.Time {
	record, err := s.backend.Store.Do(s.ctx, dedup.Request{Key: key, Retention: retention},
		func(context.Context) (dedup.Result, error) { return dedup.Result{}, nil })
	s.NoError(err)
	return record.ProcessedAt
}

func (s *letterSuite) prune() {
	_, err := s.backend.Store.Prune(s.ctx)
	s.NoError(err)
}

// wantState also requires what goes with the state.
func (s *letterSuite) wantState(id int64, state, outcome string) {
	l := s.load(id)
	s.Equal([]string{state, outcome}, []string{l.State, l.Outcome})
	s.Equal(letters.Closes(state), !l.ClosedAt.IsZero(), "whether it is closed")
	if state != letters.Marked {
		s.Zero(l.Handover)
	}
}

// wantHistory takes each entry's action, actor and any detail, with spaces between them.
func (s *letterSuite) wantHistory(id int64, want ...string) {
	history, err := s.History(s.ctx, id)
	s.NoError(err)
	var got []string
	for _, e := range history {
		s.WithinDuration(time.Now(), e.At, 48*time.Hour)
		got = append(got, strings.TrimSpace(e.Action+" "+e.Actor+" "+e.Detail))
	}
	s.Equal(want, got)
}

func (s *letterSuite) wantProgress(id int64, want letters.Progress) {
	underway, err := s.Underway(s.ctx, id, -1)
	s.NoError(err)
	if want == (letters.Progress{}) {
		s.Empty(underway)
	} else {
		s.Equal(map[int64]letters.Progress{id: want}, underway)
	}
}

// calls has each method of [letters.Store] but EndWithEffects, and the reports on rows.
func (s *letterSuite) calls(ctx context.Context) map[string]error {
	l, count, one, hour := letter("a/1"), letters.NewCount(billing("a")), []int64{1}, letters.Intervals{Start: noon, Width: time.Hour, Count: 1}
	return map[string]error{
		"Page":             second(s.Page(ctx, false, start)),
		"Get":              second(s.Get(ctx, 1)),
		"Load":             second(s.Load(ctx, true, 1)),
		"History":          second(s.History(ctx, 1)),
		"Begin":            second(s.Begin(ctx, letters.Operation{ID: "A"})),
		"Report":           second(s.Report(ctx, "A", nil, false)),
		"AskToStop":        s.AskToStop(ctx, "A", "ann"),
		"Operation":        second(s.Operation(ctx, "A")),
		"Operations":       second(s.Operations(ctx)),
		"ClaimDue":         third(s.ClaimDue(ctx, "billing", "w", 1)),
		"Hasten":           s.Hasten(ctx, "billing"),
		"Lines":            second(s.Lines(ctx, "billing", "")),
		"Head":             third(s.Head(ctx, l.Group(), 1)),
		"HasWaiting":       second(s.HasWaiting(ctx, l.Group())),
		"Append":           second(s.Append(ctx, &l)),
		"ClaimNext":        second(s.ClaimNext(ctx, l.Group(), "w", 1)),
		"Owed":             second(s.Owed(ctx)),
		"Ahead":            third(s.Ahead(ctx, l.Group(), start, l.Position())),
		"Underway":         second(s.Underway(ctx, 1)),
		"Workers":          second(s.Workers(ctx)),
		"CountFailure":     second(s.CountFailure(ctx, count, errFailed)),
		"ExpectCrash":      second(s.ExpectCrash(ctx, count)),
		"Survived":         s.Survived(ctx, l.Key),
		"Park":             second(s.Park(ctx, &l, l.Key)),
		"Add":              second(s.Add(ctx, []letters.Letter{l})),
		"Mark":             s.Mark(ctx, map[int64]letters.Request{1: {}}, letters.Handover{}, "ann"),
		"Unmark":           s.Unmark(ctx, one, "ann", ""),
		"Discard":          second(s.Discard(ctx, one, "ann", "")),
		"Edit":             second(s.Edit(ctx, 1, nil, "ann")),
		"RecordReplay":     s.RecordReplay(ctx, &l, "ann", ""),
		"CloseRepublished": second(s.CloseRepublished(ctx, &l, "ann", "")),
		"Heartbeat":        s.Heartbeat(ctx, "w", []string{"billing"}),
		"Leave":            s.Leave(ctx, "w"),
		"Claim":            second(s.Claim(ctx, "billing", "w", start)),
		"Release":          s.Release(ctx, "billing", "w", nil),
		"SaveKeys":         s.SaveKeys(ctx, []letters.Letter{l}),
		"End":              s.End(ctx, 1, letters.Ending{Outcome: letters.Failed}),
		"Status":           second(s.parts.Reports.Status(ctx)),
		"Tallies":          second(s.parts.Reports.Tallies(ctx, "billing", 1)),
		"Overview":         second(s.parts.Reports.Overview(ctx, hour, 1)),
		"FileCauses":       second(s.parts.Reports.FileCauses(ctx)),
	}
}

func second[A any](_ A, err error) error        { return err }
func third[A, B any](_ A, _ B, err error) error { return err }

func tellsErrorsApart(s *letterSuite) {
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	for method, err := range s.calls(ended) {
		s.ErrorIs(err, context.Canceled, method)
		s.NotErrorIs(err, dedup.ErrUnavailable, method)
	}

	_, err := s.backend.Store.Do(s.ctx, dedup.Request{Key: billing("a")}, func(ctx context.Context) (dedup.Result, error) {
		calls := s.calls(ctx)
		calls["Do"] = second(s.backend.Store.Do(ctx, dedup.Request{Key: billing("a")}, nil))
		for method, err := range calls {
			s.ErrorContains(err, "inside its own transaction", method)
			s.NotErrorIs(err, dedup.ErrUnavailable, method)
		}
		return dedup.Result{}, nil
	})
	s.NoError(err)
	s.Empty(s.page(false, start))

	if s.backend.Break != nil {
		s.backend.Break()
		for method, err := range s.calls(s.ctx) {
			s.ErrorIs(err, dedup.ErrUnavailable, method)
		}
	}
}

// together calls fn n times at once, and requires that each succeeds.
func (s *letterSuite) together(n int, fn func(i int) error) {
	var all sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		all.Go(func() { errs[i] = fn(i) })
	}
	all.Wait()
	s.NoError(errors.Join(errs...))
}

func overlappingCalls(s *letterSuite) {
	workers := []string{"w0", "w1", "w2", "w3"}
	ids := s.parkMany(30)
	s.together(4, func(int) error {
		requests := map[int64]letters.Request{}
		for _, id := range ids {
			requests[id] = letters.Request{}
		}
		return s.Mark(s.ctx, requests, letters.Handover{}, "ann")
	})
	s.wantHistory(ids[0], "replay ann")

	s.live(workers...)
	taken := make([][]int64, len(workers)+1)
	s.together(len(taken), func(i int) (err error) {
		if i == len(workers) {
			taken[i], err = s.Discard(s.ctx, ids[:10], "ann", "")
			return err
		}
		claimed, err := s.Claim(s.ctx, "billing", workers[i], start)
		taken[i] = letters.IDs(claimed)
		return err
	})
	s.ElementsMatch(ids, slices.Concat(taken...), "each letter goes to one of them")

	attempts, copies := make([]int, 4), make([]int64, 4)
	s.together(4, func(i int) error {
		failures, err := s.CountFailure(s.ctx, letters.NewCount(billing("a")), errFailed)
		attempts[i] = failures.Attempts
		return err
	})
	s.ElementsMatch([]int{1, 2, 3, 4}, attempts)
	s.together(4, func(i int) (err error) {
		copies[i], err = s.Park(s.ctx, new(letter("a")), dedup.Key{})
		return err
	})
	s.Len(slices.Compact(copies), 1)
	s.EqualValues(4, s.load(copies[0]).Copies)
}
