//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/oncemill/oncemill/internal/testkit"
)

const (
	// Every other seat has group commit.
	fleetSize = 4

	// The workers in the first seats are never ended, so that their leaks add up.
	veterans = 2
)

// A seat is a place for one worker after another, with its own proxies.
type seat struct {
	sync.Mutex // held by the fault that has the seat

	job                   workerJob
	log                   string
	database, sqs, pubSub *testkit.Proxy
	worker                *process
	databaseUp            *sync.RWMutex // the campaign's

	all atomic.Pointer[[]*process] // that ever sat here; it can be read without the lock
}

func workerName(seat int) string { return fmt.Sprint("worker-", seat) }

func (c *campaign) addSeat() (err error) {
	n := len(c.seats)
	name := workerName(n)
	s := &seat{log: c.log(name), databaseUp: &c.databaseUp}
	s.all.Store(new([]*process))
	c.seats = append(c.seats, s)
	if s.database, err = c.dialect().proxy(c.server.Addr()); err != nil {
		return err
	}
	if s.sqs, err = testkit.NewTCPProxy(c.sqs.status().Addr); err != nil {
		return err
	}
	if s.pubSub, err = testkit.NewTCPProxy(c.pubSub.status().Addr); err != nil {
		return err
	}
	s.job = workerJob{
		Name: name, Store: c.kind, Guard: c.guard, Seed: c.seed + uint64(n)<<32, MaxGroup: n % 2 * 32,
		Database: s.database.Addr(), SQS: s.sqs.Addr(), PubSub: s.pubSub.Addr(), Dependency: c.dependency(),
	}
	return nil
}

// fill starts workers until one gets going, as a supervisor would. None can while the database is down.
func (s *seat) fill(ctx context.Context) error {
	s.vacate()
	return untilExcused(ctx, s.job.Name+" to start", s.databaseIsDown, func() (bool, error) {
		switch {
		case s.worker == nil:
			s.job.Seed++
			var err error
			if s.worker, err = startChild(job{Worker: &s.job}, s.log); err == nil {
				s.all.Store(new(append(*s.all.Load(), s.worker)))
			}
			return false, err
		case !closed(s.worker.exited):
			return s.worker.status().Counts[ready] > 0, nil
		case s.worker.cmd.ProcessState.ExitCode() != exitNotStarted:
			return false, errors.New(s.worker.cmd.ProcessState.String())
		default:
			s.vacate()
			return false, nil
		}
	})
}

func (s *seat) databaseIsDown() bool {
	up := s.databaseUp.TryRLock()
	if up {
		s.databaseUp.RUnlock()
	}
	return !up
}

// vacate kills the worker, if it still runs.
func (s *seat) vacate() {
	if s.worker != nil {
		s.worker.kill()
		s.worker = nil
	}
}

// alive fails if the worker has ended by itself.
func (s *seat) alive() error {
	if closed(s.worker.exited) {
		return fmt.Errorf("%s ended by itself: %v", s.job.Name, s.worker.cmd.ProcessState)
	}
	return nil
}

// retire has the worker drain and exit.
func (s *seat) retire(ctx context.Context) error {
	if err := s.alive(); err != nil {
		return err
	}
	s.worker.signal(syscall.SIGTERM)
	if err := untilClosed(ctx, s.job.Name+" to drain", s.worker.exited); err != nil {
		return err
	}
	if state := s.worker.cmd.ProcessState; !state.Success() {
		return fmt.Errorf("%s did not stop cleanly: %v", s.job.Name, state)
	}
	return nil
}

func (s *seat) close() {
	s.vacate()
	for _, proxy := range []*testkit.Proxy{s.database, s.sqs, s.pubSub} {
		if proxy != nil {
			proxy.Close()
		}
	}
}

// takeSeat locks the first free one of seats, counting from pick.
func takeSeat(ctx context.Context, seats []*seat, pick int) (*seat, error) {
	for ; ctx.Err() == nil; sleep(ctx, tick) {
		for i := range seats {
			if s := seats[(pick+i)%len(seats)]; s.TryLock() {
				return s, nil
			}
		}
	}
	return nil, context.Cause(ctx)
}
