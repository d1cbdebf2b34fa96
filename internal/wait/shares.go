package wait

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// A consumer is slower than another if its runs take this many times as long.
	slowerBy = 4

	// Runs of longRun are worth leaving a slot free for, for as long as a quicker consumer is
	// remembered. One that has not finished a run yet is taken for slow.
	longRun    = 100 * time.Millisecond
	unknownRun = time.Second
	memory     = time.Minute

	// A slot waits for a quick consumer's next message for this part of the run that it puts
	// off, and for maxLinger at most. Timers are too coarse to put off less than briefRun.
	lingerPart = 20
	maxLinger  = 50 * time.Millisecond
	briefRun   = 2 * time.Millisecond
)

// Shares decides which consumer gets the next free slot. A run cannot be interrupted, so:
//
//   - The consumer with the fewest slots goes first, and of those the one that is owed time.
//   - A slot that would go back to a quick consumer, if only its next message had arrived, waits
//     a moment for it. Otherwise each gap between two messages would cost it a slow run.
//   - Slow consumers together leave one slot, unless it is the only one, to quick ones that
//     have had work lately.
//
// Its owner keeps the lines of waiters, and holds the lock for each call.
type Shares struct {
	lock  sync.Locker
	freed func()

	size, extra int
	taken       int
	shares      []*share
	asked       uint64
}

// share is one consumer's use of the slots.
type share struct {
	name    string
	wants   uint64 // its place in line, or 0
	held    int    // including kept
	kept    []*Slot
	typical time.Duration // a moving average of its runs
	known   bool          // it has finished one
	debt    time.Duration // the time that it has had beyond other consumers with work
	endedAt time.Time
}

// Slot is held from [Shares.Take] until [Shares.Release].
type Slot struct {
	share      *share
	had, began time.Time // had is earlier if it was kept
	expiry     *time.Timer
}

// NewShares shares size slots. It calls freed, with the lock held, when time
// alone has freed one.
func NewShares(size int, lock sync.Locker, freed func()) *Shares {
	return &Shares{size: size, lock: lock, freed: freed}
}

// Resize takes no slot back.
func (t *Shares) Resize(size int) { t.size = size }

// room is how many slots may be taken once s has another. Any past the size are for runs that wait
// in a line further on, so there are none while a run may be long. But a consumer that has turned slow
// may hold them all by then, and a quick one gets one more to go past it in that line.
func (t *Shares) room(s *share) int {
	if t.extra == 0 || s.run() >= longRun {
		return t.size
	}
	most, slowHold := t.size+t.extra, 0
	room := most
	for _, other := range t.shares {
		if other.busy() && other.run() >= longRun {
			slowHold += other.held
			room = min(max(t.size, slowHold+1), most)
		}
	}
	return room
}

// Want says whether a consumer has anything to run.
func (t *Shares) Want(consumer string, wants bool) {
	if s := t.share(consumer); !wants {
		s.wants = 0
	} else if s.wants == 0 {
		t.asked++
		s.wants = t.asked
	}
}

// Next returns the consumer that may take a slot now, if any.
func (t *Shares) Next() (consumer string, ok bool) {
	for _, s := range t.shares {
		if s.wants > 0 && len(s.kept) > 0 {
			return s.name, true
		}
	}
	if s := t.first(); s != nil {
		return s.name, true
	}
	return "", false
}

// Take gives a slot to the consumer that Next returned, which then wants no more until it says so.
func (t *Shares) Take(consumer string) *Slot {
	s, now := t.share(consumer), time.Now()
	slot := &Slot{share: s, had: now, began: now}
	s.wants = 0
	if last := len(s.kept) - 1; last >= 0 {
		s.kept[last].expiry.Stop()
		slot.had, s.kept = s.kept[last].had, s.kept[:last]
		return slot
	}
	s.held++
	t.taken++
	return slot
}

