// Package grouping decides which calls share a transaction. Nothing waits for
// company: a call starts at once if its consumer may have a seat, and groups form only
// from calls that had to wait.
package grouping

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncemill/oncemill/internal/wait"
)

// Lane is what the members of a group have in common.
type Lane struct{ Consumer, Scope string }

// Call is one call that waits for a seat.
type Call[T any] struct {
	Value T

	// Entity, if not empty, is what the call writes to.
	Entity string

	// Alone keeps the call out of groups.
	Alone bool
}

// Group is one or more calls that have a seat, until [Scheduler.Done].
type Group[T any] struct {
	Lane Lane

	// Calls are in the order of their entities, so that any two groups, in any
	// process, take their row locks in one order.
	Calls []Call[T]

	// Expected is how long its handlers are likely to take in all.
	Expected time.Duration

	// Proven is true if a group of this consumer's has committed before.
	Proven bool

	seat *wait.Slot
}

// Ending is how a group's transaction ended.
type Ending int

// The endings.
const (
	Inconclusive Ending = iota // it says nothing about the right size
	Committed
	Failed     // a member failed, and the others' work was lost
	Conflicted // it was in the way of another transaction, or slow
)

// Report is what a group has to teach about the size of the next.
type Report struct {
	Ending Ending

	// Calls is how many handlers ran, and Spent how long they took.
	Calls int
	Spent time.Duration
}

type entity struct{ scope, name string }

// Scheduler is safe for concurrent use.
type Scheduler[T any] struct {
	maxGroup int
	start    func(Group[T])
	fitted   atomic.Int64
	lined    atomic.Int64 // the calls in waiting

	mu      sync.Mutex
	seats   int
	table   *wait.Shares // shares the seats between consumers
	waiting map[Lane][]Call[T]
	turns   map[string][]Lane // each consumer's lanes with waiting calls, which are served in turn
	paces   map[string]*pace

	// held counts the members of running groups by entity. A call for one of
	// these would only wait for its row lock, and make a whole group wait too.
	held map[entity]int
}

// New returns a scheduler that runs up to seats groups at once. start must not
// block or call the scheduler.
func New[T any](seats, maxGroup int, start func(Group[T])) *Scheduler[T] {
	s := &Scheduler[T]{
		seats: seats, maxGroup: maxGroup, start: start,
		waiting: map[Lane][]Call[T]{}, turns: map[string][]Lane{}, paces: map[string]*pace{}, held: map[entity]int{},
	}
	s.fitted.Store(int64(seats))
	s.table = wait.NewShares(seats, &s.mu, s.dispatch)
	return s
}

// SetSeats changes how many groups may run at once.
func (s *Scheduler[T]) SetSeats(seats int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seats = seats
	s.table.Resize(seats)
	s.dispatch()
}

// Fit is [Scheduler.SetSeats] for a number that seldom changes, and does nothing until it has.
func (s *Scheduler[T]) Fit(seats int) {
	if s.fitted.Swap(int64(seats)) != int64(seats) {
		s.SetSeats(seats)
	}
}

// Appetite returns how many of a consumer's calls keep its groups full: one set
// that runs, and one that waits.
func (s *Scheduler[T]) Appetite(consumer string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return 2 * s.seats * s.pace(consumer).size()
}

// Waiting returns how many calls have no seat.
func (s *Scheduler[T]) Waiting() int { return int(s.lined.Load()) }

// Separate keeps a consumer's calls out of groups for good, and reports whether that is news.
// Each of those in line gets a seat of its own.
func (s *Scheduler[T]) Separate(consumer string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pace(consumer)
	news := !p.separate
	p.separate = true
	return news
}

