package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/oncemill/oncemill/internal/wait"
)

// Endpoint is the way in to a handler that has no Subscriber, since its messages are pushed to
// it. Package awslambda and gcppubsub.NewPushHandler are built on it. It does all of its work
// inside its calls, so the process may be frozen between them. Calls may overlap.
type Endpoint struct{ e *endpoint }

// endpoint keeps the fields of its Handler out of the API.
type endpoint struct {
	owner *Worker
	solo  *Worker // has this handler alone, and never runs
	*processor

	asked bool // for, and guarded by the owner's lock
	enrollment
	upkeepState
}

// Endpoint returns the endpoint of the handler with this name, which must have no Subscriber.
// It makes no call to the store.
func (w *Worker) Endpoint(name string) (*Endpoint, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch i := slices.IndexFunc(w.endpoints, func(e *endpoint) bool { return e.Name == name }); {
	case i >= 0:
		w.endpoints[i].asked = true
		return &Endpoint{w.endpoints[i]}, nil
	case w.has(name):
		return nil, fmt.Errorf("consumer: handler %q has a Topic and a Subscriber: leave both out, to have messages pushed to it", name)
	default:
		return nil, fmt.Errorf("consumer: the Worker has no handler %q: call Add first", name)
	}
}

// newEndpoint gives p a worker's identity of its own, since its letters are taken up and given
// back on another course than those of Run.
func (w *Worker) newEndpoint(p *processor) *endpoint {
	solo := newWorker(w.store, w.config, w.instruments, w.capacity, w.stuck)
	solo.active, solo.alive = context.Background(), context.Background()
	p.shared = &solo.shared
	solo.runners = []*runner{newSubscription(nil, "", &solo.life).join(p)}
	return &endpoint{owner: w, solo: solo, processor: p, enrollment: enrollment{recording: semaphore.NewWeighted(1)}, upkeepState: newUpkeepState()}
}

// Why a message has to come again. The log has the cause.
var (
	errUnsettled = errors.New("consumer: the message failed, or the store was unavailable")
	errNoTime    = errors.New("consumer: the time ran out before the message was done")
	errBehind    = errors.New("consumer: an earlier message of its ordering key has to come again")
)

// Deliver handles messages, and returns an answer for each. nil means that it may be acked: it has
// committed, is a duplicate, or is stored as a letter. After an error it must be delivered again.
//
// Messages run in parallel, but those of one ordering key in the order given. Their contexts
// should carry a [Delivery]. Deliver returns before the deadline of ctx, or within 15 minutes
// if there is none, and shortens the handler's Timeout to fit.
//
// It also does a share of [Endpoint.Upkeep], for which it starts nothing after a fifth of
// that time or two seconds.
func (e *Endpoint) Deliver(ctx context.Context, msgs ...*message.Message) []error {
	return e.e.deliver(ctx, msgs)
}

func (e *endpoint) deliver(ctx context.Context, msgs []*message.Message) []error {
	c, end := e.begin(ctx)
	defer end()
	if err := e.refresh(c, msgs); err != nil {
		return slices.Repeat([]error{err}, len(msgs))
	}

	var (
		mu      sync.Mutex
		answers = slices.Repeat([]error{errNoTime}, len(msgs))
		beside  sync.WaitGroup
	)
	answer := func(i int, err error) {
		mu.Lock()
		defer mu.Unlock()
		answers[i] = err
	}
	runLane := func(lane []int, place *member) {
		for n, i := range lane {
			hold, err := e.settle(c, msgs[i], place)
			switch place = nil; {
			case err != nil:
				answer(i, err)
				for _, later := range lane[n+1:] {
					answer(later, errBehind)
				}
				return
			case hold == 0:
				answer(i, nil)
			default: // the rest of its lane need not wait, since an Endpoint keeps no view of lines
				beside.Go(func() {
					if wait.Sleep(c.alive, hold) {
						answer(i, nil)
					}
				})
			}
		}
	}
	c.within(func() {
		beside.Go(func() { e.shareOfChores(c) })
		var lanes errgroup.Group
		lanes.SetLimit(e.mostTurns()) // so that each meets the breaker and the gate as they are by then
		all := e.lanes(msgs)
		places := make([]*member, len(all))
		e.batcher.reserveAll(places[:min(len(all), e.mostTurns())]) // so that they share batches
		for i, lane := range all {
			lanes.Go(func() error {
				runLane(lane, places[i])
				return nil
			})
		}
		_ = lanes.Wait()
		beside.Wait()
		e.shareOfTasks(c)
	})
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(answers)
}

