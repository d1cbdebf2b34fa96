package lineage

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/internal/identity"
	"github.com/oncemill/oncemill/internal/inside"
	"github.com/oncemill/oncemill/internal/origin"
	"github.com/oncemill/oncemill/internal/wire"
)

// Destination is where a broker's publisher sends.
type Destination interface {
	// Feeds reports whether what is sent there may reach q, and whether that is sure.
	Feeds(q origin.Queue) (may, sure bool)

	// Rekey changes msg so that the reader of q gets it with id for its key.
	Rekey(msg *message.Message, q origin.Queue, id string)
}

var errSameKey = errors.New("the handler is publishing to its own queue a message that its Key function cannot tell from the one being handled, " +
	"so it would be dropped as a duplicate: change the part that the function reads")

const errSharedQueue = inside.MisstepError("the handler is publishing a message with the key of the one being handled where it may come back to its own queue, " +
	"and the other handlers of that subscription would apply it again: return dedup.RetryAfter to try later, or give a new event a key of its own")

// Publish calls send, with a follow-up in place of each message that a handler is
// sending back to its own queue under a key that it inherited.
//
// A message for any other queue keeps its key. Its consumer knows the event by that
// one, from other producers and from replicas that do not rekey.
func Publish(to Destination, messages []*message.Message, send func([]*message.Message) error) error {
	var (
		outgoing = messages
		issued   []ticket
		caller   = sync.OnceValue(caller)
		err      error
	)
	for i, msg := range messages {
		if msg == nil || wire.Poisoned(msg.Metadata) {
			continue
		}
		ctx, p := handlerOf(msg, caller)
		var back *origin.Queue
		if back, err = wayBack(ctx, p, to, msg); err != nil {
			break
		}
		if back == nil {
			continue
		}
		if issued == nil {
			outgoing = slices.Clone(messages)
		}
		t := p.returns.issue(msg)
		issued = append(issued, t)
		outgoing[i] = msg.Copy()
		if entry := p.Message.Metadata[wire.BackEntry]; entry != "" {
			outgoing[i].Metadata.Set(wire.BackEntry, entry) // the handler may have copied only the key
		}
		to.Rekey(outgoing[i], *back, identity.Derive("follow-up", p.Consumer, p.Scope, p.ID, p.Branch+"back."+strconv.Itoa(t.position)))
	}

	if err == nil {
		err = send(outgoing)
	}
	if err != nil {
		for _, t := range issued {
			t.giveBack()
		}
	}
	return err
}

// wayBack returns the queue of p, which may be nil, if msg needs a new key since it may come back there.
func wayBack(ctx context.Context, p *Parent, to Destination, msg *message.Message) (back *origin.Queue, err error) {
	from, known := origin.FromContext(ctx)
	if p == nil || !known {
		return nil, checkReturn(ctx, to, msg)
	}
	switch may, sure := to.Feeds(from.Queue); {
	case sure && p.sharesCustomKey(ctx, msg):
		err = errSameKey
	case !may || p.isDistinct(msg):
	case from.Shared:
		err = errSharedQueue
	default:
		back = new(from.Queue)
	}
	return back, err
}

// returns numbers the messages that one run sends back. They are counted apart from
// its other follow-ups, whose keys must not depend on them.
type returns struct {
	mu   sync.Mutex
	next int

	// failed holds those whose Publish failed. They may have arrived all the same, so
	// another try gets the same position.
	failed []ticket
}

type ticket struct {
	of       *returns
	content  string
	position int
}

func (r *returns) issue(msg *message.Message) ticket {
	// The UUID is left out, since a try may make a new one.
	parts := []string{string(msg.Payload)}
	for _, name := range slices.Sorted(maps.Keys(msg.Metadata)) {
		parts = append(parts, name, msg.Metadata[name])
	}
	content := identity.Derive(parts...)

	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.failed, func(t ticket) bool { return t.content == content }); i >= 0 {
		t := r.failed[i]
		r.failed = slices.Delete(r.failed, i, i+1)
		return t
	}
	r.next++
	return ticket{r, content, r.next - 1}
}

func (t ticket) giveBack() {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	t.of.failed = append(t.of.failed, t)
}

// keyRule is a consumer's own key function, and those of the consumers around it.
type keyRule struct {
	read  func(*message.Message) (string, error)
	scope func(*message.Message) (string, error) // may be nil
	outer *keyRule
}

type keyRuleKey struct{}

// WithKeyRule returns the context of a consumer that reads keys, and scopes unless that
// is nil, with these functions. A deduplication_id may not change such a key.
func WithKeyRule(ctx context.Context, read, scope func(*message.Message) (string, error)) context.Context {
	outer, _ := ctx.Value(keyRuleKey{}).(*keyRule)
	return context.WithValue(ctx, keyRuleKey{}, &keyRule{read, scope, outer})
}

// sharesCustomKey reports whether a rule in ctx would give child the key of p's
// message, even once it is rekeyed.
func (p *Parent) sharesCustomKey(ctx context.Context, child *message.Message) bool {
	for rule, _ := ctx.Value(keyRuleKey{}).(*keyRule); rule != nil; rule = rule.outer {
		// The copies have no context, as the child will arrive without this one.
		rekeyed := child.Copy()
		if !p.isDistinct(child) {
			rekeyed.Metadata.Set(wire.DeduplicationID, identity.Derive("unlike", p.ID))
		}
		if key := rule.keyOf(rekeyed); key != "" && key == rule.keyOf(p.Message.Copy()) {
			return true
		}
	}
	return false
}

// keyOf returns "" for a message without a key.
func (r *keyRule) keyOf(msg *message.Message) string {
	id, err := r.read(msg)
	var scope string
	if err == nil && r.scope != nil {
		scope, err = r.scope(msg)
	}
	if err != nil || id == "" {
		return ""
	}
	return identity.Join(scope, id)
}

// handlerOf returns the context of the handler that is publishing msg, if any is.
func handlerOf(msg *message.Message, caller func() context.Context) (context.Context, *Parent) {
	ctx := msg.Context()
	if _, ok := FromContext(ctx); !ok && ctx.Value(batchKey{}) == nil {
		ctx = caller()
	}
	p, _ := FromContext(ctx)
	return ctx, p
}
