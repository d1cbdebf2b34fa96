package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	workers = 2

	// patience is how long the demo waits for something that should be quick.
	patience = 30 * time.Second
)

// A round is the script, played once to workers of one mode.
type round struct {
	*stage
	worker worker
	kills  atomic.Int64 // those that landed while work remained
}

func playRound(ctx context.Context, s *stage, script script, mode mode) (result, error) {
	if err := resetTables(ctx, s.db); err != nil {
		return result{}, err
	}
	dir, err := os.MkdirTemp(s.bank.Dir, "failures")
	if err != nil {
		return result{}, err
	}
	r := &round{stage: s, worker: worker{Mode: mode, Endpoint: s.sqs.URL(), Bank: s.bank, Failures: failures(dir)}}
	if err := r.send(script.sends); err != nil {
		return result{}, err
	}
	if err := r.drain(ctx, script.fuses); err != nil {
		return result{}, err
	}

	found, auditErr := audit(ctx, s.db, script.credits)
	failed, countErr := r.worker.Failures.count()
	return result{mode: mode, kills: int(r.kills.Load()), failures: failed, findings: found}, errors.Join(auditErr, countErr)
}

// drain runs the workers until the queue is empty, and returns once they are gone.
func (r *round) drain(ctx context.Context, fuses []fuse) error {
	unlit := make(chan fuse, len(fuses))
	for _, f := range fuses {
		unlit <- f
	}
	close(unlit)
	total := r.remaining()
	show := newProgress(r.worker.Mode, total)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() error {
			for ctx.Err() == nil {
				if err := r.runWorker(ctx, <-unlit); err != nil && ctx.Err() == nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		if err := r.awaitEmpty(ctx, func(left int) { show(total-left, r.kills.Load()) }); err != nil {
			return err
		}
		stop()
		return nil
	})
	return group.Wait()
}

// runWorker starts a worker process, and kills it when the fuse has burnt down.
// With the zero fuse, the worker lives until ctx ends.
func (r *round) runWorker(ctx context.Context, fuse fuse) error {
	process, announcements, err := r.startWorker(ctx, r.worker)
	if err != nil {
		return err
	}
	if !fuse.burn(announcements) {
		return errors.Join(errors.New("a worker stopped by itself"), process.Wait())
	}
	if err := process.Process.Kill(); err != nil { // SIGKILL
		return err
	}
	_ = process.Wait() // it reports the kill
	if r.remaining() > 0 {
		r.kills.Add(1)
	}
	return nil
}

// burn reports false if the announcements end first.
func (f fuse) burn(announcements io.Reader) bool {
	lines := bufio.NewScanner(announcements)
	for n := 1; lines.Scan(); n++ {
		if n == f.deliveries {
			time.Sleep(f.delay)
			return true
		}
	}
	return false
}
