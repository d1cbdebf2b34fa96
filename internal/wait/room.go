package wait

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// ownPart is the part of a room that is split between its tenants, each for its own use.
const ownPart = 4

// Room is an amount, such as of bytes, that tenants hold for any length of time. A quarter is
// divided between them, so that none can be shut out. The rest goes first to whoever holds least.
type Room struct {
	mu      sync.Mutex
	size    int64
	tenants int64
	common  int64 // what is held beyond the tenants' own parts
	line    []*request
}

// Tenant is one user of a [Room].
type Tenant struct {
	room *Room
	held int64
}

type request struct {
	*Tenant
	amount  int64
	granted chan struct{}
}

// NewRoom returns an empty room.
func NewRoom(size int) *Room { return &Room{size: int64(size)} }

// Join adds a tenant. All must join before any holds something.
func (r *Room) Join() *Tenant {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tenants++
	return &Tenant{room: r}
}

// Hold waits until amount fits. More than one tenant can have counts as just that much. It
// fails once ctx has ended.
func (t *Tenant) Hold(ctx context.Context, amount int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if t.TryHold(amount) {
		return nil
	}
	r := t.room
	req := &request{t, amount, make(chan struct{})}
	r.change(func() { r.line = append(r.line, req) })
	select {
	case <-req.granted:
		return nil
	case <-ctx.Done():
	}
	r.change(func() {
		if i := slices.Index(r.line, req); i >= 0 {
			r.line = slices.Delete(r.line, i, i+1)
		} else {
			t.add(-t.counted(amount))
		}
	})
	return ctx.Err()
}

// TryHold is Hold for an amount that fits, while nobody waits.
func (t *Tenant) TryHold(amount int64) bool {
	r := t.room
	r.mu.Lock()
	defer r.mu.Unlock()
	amount = t.counted(amount)
	fits := len(r.line) == 0 && r.fits(t.needs(amount))
	if fits {
		t.add(amount)
	}
	return fits
}

// LetGo undoes Hold.
func (t *Tenant) LetGo(amount int64) {
	t.room.change(func() { t.add(-t.counted(amount)) })
}

func (r *Room) own() int64 { return max(r.size/(ownPart*r.tenants), min(r.size/r.tenants, 1)) }

func (r *Room) fits(need int64) bool { return r.common+need <= r.size-r.tenants*r.own() }

func (t *Tenant) counted(amount int64) int64 {
	return min(amount, t.room.size-(t.room.tenants-1)*t.room.own())
}

// needs returns how much of the common part amount more would take.
func (t *Tenant) needs(amount int64) int64 {
	own := t.room.own()
	return max(t.held+amount-own, 0) - max(t.held-own, 0)
}

func (t *Tenant) add(amount int64) {
	t.room.common += t.needs(amount)
	t.held += amount
}

// change applies change, and grants what then fits. A request that does not fit keeps those
// behind it out of the common part, or small ones would starve it.
func (r *Room) change(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	slices.SortStableFunc(r.line, func(a, b *request) int { return cmp.Compare(a.held, b.held) })
	shut := false
	r.line = slices.DeleteFunc(r.line, func(req *request) bool {
		amount := req.counted(req.amount)
		if need := req.needs(amount); need > 0 && (shut || !r.fits(need)) {
			shut = true
			return false
		}
		req.add(amount)
		close(req.granted)
		return true
	})
}
