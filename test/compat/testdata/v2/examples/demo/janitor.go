package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// The janitor is a process that makes the bank's directory and schema, and later
// removes them. Unlike a deferred call, it does so even if the demo is killed.
type janitor struct {
	process *exec.Cmd

	// line is the janitor's standard input, and each worker's standard error.
	// It therefore ends only when the demo and all its workers have let go.
	line io.WriteCloser
}

// startJanitor returns once the directory and the schema exist.
func startJanitor(b bank) (*janitor, error) {
	process, err := job{Janitor: &b}.command(context.Background())
	if err != nil {
		return nil, err
	}
	input, line, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	process.Stdin, process.Stderr = input, os.Stderr
	ready, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	j := &janitor{process: process, line: line}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return nil, errors.Join(errors.New("could not set up the bank"), j.dismiss())
	}
	return j, nil
}

// dismiss waits for the janitor to sweep up.
func (j *janitor) dismiss() error {
	if err := errors.Join(j.line.Close(), j.process.Wait()); err != nil {
		return fmt.Errorf("the janitor: %w", err)
	}
	return nil
}

// lookAfter is the janitor's main function.
func lookAfter(b bank) (err error) {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)

	if err := os.Mkdir(b.Dir, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.Dir)) }()
	if b.PostgresURL != "" {
		if err := administer(b, "CREATE SCHEMA "+b.Schema); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, administer(b, "DROP SCHEMA "+b.Schema+" CASCADE")) }()
	}

	fmt.Println("ready")
	_, err = io.Copy(os.Stderr, os.Stdin)
	return err
}

func administer(b bank, statement string) error {
	db, err := b.open()
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if _, err := db.ExecContext(ctx, statement); err != nil {
		return fmt.Errorf("%s: %w", statement, err)
	}
	return nil
}
