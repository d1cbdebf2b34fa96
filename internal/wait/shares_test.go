package wait

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// storm has three consumers of different speeds call use, with contexts that often end first.
func storm(t *testing.T, use func(ctx context.Context, consumer int, takes time.Duration)) {
	t.Helper()
	var all sync.WaitGroup
	for i := range 12 {
		all.Go(func() {
			for range 200 {
				ctx, cancel := context.WithTimeout(t.Context(), rand.N(100*quantum))
				use(ctx, i%3, rand.N(quantum<<(3*(i%3))).Truncate(quantum))
				cancel()
				time.Sleep(rand.N(10 * quantum))
			}
		})
	}
	all.Wait()
}

const quantum = 10 * time.Millisecond

func TestSlotsAreNeitherExceededNorLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 3
		var inUse atomic.Int64
		slots := NewSlots(size)
		storm(t, func(ctx context.Context, consumer int, takes time.Duration) {
			weight := int64(1)
			if rand.N(20) == 0 {
				weight = size
			}
			if free, err := slots.Take(ctx, fmt.Sprint(consumer), weight == size); err == nil {
				assert.LessOrEqual(t, inUse.Add(weight), int64(size))
				time.Sleep(takes)
				inUse.Add(-weight)
				free()
			}
		})

		time.Sleep(2 * memory)
		for range size {
			_, err := slots.Take(t.Context(), "new", false)
			require.NoError(t, err)
		}
		assert.Len(t, slots.table.shares, 1, "the others are forgotten")
	})
}

func TestASlotThatIsPassedOnIsNeitherDoubledNorLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 3
		var inUse, given, received atomic.Int64
		slots := NewSlots(size)
		storm(t, func(ctx context.Context, consumer int, takes time.Duration) {
			var gift bool
			seat, err := slots.Sit(ctx, fmt.Sprint(consumer), &gift)
			if err != nil {
				return
			}
			defer seat.Free()
			if gift {
				received.Add(1)
			}
			assert.LessOrEqual(t, inUse.Add(1), int64(size))
			heir := Reserve(seat, 4*quantum, func(*bool) bool { return true })
			time.Sleep(takes)
			inUse.Add(-1)
			if heir != nil && rand.N(4) > 0 && seat.Pass(func() { *heir = true }) {
				given.Add(1)
			}
		})
		assert.Greater(t, given.Load(), int64(100))
		assert.Equal(t, given.Load(), received.Load())

		time.Sleep(2 * memory)
		for range size {
			_, err := slots.Take(t.Context(), "new", false)
			require.NoError(t, err)
		}
	})
}

func TestASlotThatIsPassedOnIsSharedByTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2000*quantum)
		defer cancel()
		var (
			slots = NewSlots(1)
			used  [2]atomic.Int64
			all   sync.WaitGroup
		)
		for i := range 6 {
			consumer := i % 2
			takes := []time.Duration{quantum, 20 * quantum}[consumer]
			all.Go(func() {
				for {
					seat, err := slots.Sit(ctx, fmt.Sprint(consumer), new(true))
					if err != nil {
						return
					}
					time.Sleep(takes)
					used[consumer].Add(int64(takes))
					Reserve(seat, time.Second, func(*bool) bool { return true })
					seat.Pass(func() {})
					seat.Free()
				}
			})
		}
		all.Wait()
		assert.InEpsilon(t, used[0].Load(), used[1].Load(), 0.1)
	})
}

func TestAPromiseOfASlotLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := NewSlots(2)
		stuck, err := slots.Sit(t.Context(), "billing", nil)
		require.NoError(t, err)
		free, err := slots.Take(t.Context(), "billing", false)
		require.NoError(t, err)

		began, waited := time.Now(), make(chan time.Duration)
		go func() {
			_, err := slots.Sit(t.Context(), "billing", new(true))
			assert.NoError(t, err)
			waited <- time.Since(began)
		}()
		synctest.Wait()
		require.NotNil(t, Reserve(stuck, time.Second, func(suits *bool) bool { return *suits }))
		free()
		require.Equal(t, time.Second, <-waited)
		require.False(t, stuck.Pass(t.Fail))
	})
}

