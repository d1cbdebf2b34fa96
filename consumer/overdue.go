package consumer

import (
	"sync"
	"time"
)

// runningCalls is a handler's calls that are under way, for finding those that ignore their timeout.
// One timer serves them all. The zero value works.
type runningCalls struct {
	mu      sync.Mutex
	due     map[uint64]time.Time // when each becomes stuck, until it has
	last    uint64
	timer   *time.Timer
	ringsAt time.Time // zero while the timer is not set
}

// watchCall counts a call as stuck from after patience, until unwatchCall.
func (p *processor) watchCall(patience time.Duration) (id uint64) {
	c, at := &p.calls, time.Now().Add(patience)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due == nil {
		c.due = map[uint64]time.Time{}
	}
	c.last++
	c.due[c.last] = at
	p.lookAt(at)
	return c.last
}

func (p *processor) unwatchCall(id uint64) {
	c := &p.calls
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, inTime := c.due[id]; !inTime {
		p.stuck.Add(-1)
	}
	delete(c.due, id)
}

func (p *processor) lookAt(at time.Time) {
	c := &p.calls
	if !c.ringsAt.IsZero() && !at.Before(c.ringsAt) {
		return
	}
	if c.ringsAt = at; c.timer == nil {
		c.timer = time.AfterFunc(time.Until(at), p.findStuck)
	} else {
		c.timer.Reset(time.Until(at))
	}
}

func (p *processor) findStuck() {
	c, found := &p.calls, 0
	c.mu.Lock()
	c.ringsAt = time.Time{}
	for id, at := range c.due {
		if time.Until(at) > 0 {
			p.lookAt(at)
			continue
		}
		delete(c.due, id)
		p.stuck.Add(1)
		found++
	}
	c.mu.Unlock()
	for range found {
		p.log.Error("oncemill: a handler ignores its context and is still running at twice its timeout", "timeout", p.Timeout)
	}
}
