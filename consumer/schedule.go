package consumer

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wait"
)

// This file feeds a processor with the letters that need no person. An operator cannot
// change a letter that is held, so they are claimed only a little ahead of their runs.

// runDue tries retrying letters as they come due, until the Worker stops.
func (r *runner) runDue() {
	for r.gate.wait(r.active, true) == nil {
		if found, next := r.startDue(); !found {
			wait.Sleep(r.active, busyPoll) // rings may come thick and fast
			r.scheduled.sleep(r.active, min(cmp.Or(next, idlePoll), idlePoll)-busyPoll)
		}
	}
}

// startDue starts some letters that are due. If there are none, next is the time until one is, or 0.
func (r *runner) startDue() (found bool, next time.Duration) {
	p, limit := r.breaker.await(r.active, true), min(r.limits.turns.limit(), letters.PageSize)
	if p != (permit{}) {
		limit = 1
	}

	// Where many messages are bad and few are good, the breaker opens again and again.
	if time.Since(r.hand.hastenedAt) >= r.Retry.SlowBackoff && r.recovered.Swap(false) {
		if r.hand.hastenedAt = time.Now(); r.letters.Hasten(r.active, r.Name) != nil {
			r.hand.hastenedAt = time.Time{}
			r.recovered.Store(true)
		}
	}

	batch, _ := r.take(func(ctx context.Context) (claimed []letters.Letter, err error) {
		claimed, next, err = r.letters.ClaimDue(ctx, r.Name, r.id, limit)
		return claimed, err
	})
	for i, d := range batch {
		size := d.size()
		if r.admit(r.active, size, false) != nil {
			r.hand.drop(false, batch[i:]...)
			break
		}
		r.unsettled.Go(func() { r.runAdmitted(d, size) })
	}
	if len(batch) == 0 {
		r.breaker.refund(p)
	}
	return len(batch) > 0, next
}

// catchUp runs letters of all kinds, until a round of looks has led to no outcome.
func (r *runner) catchUp() {
	for follow, before := r.follower(), -1; r.hand.outcomes() > before && r.gate.wait(r.active, false) == nil; r.unsettled.Wait() {
		before = r.hand.outcomes()
		r.unsettled.Go(func() { r.replayMarked(true) })
		r.scanLines(follow)
		for found := true; found && r.gate.wait(r.active, false) == nil; {
			found, _ = r.startDue()
		}
	}
}

// follower returns a function that has a line followed, unless it is already.
func (r *runner) follower() func(orderingKey string) {
	var (
		following sync.Map // the ordering keys that have a follower
		followers = semaphore.NewWeighted(letters.LinesPage)
		running   = semaphore.NewWeighted(int64(r.mostTurns()))
	)
	return func(orderingKey string) {
		if _, taken := following.Load(orderingKey); taken || r.gate.isShut(paused) || !followers.TryAcquire(1) {
			return
		}
		following.Store(orderingKey, true)
		r.unsettled.Go(func() {
			defer followers.Release(1)
			defer following.Delete(orderingKey)
			r.follow(letters.Group{Consumer: r.Name, OrderingKey: orderingKey}, running)
		})
	}
}

// watchLines keeps the view of lines fresh, and has each followed that is ready, until the Worker stops.
func (r *runner) watchLines() {
	for follow := r.follower(); ; {
		began, pace := time.Now(), idlePoll
		if v := r.scanLines(follow); v != nil {
			r.lines.view.Store(v)
		}
		if r.lines.wanted.Load() {
			pace = viewLife * 2 / 5
		}
		wait.Sleep(r.active, max(min(4*time.Since(began), 10*time.Second), busyPoll))
		if !r.moved.sleep(r.active, pace-time.Since(began)) {
			return
		}
	}
}

// scanLines returns nil if it could not see them all.
func (r *runner) scanLines(ready func(orderingKey string)) *view {
	v := &view{keys: map[string]bool{}, askedAt: time.Now()}
	for after, more := "", true; more; {
		page, err := r.letters.Lines(r.active, r.Name, after)
		if err != nil {
			return nil
		}
		for _, line := range page {
			if after = line.OrderingKey; len(v.keys) <= maxRemembered {
				v.keys[after] = true
			}
			if line.Ready {
				ready(after)
			}
		}
		more = len(page) == letters.LinesPage
	}
	if len(v.keys) > maxRemembered {
		return nil
	}
	return v
}

// follow runs the waiting letters at the head of a line, until one stays open or none is
// left. Lines take turns at running, after each claim.
func (r *runner) follow(g letters.Group, running *semaphore.Weighted) {
	for limit, moving := 1, true; moving && running.Acquire(r.active, 1) == nil; {
		p := r.breaker.await(r.active, true)
		began := time.Now()
		var batch []*due
		if r.gate.wait(r.active, false) == nil {
			batch, _ = r.take(func(ctx context.Context) ([]letters.Letter, error) { return r.letters.ClaimNext(ctx, g, r.id, limit) })
		}
		if len(batch) == 0 {
			r.breaker.refund(p)
		}
		moving = len(batch) > 0 && r.runInOrder(batch)
		running.Release(1)

		if limit = min(2*limit, letters.PageSize); time.Since(began) > planLife/2 {
			limit = max(limit/4, 1)
		}
	}
}

// runInOrder reports whether all of batch has closed.
func (r *runner) runInOrder(batch []*due) bool {
	for i, d := range batch {
		size := d.size()
		if r.admit(r.active, size, false) != nil || !letters.Closes(r.runAdmitted(d, size)) {
			r.hand.drop(false, batch[i:]...)
			_ = r.tidy(r.active) // or the replayer does
			return false
		}
		batch[i] = nil // with its payload
	}
	return true
}