// A slot cannot wait long for a message that may never come. So what counts is the gap between a
// quick consumer's messages, and not how long they take.
func TestOneSlotWaitsOnlyForAMessageThatComesSoon(t *testing.T) {
	const slowRun, window = 2 * time.Second, 2 * time.Minute
	for name, c := range map[string]struct {
		takes, gap  time.Duration
		quick, slow float64 // their parts of the time
	}{
		"a longer run": {takes: 5 * quantum, gap: quantum, quick: 0.5 * 5 / 6, slow: 0.5},
		"a longer gap": {takes: quantum, gap: maxLinger - quantum, quick: 0.5 / 5, slow: 0.5},
		"too long":     {takes: 5 * quantum, gap: maxLinger + quantum, quick: 0.024, slow: 0.95}, // one message for each slow run
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), window)
				defer cancel()
				slots := NewSlots(1)
				var all sync.WaitGroup
				consume := func(consumer string, takes, gap time.Duration, used *atomic.Int64) {
					for {
						free, err := slots.Take(ctx, consumer, false)
						if err != nil {
							return
						}
						time.Sleep(takes)
						used.Add(int64(takes))
						free()
						time.Sleep(gap)
					}
				}
				var quick, slow atomic.Int64
				all.Go(func() { consume("quick", c.takes, c.gap, &quick) })
				for range 2 {
					all.Go(func() { consume("slow", slowRun, 0, &slow) })
				}
				all.Wait()
				assert.InEpsilon(t, c.quick, float64(quick.Load())/float64(window), 0.1)
				assert.InEpsilon(t, c.slow, float64(slow.Load())/float64(window), 0.1)
			})
		})
	}
}

func TestRoomIsNeitherExceededNorLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held atomic.Int64
		room := NewRoom(120)
		tenants := []*Tenant{room.Join(), room.Join(), room.Join()}
		storm(t, func(ctx context.Context, consumer int, takes time.Duration) {
			if amount := rand.Int64N(100); tenants[consumer].Hold(ctx, amount) == nil {
				assert.LessOrEqual(t, held.Add(amount), int64(120))
				time.Sleep(takes)
				held.Add(-amount)
				tenants[consumer].LetGo(amount)
			}
		})
		for i, amount := range []int64{100, 10, 10} {
			require.NoError(t, tenants[i].Hold(t.Context(), amount))
		}
	})
}

func TestSmallRequestsDoNotStarveALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := NewRoom(80)
		small, large := room.Join(), room.Join()
		go func() {
			for small.Hold(t.Context(), 1) == nil {
				time.AfterFunc(time.Second, func() { small.LetGo(1) })
			}
		}()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		require.NoError(t, large.Hold(ctx, 1000))
	})
}

func TestSlotsAreOverbookedOnlyWhileAllWorkIsQuick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := NewSlots(2)
		slots.Overbook(2)
		take := func(consumer string) func() {
			free, err := slots.Take(t.Context(), consumer, false)
			require.NoError(t, err)
			return free
		}
		assert.Equal(t, 2, slots.Room("quick"), "it has yet to run")
		take("quick")()
		held := []func(){take("quick"), take("quick"), take("quick"), take("quick")}

		// A slow consumer waits until the others are within the size, and they do not overtake it.
		started := make(chan string, 2)
		for _, consumer := range []string{"quick", "slow"} {
			go func() {
				defer take(consumer)()
				started <- consumer
				time.Sleep(longRun)
			}()
			synctest.Wait()
		}
		assert.Equal(t, 2, slots.Room("quick"))
		held[0]()
		held[1]()
		synctest.Wait()
		assert.Empty(t, started)
		held[2]()
		assert.Equal(t, "slow", <-started)
		held[3]()

		time.Sleep(2 * longRun)
		assert.Equal(t, 4, slots.Room("quick"))
		assert.Equal(t, 2, slots.Room("slow"))
	})
}
