package consumer

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/wait"
)

// capacity is what all of a Worker's handlers share.
type capacity struct {
	messages, bytes *wait.Room
	slots           []*wait.Slots // the last are those of handlers with steps
}

func newCapacity(config Config) capacity {
	c := capacity{wait.NewRoom(config.MaxInFlight), wait.NewRoom(config.MaxInFlightBytes), []*wait.Slots{wait.NewSlots(config.Concurrency)}}
	c.slots[0].Overbook(config.lookahead)
	if config.stepSlots > 0 {
		c.slots = append(c.slots, wait.NewSlots(config.stepSlots))
	}
	return c
}

// limits are one handler's part in the capacity.
type limits struct {
	name            string
	messages, bytes *wait.Tenant
	own, all        []*wait.Slots
	turns           turns
}

// join adds a handler. All must join before any holds a message.
func (c capacity) join(p *processor) *limits {
	own := c.slots[:1]
	if p.Steps {
		own = c.slots[len(c.slots)-1:]
	}
	l := &limits{name: p.Name, messages: c.messages.Join(), bytes: c.bytes.Join(), own: own, all: c.slots}
	l.turns.limit = p.mostTurns
	if pool := backendOf(p.store).Pool; pool != nil && !p.Steps && p.batcher == nil {
		l.turns.limit = func() int { return min(p.Concurrency, own[0].Room(p.Name), pool.Appetite(p.Name)) }
	}
	return l
}

// mostTurns is how many of the handler's messages may be under way: with batches, those that
// run, and enough for the next.
func (p *processor) mostTurns() int {
	if p.batcher != nil {
		return (p.Concurrency + 1) * p.MaxBatch
	}
	return p.Concurrency
}

// admit waits until a message or letter of this size may start. The caller then
// owes a turn and the room that it holds. Only a patient one waits out a pause.
func (p *processor) admit(ctx context.Context, size int64, patient bool) error {
	if err := p.gate.wait(ctx, patient); err != nil {
		return err
	}
	// Room comes first, since a message that is kept has room while it waits for a turn.
	if err := p.limits.hold(ctx, size); err != nil {
		return err
	}
	if err := p.limits.turns.take(ctx); err != nil {
		p.limits.letGo(size)
		return err
	}
	return nil
}

// admitAtOnce is admit without the wait. It reports false if there would have been one.
func (p *processor) admitAtOnce(ctx context.Context, size int64) bool {
	l := p.limits
	if ctx.Err() != nil || p.gate.isShut(paused|storeDown) || !l.messages.TryHold(1) {
		return false
	}
	if !l.bytes.TryHold(size) {
		l.messages.LetGo(1)
		return false
	}
	if !l.turns.tryTake() {
		l.letGo(size)
		return false
	}
	return true
}

// hold waits for room for one message.
func (l *limits) hold(ctx context.Context, size int64) error {
	if err := l.messages.Hold(ctx, 1); err != nil {
		return err
	}
	if err := l.bytes.Hold(ctx, size); err != nil {
		l.messages.LetGo(1)
		return err
	}
	return nil
}

// letGo undoes hold.
func (l *limits) letGo(size int64) {
	l.bytes.LetGo(size)
	l.messages.LetGo(1)
}

// run calls fn in a slot, or in all of them if it must be alone.
func (l *limits) run(ctx context.Context, alone bool, fn func() error) error {
	needed := l.own
	if alone {
		needed = l.all
	}
	for _, slots := range needed {
		free, err := slots.Take(ctx, l.name, alone)
		if err != nil {
			return err
		}
		defer free()
	}
	return fn()
}

func sizeOf(msg *message.Message) int64 {
	size := len(msg.UUID) + len(msg.Payload)
	for name, value := range msg.Metadata {
		size += len(name) + len(value)
	}
	return int64(size)
}
