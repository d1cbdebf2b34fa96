package wait

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Slots is [Shares] for callers that block. Each consumer's are served in order. A caller may
// bring a note, by which the one before it can prepare its work: see [Reserve].
type Slots struct {
	mu      sync.Mutex
	table   *Shares
	lines   map[string][]*Seat
	running int

	// whole has a slot, and waits for the others to end or is running alone.
	whole *Seat
}

// Seat is one caller's place in line, and then its slot.
type Seat struct {
	slots    *Slots
	consumer string
	alone    bool
	note     any
	start    chan struct{}

	slot                     *Slot
	started, inherited, over bool

	heir, giver *Seat       // the two ends of a reservation
	lapse       *time.Timer // the giver's
}

// NewSlots returns size slots.
func NewSlots(size int) *Slots {
	s := &Slots{lines: map[string][]*Seat{}}
	s.table = NewShares(size, &s.mu, s.dispatch)
	return s
}

// Resize takes no slot back.
func (s *Slots) Resize(size int) {
	s.change(func() { s.table.Resize(size) })
}

// Overbook adds slots that count only while every consumer with work is quick.
func (s *Slots) Overbook(extra int) {
	s.change(func() { s.table.extra = extra })
}

// Room returns how many slots there are at the moment, as far as one consumer goes.
func (s *Slots) Room(consumer string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table.room(s.table.share(consumer))
}

// Take waits for a slot, and if alone is true for all the others to be free, which they then
// stay. It fails once ctx has ended.
func (s *Slots) Take(ctx context.Context, consumer string, alone bool) (free func(), err error) {
	seat := &Seat{slots: s, consumer: consumer, alone: alone}
	if err := seat.await(ctx); err != nil {
		return nil, err
	}
	return seat.Free, nil
}

// Sit waits for a slot. It fails once ctx has ended, unless it has been passed one with [Seat.Pass].
func (s *Slots) Sit(ctx context.Context, consumer string, note any) (*Seat, error) {
	seat := &Seat{slots: s, consumer: consumer, note: note}
	if err := seat.await(ctx); err != nil {
		return nil, err
	}
	return seat, nil
}

func (w *Seat) await(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	s := w.slots
	if w.join() {
		return nil
	}
	select {
	case <-w.start:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		s.change(func() {
			if !w.inherited {
				err = ctx.Err()
				w.leave()
			}
		})
	}
	return err
}

// join reports true if w has got a slot without standing in line.
func (w *Seat) join() bool {
	s := w.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.lines) == 0 && s.whole == nil && !w.alone {
		s.table.Want(w.consumer, true)
		if _, free := s.table.Next(); free {
			w.slot, w.started = s.table.Take(w.consumer), true
			s.running++
			return true
		}
	}
	w.start = make(chan struct{})
	s.setLine(w.consumer, append(s.lines[w.consumer], w))
	s.dispatch()
	return false
}

// Free gives up the slot, unless it has been passed on.
func (w *Seat) Free() { w.slots.change(w.leave) }

// Reserve promises w's slot to the caller that would get it now, if that has a note which suits,
// and returns the note. It does not block. The promise lapses after patience, and that caller is
// then first in line again, with no note. Pass or Revoke must come before another Reserve.
func Reserve[Note any](w *Seat, patience time.Duration, suits func(*Note) bool) *Note {
	s := w.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	consumer, ok := s.table.After(w.slot)
	if !ok || s.whole != nil {
		return nil
	}
	line := s.lines[consumer]
	heir := line[0]
	note, _ := heir.note.(*Note)
	if note == nil || !suits(note) {
		return nil
	}
	s.setLine(consumer, line[1:])
	w.heir, heir.giver = heir, w
	w.lapse = time.AfterFunc(patience, func() {
		s.change(func() {
			if w.heir == heir {
				w.revoke()
			}
		})
	})
	return note
}

// Pass keeps the promise of Reserve. If that still stands it calls give, which must not block,
// starts the other caller in this slot, and reports true.
func (w *Seat) Pass(give func()) (passed bool) {
	s := w.slots
	s.change(func() {
		heir := w.part()
		if passed = heir != nil; passed {
			give()
			w.over, heir.inherited = true, true
			s.running--
			heir.slot = s.table.Pass(w.slot, heir.consumer)
			s.begin(heir)
		}
	})
	return passed
}

// Revoke has the promise of Reserve lapse now.
func (w *Seat) Revoke() { w.slots.change(w.revoke) }

// part ends w's reservation, and returns its heir, if any.
func (w *Seat) part() *Seat {
	heir := w.heir
	if heir != nil {
		w.lapse.Stop()
		w.heir, heir.giver = nil, nil
	}
	return heir
}

// revoke puts w's heir, if any, back in line.
func (w *Seat) revoke() {
	if heir := w.part(); heir != nil {
		heir.note = nil
		w.slots.setLine(heir.consumer, slices.Insert(w.slots.lines[heir.consumer], 0, heir))
	}
}

func (w *Seat) leave() {
	s := w.slots
	switch {
	case w.over:
	case w.giver != nil:
		w.giver.part()
	case w.slot == nil:
		s.setLine(w.consumer, slices.DeleteFunc(s.lines[w.consumer], func(other *Seat) bool { return other == w }))
	default:
		w.revoke()
		if w.started {
			s.running--
		}
		if w.alone {
			s.whole = nil
		}
		s.table.Release(w.slot)
	}
	w.over = true
}

func (s *Slots) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.dispatch()
}

func (s *Slots) setLine(consumer string, line []*Seat) {
	if s.lines[consumer] = line; len(line) == 0 {
		delete(s.lines, consumer)
	}
	s.table.Want(consumer, len(line) > 0)
}

func (s *Slots) dispatch() {
	for s.whole == nil {
		consumer, ok := s.table.Next()
		if !ok {
			return
		}
		line := s.lines[consumer]
		w := line[0]
		w.slot = s.table.Take(consumer)
		if s.setLine(consumer, line[1:]); w.alone {
			s.whole = w
		} else {
			s.begin(w)
		}
	}
	if s.running == 0 {
		s.whole.slot.began = time.Now() // its wait says nothing about its consumer
		s.begin(s.whole)
	}
}

func (s *Slots) begin(w *Seat) {
	s.running++
	w.started = true
	close(w.start)
}
