package wait

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

// synctest fails a test that leaves a goroutine behind.
func TestACrewKeepsGoroutinesOnlyWhileItHasWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			crew    Crew
			ran     atomic.Int64
			release = make(chan struct{})
		)
		crew.Go(func() { <-release })
		for range 10 {
			crew.Go(func() { ran.Add(1) })
			synctest.Wait()
			assert.Len(t, crew.idle, 1)
		}
		assert.EqualValues(t, 10, ran.Load())

		crew.Go(runtime.Goexit)
		synctest.Wait()
		crew.Go(func() { ran.Add(1) })
		close(release)
		synctest.Wait()
		assert.EqualValues(t, 11, ran.Load())
	})
}
