package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// Each message of a batch handler goes through the processor and the middleware as any other does.
// The store that they call is a batcher, which gathers those calls:
//
//	member ─ line ─ batch ─ claim ─ HandleBatch ─ commit ─ each member's record or error
//
// This file decides who shares a batch, batch_run.go runs it, and batch_member.go is one message's part.

// largestBatch is as many keys as a store is known to claim at once.
const largestBatch = 1024

// batcher is a handler's line for batches. A nil one reserves no places.
type batcher struct {
	*processor
	batches letters.Batcher

	mu        sync.Mutex
	line      []*member // in the order of their delivery
	size      int       // MaxBatch, unless batches have timed out
	leaders   int
	gathering bool    // a leader has yet to take its batch
	awaited   *member // by that leader
	arrived   signal

	// These are what running batches have. A member with any of it would only wait for their locks.
	keys     map[dedup.Key]struct{}
	entities map[entity]struct{}
}

type entity struct{ scope, name string }

func newBatcher(p *processor) (*batcher, error) {
	batches := backendOf(p.store).Batches
	if _, transactional := p.store.(dedup.Stepper); !transactional || batches == nil {
		return nil, errors.New("HandleBatch needs a store of transactions, from pgxstore.New or sqlstore.New; a wrapper must embed the concrete store")
	}
	return &batcher{processor: p, batches: batches, size: p.MaxBatch, keys: map[dedup.Key]struct{}{}, entities: map[entity]struct{}{}}, nil
}

// reserve keeps a place for a message that is on its way, since goroutines overtake each other. No
// batch passes it until it has joined or is cancelled, so it must not wait for another message.
func (b *batcher) reserve() *member {
	if b == nil {
		return nil
	}
	m := &member{state: expected}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.line = append(b.line, m)
	return m
}

// reserveAll is reserve for each of places.
func (b *batcher) reserveAll(places []*member) {
	for i := range places {
		places[i] = b.reserve()
	}
}

// cancel gives up a place that is only reserved. It may be nil.
func (b *batcher) cancel(m *member) {
	if m == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.state == expected {
		b.remove(m)
	}
}

func (b *batcher) remove(m *member) {
	m.state = outside
	b.line = slices.DeleteFunc(b.line, func(other *member) bool { return other == m })
	b.moved(m, b.line...)
}

// join puts m in its place, or else last.
func (b *batcher) join(m *member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.alone { // it has all the slots already
		m.state = taken
		go b.serve([]*member{m})
		return
	}
	if m.state != expected {
		b.line = append(b.line, m)
	}
	m.state = waiting
	b.moved(m, m)
}

// withdraw is for a member that may no longer start. It reports false if that has to stay for an
// order, and then interrupts its batch unless the handler has begun.
func (b *batcher) withdraw(m *member) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch m.state {
	case waiting:
		b.remove(m)
	case taken:
		m.state = outside
	case claiming:
		m.interrupt()
		return false
	default:
		return false
	}
	return true
}

// moved follows a change to m, which may be nil, and starts a leader if one of candidates needs it.
func (b *batcher) moved(m *member, candidates ...*member) {
	if m != nil && m == b.awaited {
		b.arrived.send()
	}
	if !b.gathering && b.leaders < b.Concurrency && slices.ContainsFunc(candidates, b.mayRun) {
		b.gathering, b.leaders = true, b.leaders+1
		go b.lead()
	}
}

func (b *batcher) mayRun(m *member) bool {
	if m.state != waiting {
		return false
	}
	_, copied := b.keys[m.req.Key]
	_, locked := b.entities[m.entity()]
	return !copied && !locked
}

// lead takes a batch only once it has a slot, so that the line grows for as long as it must wait anyway.
func (b *batcher) lead() {
	var (
		keys     []dedup.Key
		entities []entity
	)
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, key := range keys {
			delete(b.keys, key)
		}
		for _, e := range entities {
			delete(b.entities, e)
		}
		b.leaders--
		b.moved(nil, b.line...)
	}()
	_ = b.limits.run(context.Background(), false, func() error { // only a context that ends makes it fail
		var batch []*member
		batch, keys, entities = b.gather()
		b.serve(batch)
		return nil
	})
}

// gather waits for the members that are on their way, and takes the next batch, which may be empty.
func (b *batcher) gather() (batch []*member, keys []dedup.Key, entities []entity) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.awaited = b.lastExpected(); b.awaited != nil; b.awaited = b.lastExpected() {
		b.arrived.await(context.Background(), &b.mu, nil)
	}

	batch = b.take()
	keys = make([]dedup.Key, len(batch))
	for i, m := range batch {
		if keys[i] = m.req.Key; m.req.Entity != "" {
			entities, b.entities[m.entity()] = append(entities, m.entity()), struct{}{}
		}
	}
	if b.gathering = false; len(batch) > 0 {
		b.moved(nil, b.line...)
	}
	return batch, keys, entities
}

func (b *batcher) lastExpected() *member {
	for _, m := range slices.Backward(b.line[:min(len(b.line), b.size)]) {
		if m.state == expected {
			return m
		}
	}
	return nil
}

// take has the scope of the first member that may run.
func (b *batcher) take() []*member {
	batch, most, bytes := make([]*member, 0, min(len(b.line), b.size)), b.size, int64(0)
	for _, m := range b.line {
		if m.state == expected {
			break
		}
		if len(batch) > 0 && m.req.Key.Scope != batch[0].req.Key.Scope || !b.mayRun(m) {
			continue
		}
		if most, bytes = min(most, m.most), bytes+m.size; len(batch) >= most || len(batch) > 0 && bytes > int64(b.MaxBatchBytes) {
			break
		}
		m.state, b.keys[m.req.Key], batch = taken, struct{}{}, append(batch, m)
	}
	b.line = slices.DeleteFunc(b.line, func(m *member) bool { return m.state == taken })
	return batch
}

// resize halves the batches after one of n has timed out, and doubles them after a full one that was quick.
func (b *batcher) resize(n int, timedOut bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case timedOut && n > 1:
		b.size = min(b.size, n/2)
	case !timedOut && n >= b.size:
		b.size = min(2*b.size, b.MaxBatch)
	}
}
