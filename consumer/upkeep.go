package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/wait"
)

// pruneEvery is the pause after an Endpoint has found nothing left to prune.
const pruneEvery = time.Minute

// upkeepState is what an Endpoint knows of the work that Run would do in the background. Its own
// part is called chores, and the user's tasks. One call at a time does each.
type upkeepState struct {
	choring                               *semaphore.Weighted
	hand                                  *hand
	choresAt, beatAt, prunedAt, countedAt time.Time

	tasking *semaphore.Weighted
	tasksAt time.Time
}

func newUpkeepState() upkeepState {
	return upkeepState{choring: semaphore.NewWeighted(1), hand: newHand(), tasking: semaphore.NewWeighted(1)}
}

// Upkeep runs the handler's letters that are due or are being replayed, removes expired keys, and
// calls what [Worker.AddUpkeep] was given. It returns when nothing is left to do, or else before
// the deadline of ctx. Running out of time is no error.
//
// Call it on a schedule. Otherwise that work waits for the next message.
func (e *Endpoint) Upkeep(ctx context.Context) error {
	c, end := e.e.begin(ctx)
	defer end()
	return e.e.upkeep(c)
}

func (e *endpoint) upkeep(c *call) error {
	if err := e.refresh(c, nil); err != nil {
		return err
	}

	failures := make(chan error, 1)
	work := func() {
		var err error
		if e.choring.Acquire(c.active, 1) == nil {
			err = e.doChores(c.active, c)
		}
		e.saveCounts(c)
		failures <- errors.Join(err, e.doTasks(c.admitted))
	}
	if !c.within(work) || e.stuck.Load() > 0 {
		return fmt.Errorf("consumer: handler %q: a handler or a task ignores its context, and is still running", e.Name)
	}
	return <-failures
}

// shareOfChores does them as often as Run would look for letters.
func (e *endpoint) shareOfChores(c *call) {
	if !e.choring.TryAcquire(1) {
		return
	}
	if time.Since(e.choresAt) < idlePoll {
		e.choring.Release(1)
		return
	}
	share, cancel := context.WithTimeout(c.active, c.share)
	defer cancel()
	e.logUpkeep(c, e.doChores(share, c))
}

// shareOfTasks grows with the time that the messages took, as does what they leave to do. The
// counts are saved beside it.
func (e *endpoint) shareOfTasks(c *call) {
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { e.saveCounts(c) })
	share, cancel := context.WithTimeout(c.admitted, max(c.share, time.Since(c.began)))
	defer cancel()
	e.logUpkeep(c, e.doTasks(share))
}

func (e *endpoint) logUpkeep(c *call, err error) {
	if err != nil {
		e.log.WarnContext(c.alive, "oncemill: upkeep failed, and a later call will try again", "error", err)
	}
}

// doChores starts nothing once active has ended. The caller has acquired choring, which it releases.
func (e *endpoint) doChores(active context.Context, c *call) error {
	defer e.choring.Release(1)
	defer func() { e.choresAt = wallTime() }()

	var (
		beside  sync.WaitGroup
		pruning error
	)
	beside.Go(func() {
		if pruning = e.prune(active); time.Since(e.countedAt) >= countEvery {
			e.countedAt = wallTime()
			e.gauges.look(active)
		}
	})
	err := e.runLetters(active, c)
	beside.Wait()
	if active.Err() != nil {
		return nil
	}
	return errors.Join(err, pruning)
}

func (e *endpoint) prune(ctx context.Context) error {
	if time.Since(e.prunedAt) < pruneEvery {
		return nil
	}
	for _, pruner := range storesThatAre[dedup.Pruner](e.shared) {
		if _, err := wait.Sweep(ctx, pruner.Prune); err != nil {
			return fmt.Errorf("consumer: removing expired keys: %w", err)
		}
	}
	e.prunedAt = wallTime()
	return nil
}

// runLetters has a heartbeat for as long as it holds letters, and gives back what it does not finish.
func (e *endpoint) runLetters(active context.Context, c *call) error {
	if e.letters == nil || e.gate.isShut(paused) {
		return nil
	}
	if time.Since(e.beatAt) >= heartbeatPace {
		if err := e.solo.announce(active); err != nil {
			return fmt.Errorf("consumer: %w", err)
		}
		e.beatAt = wallTime()
	}

	var beside sync.WaitGroup
	defer beside.Wait()
	running, end := context.WithCancel(c.alive)
	defer end()
	beside.Go(func() { e.solo.heartbeat(running) })

	r := &runner{processor: e.processor, life: &life{active: active, admitted: c.admitted, alive: c.alive}, unsettled: new(sync.WaitGroup), hand: e.hand}
	r.catchUp()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.alive), grace)
	defer cancel()
	return r.tidy(ctx)
}

// doTasks skips them if another call has begun and finished them meanwhile.
func (e *endpoint) doTasks(ctx context.Context) error {
	asked := time.Now()
	if len(e.owner.upkeep) == 0 || e.tasking.Acquire(ctx, 1) != nil {
		return nil
	}
	defer e.tasking.Release(1)
	if e.tasksAt.After(asked) {
		return nil
	}

	began := time.Now()
	var failures []error
	for _, t := range e.owner.upkeep {
		if err := guard(func() error { return t.run(ctx) }); err != nil && ctx.Err() == nil {
			failures = append(failures, fmt.Errorf("consumer: upkeep %q: %w", t.name, err))
		}
	}
	if len(failures) == 0 && ctx.Err() == nil {
		e.tasksAt = began
	}
	return errors.Join(failures...)
}

// keepUp stands in for the schedule, where Run is called anyway.
func (e *endpoint) keepUp(run *life) {
	for wait.Sleep(run.active, idlePoll) {
		c, end := e.begin(run.alive)
		unhook := context.AfterFunc(run.active, c.stop)
		if err := e.upkeep(c); run.active.Err() == nil {
			e.logUpkeep(c, err)
		}
		unhook()
		end()
	}
}
