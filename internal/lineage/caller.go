package lineage

import (
	"context"
	"reflect"
	"runtime"
	"sync"

	"github.com/oncemill/oncemill/internal/origin"
)

// A message made by Copy or NewMessage has no context, and nothing in it tells a handler's own
// message from a producer's resend in the same process, which must keep its key. Only the
// goroutine that publishes it does.
//
// A goroutine's own number is to be had only from its printed trace, which takes longer than all
// else that a message costs. So each running handler gets a number here, and is called through
// one frame for each binary digit of it. Only a publisher pays for reading those.

// running has the contexts of the running handlers, by number.
var running = struct {
	sync.Mutex
	contexts map[int]context.Context
	free     []int
	issued   int
}{contexts: map[int]context.Context{}}

// Elsewhere is a key for which a context has a value while its goroutine is only bringing a message
// to a handler on another. [Run] then takes no number for it.
type Elsewhere struct{}

// Run calls fn as the handler or step of ctx, which has a parent. If the message's queue is
// known, [Publish] on this goroutine finds ctx until fn returns.
func Run(ctx context.Context, fn func()) { run(ctx, ctx, fn) }

// run goes by the queue in the context of a message.
func run(ctx, ofMessage context.Context, fn func()) {
	if queue, ok := origin.FromContext(ofMessage); !ok || queue.Name == "" || ctx.Value(Elsewhere{}) != nil {
		fn()
		return
	}
	number, returned := enter(ctx), false
	defer func() { leave(number, returned) }()
	numbered(number, fn)
	returned = true
}

func enter(ctx context.Context) (number int) {
	running.Lock()
	defer running.Unlock()
	if last := len(running.free) - 1; last >= 0 {
		number, running.free = running.free[last], running.free[:last]
	} else {
		running.issued++
		number = running.issued
	}
	running.contexts[number] = ctx
	return number
}

// leave retires the number of a handler that has not returned. After a panic its frames
// are still there for each deferred call further out, and must not name another handler.
func leave(number int, returned bool) {
	running.Lock()
	defer running.Unlock()
	if delete(running.contexts, number); returned {
		running.free = append(running.free, number)
	}
}

func contextOf(number int) context.Context {
	running.Lock()
	defer running.Unlock()
	return running.contexts[number]
}

func numbered(number int, fn func()) { spell(number, fn) }
func zero(rest int, fn func())       { spell(rest, fn) }
func one(rest int, fn func())        { spell(rest, fn) }

// spell begins with the lowest digit, and leaves out the highest, which is always a one.
func spell(number int, fn func()) {
	switch {
	case number == 1:
		fn()
	case number%2 == 0:
		zero(number/2, fn)
	default:
		one(number/2, fn)
	}
}

var numberedName, zeroName, oneName = nameOf(numbered), nameOf(zero), nameOf(one)

func nameOf(fn func(int, func())) string {
	return runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name()
}

// caller returns the context of the innermost handler that this goroutine is in, if any.
func caller() context.Context {
	running.Lock()
	none := len(running.contexts) == 0
	running.Unlock()
	if none {
		return context.Background()
	}

	stack := make([]uintptr, 64)
	depth := runtime.Callers(0, stack)
	for ; depth == len(stack); depth = runtime.Callers(0, stack) {
		stack = make([]uintptr, 2*depth)
	}
	for frames, number := runtime.CallersFrames(stack[:depth]), 1; ; {
		switch frame, more := frames.Next(); {
		case frame.Function == zeroName:
			number *= 2
		case frame.Function == oneName:
			number = number*2 + 1
		case frame.Function == numberedName:
			if ctx := contextOf(number); ctx != nil {
				return ctx
			}
			number = 1
		case !more:
			return context.Background()
		}
	}
}
