package txstore

import (
	"context"
	"errors"
)

const isReadOnlyNow = `current_setting('transaction_read_only') = 'on'`

var errReadOnly = errors.New("the connection is read-only: is this a replica?")

func isReadOnly(err error) bool {
	return errors.Is(err, errReadOnly) || SQLState(err) == "25006"
}

// Spoils reports an error after which a driver must close the connection. One to a
// primary that has become a replica is in good order, and a pool would keep it.
func Spoils(err error) bool {
	return err != nil && (isReadOnly(err) || errors.Is(err, ErrWaitCanceled))
}

// onPrimary repeats try while it meets read-only connections, until those that were
// idle in the pool are gone and a new one has had its chance.
func (s *Store) onPrimary(try func() error) error {
	err := try()
	if err == nil || !isReadOnly(err) {
		return err
	}
	for left := s.driver.Capacity().Idle + 1; left > 0 && isReadOnly(err); left-- {
		err = try()
	}
	return err
}

func (s *Store) read(ctx context.Context, fn func(Querier) error) error {
	return s.onPrimary(func() error { return s.driver.Read(ctx, fn) })
}

// write is [Driver.Write], durable and with a limit on idling. It calls fn only on a
// connection that takes writes.
func (s *Store) write(ctx context.Context, fn func(Querier) error) error {
	if s.schema.dialect == SQLite {
		return s.driver.Write(ctx, fn)
	}
	return s.onPrimary(func() error {
		return s.driver.Write(ctx, func(q Querier) error {
			if err := s.prepareToWrite(ctx, q); err != nil {
				return err
			}
			return fn(q)
		})
	})
}

func (s *Store) prepareToWrite(ctx context.Context, q Querier) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	setup := s.limitOwnIdling()
	setup.SQL += `, ` + s.durably() + `, ` + isReadOnlyNow

	var readOnly bool
	if err := QueryRow(ctx, q, setup, new(*string), new(bool), &readOnly); err != nil || !readOnly {
		return err
	}
	return errReadOnly
}