// Release ends a run. The owner then asks Next.
func (t *Shares) Release(slot *Slot) {
	s, now := slot.share, time.Now()
	t.finish(slot, now)

	rival := t.first()
	if !s.keepsFrom(rival) {
		return
	}
	kept := &Slot{share: s, had: now}
	s.held, t.taken, s.kept = s.held+1, t.taken+1, append(s.kept, kept)
	kept.expiry = time.AfterFunc(min(rival.run()/lingerPart, maxLinger), func() {
		t.lock.Lock()
		defer t.lock.Unlock()
		if i := slices.Index(s.kept, kept); i >= 0 {
			s.kept = slices.Delete(s.kept, i, i+1)
			t.vacate(kept, time.Now())
			t.freed()
		}
	})
}

// After returns the consumer that slot would go to at once, if it were released now.
func (t *Shares) After(slot *Slot) (consumer string, ok bool) {
	s, debt := slot.share, slot.share.debt
	s.held, t.taken, s.debt = s.held-1, t.taken-1, max(debt, time.Since(slot.had))
	defer func() { s.held, t.taken, s.debt = s.held+1, t.taken+1, debt }()
	if rival := t.first(); rival != nil && !s.keepsFrom(rival) {
		return rival.name, true
	}
	return "", false
}

// Pass ends a run, and gives its slot to the consumer that After returned.
func (t *Shares) Pass(slot *Slot, consumer string) *Slot {
	s, now := t.share(consumer), time.Now()
	t.finish(slot, now)
	s.held, t.taken = s.held+1, t.taken+1
	if s.wants > 0 { // it goes to the back, as after Take
		t.asked++
		s.wants = t.asked
	}
	return &Slot{share: s, had: now, began: now}
}

// keepsFrom reports whether a slot that s has freed waits for its next message, although rival wants it.
func (s *share) keepsFrom(rival *share) bool {
	return s.wants == 0 && rival != nil && rival.slowerThan(s, briefRun) && compare(s, rival) <= 0
}

func (t *Shares) finish(slot *Slot, now time.Time) {
	s := slot.share
	if took := now.Sub(slot.began); s.known {
		s.typical += (took - s.typical) / 4
	} else {
		s.typical, s.known = took, true
	}
	t.vacate(slot, now)
}

// vacate frees a slot, and books its time. Debts do not add up beyond one run, so no
// consumer waits for long over what it had earlier.
func (t *Shares) vacate(slot *Slot, now time.Time) {
	s := slot.share
	s.held, t.taken = s.held-1, t.taken-1
	s.debt, s.endedAt = max(s.debt, now.Sub(slot.had)), now

	least := s.debt
	for _, other := range t.shares {
		if other.busy() {
			least = min(least, other.debt)
		}
	}
	for _, other := range t.shares {
		other.debt = max(other.debt-least, 0)
	}
}

// first returns the waiting consumer that a free slot goes to, or nil.
func (t *Shares) first() (best *share) {
	for _, s := range t.shares {
		if s.wants > 0 && t.taken < t.room(s) && (best == nil || cmp.Or(compare(s, best), cmp.Compare(s.wants, best.wants)) < 0) && !t.mustLeave(s) {
			best = s
		}
	}
	return best
}

func compare(a, b *share) int {
	return cmp.Or(cmp.Compare(a.held, b.held), cmp.Compare(a.debt, b.debt))
}

// mustLeave reports whether one more slot for s would leave a quicker consumer only slow runs to wait for.
func (t *Shares) mustLeave(s *share) bool {
	if t.size == 1 || t.taken < t.size-1 {
		return false
	}
	for _, quick := range t.shares {
		if s.slowerThan(quick, longRun) && !quick.forgotten() &&
			!slices.ContainsFunc(t.shares, func(o *share) bool { return o.held > 0 && !o.slowerThan(quick, longRun) }) {
			return true
		}
	}
	return false
}

func (t *Shares) share(name string) *share {
	for _, s := range t.shares {
		if s.name == name {
			return s
		}
	}
	s := &share{name: name}
	t.shares = append(slices.DeleteFunc(t.shares, (*share).forgotten), s)
	return s
}

func (s *share) busy() bool      { return s.wants > 0 || s.held > 0 }
func (s *share) forgotten() bool { return !s.busy() && time.Since(s.endedAt) > memory }

func (s *share) run() time.Duration {
	if !s.known {
		return unknownRun
	}
	return s.typical
}

func (s *share) slowerThan(other *share, least time.Duration) bool {
	return other.known && s.run() >= max(slowerBy*other.typical, least)
}