// Stuck reports whether a handler ignores its context, and is still running long after its call has
// answered. It keeps its slot and its connection, and only a new process gets those back.
func (e *Endpoint) Stuck() bool { return e.e.stuck.Load() > 0 }

// lanes divides the places of msgs into those that must run one after another.
func (e *endpoint) lanes(msgs []*message.Message) (lanes [][]int) {
	byKey := map[string]int{}
	for i, msg := range msgs {
		key := e.laneOf(msg)
		lane, known := byKey[key]
		if !known || key == "" {
			lane, lanes = len(lanes), append(lanes, nil)
			byKey[key] = lane
		}
		lanes[lane] = append(lanes[lane], i)
	}
	return lanes
}

// laneOf keeps the broker's order even under AllowReordering, which is only about letters.
func (e *endpoint) laneOf(msg *message.Message) string {
	ctx := e.arrive(msg.Context(), e.Topic)
	if delivery, _ := DeliveryFromContext(ctx); e.AllowReordering && !queueOf(ctx).Unordered {
		return delivery.OrderingKey
	}
	line, _, _ := e.lineOf(ctx, msg) // the processor meets any error again
	return line
}

// settle takes one message to its answer. An ack must be held back for a while, if it says so.
func (e *endpoint) settle(c *call, msg *message.Message, place *member) (hold time.Duration, err error) {
	wait.GrowStack()
	ctx, cancel := context.WithCancel(withCall(context.WithoutCancel(msg.Context()), c))
	defer cancel()
	defer context.AfterFunc(c.alive, cancel)()

	ctx = e.arrive(ctx, e.Topic)
	e.instruments.Consumed(ctx, e.Name, 1)
	d := e.try(ctx, c, msg, place)
	for d.keep && e.letters != nil && wait.Sleep(c.active, d.after) {
		d = e.try(ctx, c, msg, nil)
	}
	switch {
	case d.ack:
		return d.after, nil
	case d.keep && !d.failed:
		return 0, fmt.Errorf("consumer: %w", errPaused)
	case !d.failed && c.active.Err() != nil:
		return 0, errNoTime
	default:
		return 0, errUnsettled
	}
}

// try stores a message, and does not run it, while the handler is paused or throttled. Nothing
// can stop the pushes, and each that is refused uses up one of the message's deliveries.
func (e *endpoint) try(ctx context.Context, c *call, msg *message.Message, place *member) (d decision) {
	// A message gives up its place before it waits, perhaps for one that is in line behind it.
	if e.breaker.tripped() {
		e.batcher.cancel(place)
	}
	defer e.batcher.cancel(place)
	patience := c.active
	if e.letters != nil {
		var cancel func()
		patience, cancel = context.WithTimeout(c.active, time.Millisecond)
		defer cancel()
	}
	probe := e.breaker.await(patience, false)
	defer func() {
		if !d.failed {
			e.breaker.refund(probe)
		}
	}()
	if e.letters != nil && (e.gate.isShut(paused) || e.breaker.tripped() && probe == permit{}) {
		return e.setAside(c.admitted, ctx, msg)
	}

	size := sizeOf(msg)
	if place == nil || !e.admitAtOnce(c.active, size) {
		e.batcher.cancel(place)
		switch err := e.admit(c.active, size, false); {
		case errors.Is(err, errPaused):
			return decision{keep: true}
		case err != nil:
			return e.process(c.active, ctx, msg) // which runs nothing, but stores what must not go back
		}
	}
	defer e.limits.letGo(size)
	defer e.limits.turns.end()
	return e.decide(c.admitted, ctx, msg, nil, place)
}
