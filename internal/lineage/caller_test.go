package lineage

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oncemill/oncemill/internal/origin"
)

func TestEachGoroutineFindsItsInnermostHandler(t *testing.T) {
	const handlers = 300
	var entered, all sync.WaitGroup
	entered.Add(handlers)
	for depth := range handlers {
		queue := origin.Queue{Name: "orders"}
		outer, inner := origin.WithQueue(t.Context(), queue), origin.WithQueue(t.Context(), queue)
		all.Go(func() {
			Run(outer, func() {
				entered.Done()
				entered.Wait()
				assert.Panics(t, func() {
					Run(inner, func() {
						assert.Same(t, inner, callerBelow(depth))
						panic("bug")
					})
				})
				assert.Same(t, outer, callerBelow(depth))

				found := make(chan context.Context)
				go func() { found <- caller() }()
				assert.Equal(t, context.Background(), <-found)
			})
		})
	}
	all.Wait()
	assert.Empty(t, running.contexts)
}

func TestAHandlerThatHasPanickedIsNotTakenForAnother(t *testing.T) {
	queue := origin.Queue{Name: "orders"}
	outer := origin.WithQueue(t.Context(), queue)
	Run(outer, func() {
		defer func() {
			assert.Equal(t, "bug", recover())
			entered, leave := make(chan struct{}), make(chan struct{})
			var other sync.WaitGroup
			other.Go(func() { Run(origin.WithQueue(t.Context(), queue), func() { close(entered); <-leave }) })
			<-entered
			assert.Same(t, outer, caller())
			close(leave)
			other.Wait()
		}()
		Run(origin.WithQueue(t.Context(), queue), func() { panic("bug") })
	})
}

func callerBelow(frames int) context.Context {
	if frames == 0 {
		return caller()
	}
	return callerBelow(frames - 1)
}
