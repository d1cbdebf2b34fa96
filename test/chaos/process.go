//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/oncemill/oncemill/test/internal/tether"
)

const (
	// tick is how often a condition is looked at.
	tick = 50 * time.Millisecond

	// patience bounds each wait for something that should take a few seconds.
	patience = 2 * time.Minute
)

// A process is one that the campaign started. No other is ever signalled.
type process struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	latest atomic.Pointer[status]
	exited chan struct{}
}

// start runs cmd in a process group of its own, so that Ctrl-C reaches only the
// campaign, which then ends it. Its standard error is appended to the file log.
func start(cmd *exec.Cmd, log string) (*process, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stderr = file
	cmd.SysProcAttr.Setpgid = true

	p := &process{cmd: cmd, exited: make(chan struct{})}
	p.latest.Store(&status{})
	if p.input, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		for lines, s := json.NewDecoder(output), new(status); lines.Decode(s) == nil; s = new(status) {
			p.latest.Store(s)
		}
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
	}()
	return p, nil
}

// startChild runs this program again, for a job.
func startChild(j job, log string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = []string{jobVariable + "=" + string(encoded)}
	cmd.SysProcAttr = tether.ToParent(syscall.SIGKILL)
	return start(cmd, log)
}

func (p *process) status() *status { return p.latest.Load() }

// tell and signal do nothing to a process that has exited.
func (p *process) tell(o order)            { _, _ = fmt.Fprintln(p.input, o) }
func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// kill waits until the process has gone.
func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// await waits for a status that meets a condition.
func (p *process) await(ctx context.Context, what string, met func(*status) bool) error {
	return until(ctx, what, func() (bool, error) {
		gone := closed(p.exited)
		if done := met(p.status()); done || !gone {
			return done, nil
		}
		return false, errors.New("the process ended: " + p.cmd.ProcessState.String())
	})
}

// until polls for a condition, with patience.
func until(ctx context.Context, what string, met func() (bool, error)) error {
	return untilExcused(ctx, what, func() bool { return false }, met)
}

// untilExcused is until, whose patience starts again whenever there is an excuse.
func untilExcused(ctx context.Context, what string, excused func() bool, met func() (bool, error)) error {
	for deadline := time.Now().Add(patience); ; {
		if excused() {
			deadline = time.Now().Add(patience)
		}
		switch done, err := met(); {
		case err != nil:
			return fmt.Errorf("waiting for %s: %w", what, err)
		case done:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("waited %v for %s", patience, what)
		case !sleep(ctx, tick):
			return context.Cause(ctx)
		}
	}
}

func untilClosed(ctx context.Context, what string, signal <-chan struct{}) error {
	return until(ctx, what, func() (bool, error) { return closed(signal), nil })
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// sleep reports whether all of d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
