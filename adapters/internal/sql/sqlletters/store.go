// Package sqlletters keeps letters in a SQL store's schema.
package sqlletters

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/reports"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// store implements [letters.Store] and [letters.Registry].
type store struct{ db *engine.Store }

// Hold returns the handle that a public store on db embeds.
func Hold(db *engine.Store) letters.Handle {
	leases, _ := engine.NewLeases(db, dedup.LeaseConfig{}) // the defaults are valid
	return letters.Hold(letters.Backend{
		Letters: store{db}, Pool: db, Reports: reports.Of(db), Registry: store{db}, Transactions: db, Leases: leases, Steps: db, Batches: db,
	})
}

// session is an exchange about letters.
type session struct{ *engine.Exchange }

func (s store) read(ctx context.Context, doing string, fn func(*session)) error {
	return s.session(ctx, s.db.Read, doing, fn)
}

// write runs fn again after a deadlock, so fn must start its results afresh.
func (s store) write(ctx context.Context, doing string, fn func(*session)) error {
	return s.session(ctx, s.db.WriteThroughConflicts, doing, fn)
}

// access is [engine.Store.Read] or [engine.Store.WriteThroughConflicts].
type access func(ctx context.Context, doing string, fn func(*engine.Exchange)) error

// session bounds the whole exchange, from the wait for a connection to the commit,
// so that a database which stalls is as unavailable as one that refuses.
func (s store) session(ctx context.Context, through access, doing string, fn func(*session)) error {
	bounded, cancel := context.WithTimeout(ctx, engine.Timeout)
	defer cancel()
	err := through(bounded, doing, func(x *engine.Exchange) { fn(&session{x}) })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && !errors.Is(err, dedup.ErrUnavailable) {
		return fmt.Errorf("%w: %w", dedup.ErrUnavailable, err)
	}
	return err
}

// list returns the argument of {in}. It is never nil, which a driver may send as NULL.
func list(ids []int64) engine.IDs { return append(engine.IDs{}, ids...) }

// after matches the rows whose columns, taken in order, exceed the placeholders from $first on.
func (s *session) after(first int, columns ...string) string {
	values := make([]string, len(columns))
	for i := range values {
		values[i] = fmt.Sprint("$", first+i)
	}
	if s.Own().Letters.SeeksRows {
		return `(` + strings.Join(columns, ", ") + `) > (` + strings.Join(values, ", ") + `)`
	}
	var (
		ranges []string
		equal  string
	)
	for i, column := range columns {
		ranges, equal = append(ranges, equal+column+` > `+values[i]), equal+column+` = `+values[i]+` AND `
	}
	return `(` + strings.Join(ranges, " OR ") + `)`
}

// notNull keeps an empty value from being NULL.
func notNull(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

func errorBytes(text string) []byte { return []byte(text[:min(len(text), letters.MaxErrorSize)]) }

func orderingKeyBytes(key string) []byte {
	return []byte(key[:min(len(key), letters.MaxOrderingKeySize)])
}