// Add puts a call in line: at the front, if it has had a seat before. After [Scheduler.Separate] it
// reports false instead, since the call needs no scheduling.
func (s *Scheduler[T]) Add(lane Lane, call Call[T], front bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pace(lane.Consumer).separate {
		return false
	}
	s.lined.Add(1)
	line := s.waiting[lane]
	if len(line) == 0 {
		s.turns[lane.Consumer] = append(s.turns[lane.Consumer], lane)
	}
	if front {
		s.waiting[lane] = slices.Insert(line, 0, call)
	} else {
		s.waiting[lane] = append(line, call)
	}
	if !s.blocked(lane, call) {
		s.table.Want(lane.Consumer, true)
		s.dispatch()
	}
	return true
}

// Done frees a group's seat.
func (s *Scheduler[T]) Done(g Group[T], report Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold(g, -1)
	for consumer := range s.turns {
		s.table.Want(consumer, true) // its calls may have waited for these entities
	}
	s.table.Release(g.seat)
	s.pace(g.Lane.Consumer).learn(len(g.Calls), report)
	s.dispatch()
}

func (s *Scheduler[T]) pace(consumer string) *pace {
	p, ok := s.paces[consumer]
	if !ok {
		p = newPace(s.maxGroup)
		s.paces[consumer] = p
	}
	return p
}

func (s *Scheduler[T]) dispatch() {
	for consumer, ok := s.table.Next(); ok; consumer, ok = s.table.Next() {
		g := s.next(consumer)
		if len(g.Calls) == 0 {
			s.table.Want(consumer, false)
			continue
		}
		g.seat = s.table.Take(consumer)
		s.table.Want(consumer, len(s.turns[consumer]) > 0)
		s.hold(g, 1)
		s.start(g)
	}
}

// next takes a group from the first of a consumer's lanes that has one. It may be empty.
func (s *Scheduler[T]) next(consumer string) (g Group[T]) {
	turns := s.turns[consumer]
	for left := len(turns); left > 0 && len(g.Calls) == 0; left-- {
		lane := turns[0]
		if g, turns = s.take(lane), turns[1:]; len(s.waiting[lane]) > 0 {
			turns = append(turns, lane)
		} else {
			delete(s.waiting, lane)
		}
	}
	if s.turns[consumer] = turns; len(turns) == 0 {
		delete(s.turns, consumer)
	}
	return g
}

// lookAhead bounds the calls that are passed over for one group, in groups.
const lookAhead = 16

// take removes the lane's next group from its line. It may be empty.
func (s *Scheduler[T]) take(lane Lane) Group[T] {
	var (
		p       = s.pace(lane.Consumer)
		size    = p.size()
		line    = s.waiting[lane]
		calls   = make([]Call[T], 0, min(size, len(line)))
		skipped []Call[T]
	)
	for _, call := range line {
		if s.blocked(lane, call) || call.Alone && len(calls) > 0 {
			skipped = append(skipped, call)
		} else if calls = append(calls, call); call.Alone {
			break
		}
		if len(calls) == size || len(skipped) == lookAhead*size {
			break
		}
	}
	copy(line[len(calls):], skipped)
	clear(line[:len(calls)])
	s.waiting[lane] = line[len(calls):]
	s.lined.Add(-int64(len(calls)))

	slices.SortStableFunc(calls, func(a, b Call[T]) int { return cmp.Compare(a.Entity, b.Entity) })
	return Group[T]{Lane: lane, Calls: calls, Expected: p.perCall * time.Duration(len(calls)), Proven: p.shared}
}

func (s *Scheduler[T]) blocked(lane Lane, call Call[T]) bool {
	return call.Entity != "" && s.held[entity{lane.Scope, call.Entity}] > 0
}

// hold leaves out a call on its own, which may be slow for reasons that have
// nothing to do with its row.
func (s *Scheduler[T]) hold(g Group[T], change int) {
	if len(g.Calls) == 1 {
		return
	}
	for _, call := range g.Calls {
		if call.Entity == "" {
			continue
		}
		e := entity{g.Lane.Scope, call.Entity}
		if s.held[e] += change; s.held[e] == 0 {
			delete(s.held, e)
		}
	}
}
