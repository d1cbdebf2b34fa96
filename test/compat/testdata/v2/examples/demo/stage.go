package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/awssqs/sqstest"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/local"
)

const queue = "credits"

// A stage is what the rounds share: a queue, a bank, and the janitor who clears
// the bank away.
type stage struct {
	sqs     *sqstest.Server
	bank    bank
	db      *sql.DB
	janitor *janitor
}

// onStage sets a stage, calls play, and leaves nothing behind.
func onStage(ctx context.Context, postgresURL string, play func(*stage) error) (err error) {
	name := "oncemill_demo_" + strings.ToLower(rand.Text()[:10])
	s := &stage{bank: bank{Dir: filepath.Join(os.TempDir(), name), PostgresURL: postgresURL, Schema: name}}
	if s.db, err = s.bank.open(); err != nil {
		return err
	}
	if postgresURL != "" {
		// The janitor would find out too, but cannot be interrupted.
		if err := s.db.PingContext(ctx); err != nil {
			return errors.Join(err, s.db.Close())
		}
	}
	if s.janitor, err = startJanitor(s.bank); err != nil {
		return errors.Join(err, s.db.Close())
	}
	defer func() { err = errors.Join(err, s.db.Close(), s.janitor.dismiss()) }()

	if s.sqs, err = local.SQS(queue, receiptQueue); err != nil {
		return err
	}
	defer s.sqs.Close()
	return play(s)
}

func (s *stage) send(credits []credit) error {
	messages, err := messagesFor(credits)
	if err != nil {
		return err
	}
	publisher, err := awssqs.NewPublisher(s.sqs.Client(), awssqs.PublisherConfig{})
	if err != nil {
		return err
	}
	defer publisher.Close()
	return publisher.Publish(queue, messages...)
}

// remaining counts the messages that have not been deleted, whether they wait,
// are being handled, or are still hidden on behalf of a dead worker.
func (s *stage) remaining() int { return s.remainingIn(queue) }

func (s *stage) remainingIn(queue string) int {
	depth := s.sqs.Depth(queue)
	return depth.Visible + depth.InFlight + depth.Delayed
}

// awaitEmpty calls progress each time that the queue has shrunk.
func (s *stage) awaitEmpty(ctx context.Context, progress func(left int)) error {
	return awaitNone(ctx, "messages in the queue", func() (int, error) { return s.remaining(), nil }, progress)
}

// awaitNone waits for a count to reach 0, for as long as it goes on falling.
func awaitNone(ctx context.Context, what string, count func() (int, error), progress func(left int)) error {
	left, err := count()
	for fell := time.Now(); left > 0 && err == nil; {
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
		var now int
		if now, err = count(); now < left {
			left, fell = now, time.Now()
			progress(left)
		} else if time.Since(fell) > patience {
			return fmt.Errorf("stuck at %d %s for %v", left, what, patience)
		}
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// startWorker returns a process that is killed when ctx ends, and its output.
func (s *stage) startWorker(ctx context.Context, w worker) (*exec.Cmd, io.Reader, error) {
	process, err := job{Worker: &w}.command(ctx)
	if err != nil {
		return nil, nil, err
	}
	process.Stderr = s.janitor.line
	if _, err := process.StdinPipe(); err != nil { // see doJob
		return nil, nil, err
	}
	output, err := process.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	return process, output, process.Start()
}

// A job makes this program a worker or the janitor. It travels in the
// environment, since ps would show a password among the arguments.
type job struct {
	Worker  *worker
	Janitor *bank
}

const jobVariable = "ONCEMILL_DEMO_JOB"

func (j job) command(ctx context.Context) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	process := exec.CommandContext(ctx, self)
	process.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	return process, nil
}

func doJob(encoded string) error {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return fmt.Errorf("reading %s: %w", jobVariable, err)
	}
	if j.Janitor != nil {
		return lookAfter(*j.Janitor)
	}

	// A worker's standard input ends when the demo does, however it dies.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	slog.SetLogLoggerLevel(slog.LevelError) // or each duplicate would get a line
	return j.Worker.run(context.Background())
}
