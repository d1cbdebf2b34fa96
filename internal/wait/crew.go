package wait

import "sync"

// Crew runs each task on a goroutine of its own. While any task is running, it keeps the goroutines
// of those that have ended, whose stacks have grown already. The zero value is ready.
type Crew struct {
	mu   sync.Mutex
	busy int
	idle []chan func()
}

// Go does not block.
func (c *Crew) Go(task func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy++
	last := len(c.idle) - 1
	if last < 0 {
		go c.work(task)
		return
	}
	c.idle[last] <- task
	c.idle = c.idle[:last]
}

func (c *Crew) work(task func()) {
	GrowStack()
	defer func() {
		if task != nil { // it has ended the goroutine
			c.rest(nil)
		}
	}()
	for next := make(chan func(), 1); task != nil; task = <-next {
		task()
		c.rest(next)
	}
}

// rest ends a task, and takes the channel on which its goroutine waits for another, if it does.
func (c *Crew) rest(next chan func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next != nil {
		c.idle = append(c.idle, next)
	}
	if c.busy--; c.busy == 0 {
		for _, idle := range c.idle {
			close(idle)
		}
		c.idle = nil
	}
}

// GrowStack makes room for a whole delivery while the stack is shallow. A router gives each message a new
// goroutine, whose stack would otherwise be moved several times, with many frames on it, at a
// cost that shows beside a quick handler.
func GrowStack() { grow(0) }

// The call is enough. The body only keeps the compiler from dropping the array.
//
//go:noinline
func grow(zero int) byte {
	if zero == 0 {
		return 0
	}
	var room [8 << 10]byte
	return room[zero]
}
