package consumer

import (
	"context"
	"slices"
	"sync"
)

// turns bounds one handler's messages that are running or waiting for a slot. One
// that is waiting out a delay has given its turn back.
type turns struct {
	// limit may change as turns end. Under group commit it follows the size of the
	// groups, so that a slow handler keeps few messages from other replicas.
	limit func() int

	mu    sync.Mutex
	taken int
	line  []chan struct{} // in order, so that a backlog of letters cannot shut messages out
}

func (t *turns) take(ctx context.Context) error {
	if t.tryTake() {
		return nil
	}
	granted := make(chan struct{})
	t.change(func() { t.line = append(t.line, granted) })
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	t.change(func() {
		if i := slices.Index(t.line, granted); i >= 0 {
			t.line = slices.Delete(t.line, i, i+1)
		} else {
			t.taken--
		}
	})
	return ctx.Err()
}

// tryTake takes a turn if one is free and nobody is waiting.
func (t *turns) tryTake() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	free := len(t.line) == 0 && t.taken < t.limit()
	if free {
		t.taken++
	}
	return free
}

func (t *turns) end() { t.change(func() { t.taken-- }) }

// change applies change, and grants the turns that are then free.
func (t *turns) change(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for change(); len(t.line) > 0 && t.taken < t.limit(); t.taken++ {
		close(t.line[0])
		t.line = slices.Delete(t.line, 0, 1)
	}
}
