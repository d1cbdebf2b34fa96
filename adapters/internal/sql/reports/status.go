// Package reports makes a SQL store's overviews.
package reports

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/letters"
)

type reports struct{ *engine.Store }

// Of returns the reports on a store.
func Of(store *engine.Store) letters.Reports { return reports{store} }

// Each of [letters.OpenStates], in words that match its index.
const (
	isParked   = `state = 'parked' AND due_at IS NULL AND waits = false`
	isMarked   = `state = 'marked'`
	isRetrying = `state = 'parked' AND due_at IS NOT NULL AND waits = false`
	isWaiting  = `state = 'parked' AND due_at IS NULL AND waits = true`
)

// Status takes time in proportion to the consumers and the open letters, however
// many keys there are.
func (s reports) Status(ctx context.Context) (status letters.Status, err error) {
	err = s.Read(ctx, "counting keys and letters", func(x *engine.Exchange) {
		x.Query(engine.Into((*engine.Time)(&status.Now)), `SELECT {now}`)
		status.Keys, status.ExpiredKeys = countKeys(x)
		status.Consumers = consumers(x)
	})
	return status, err
}

func countKeys(x *engine.Exchange) (keys, expired int64) {
	x.Query(engine.Into(&keys, &expired), `SELECT
		(SELECT count(*) FROM (SELECT 1 FROM {processed_events} LIMIT $1) counted),
		(SELECT count(*) FROM (SELECT 1 FROM {processed_events} WHERE expires_at <= {now} ORDER BY expires_at LIMIT $2) counted)`,
		letters.CountLimit+1, letters.CountLimit)
	if keys <= letters.CountLimit {
		return keys, expired
	}

	var estimate int64
	x.Query(engine.Into(&estimate), x.Own().EstimateKeys)
	return max(keys, estimate), expired
}

// consumers returns those that have letters, workers, prune marks or keys.
func consumers(x *engine.Exchange) (consumers []letters.ConsumerStatus) {
	const query = `
		WITH lettered AS (
			SELECT consumer, count(CASE WHEN ` + isParked + ` THEN 1 END) AS parked, count(CASE WHEN ` + isMarked + ` THEN 1 END) AS marked,
				count(CASE WHEN ` + isRetrying + ` THEN 1 END) AS retrying, count(CASE WHEN ` + isWaiting + ` THEN 1 END) AS waiting,
				min(CASE WHEN ` + isParked + ` THEN parked_at END) AS oldest
			FROM {dead_letters} {by in_line} WHERE {open} GROUP BY consumer
		), running AS (
			SELECT consumer, count(*) AS workers FROM {workers} WHERE expires_at > {now} GROUP BY consumer
		), known AS (
			SELECT consumer FROM lettered UNION SELECT consumer FROM running UNION SELECT consumer FROM {prune_marks}
		)
		SELECT consumer, coalesce(workers, 0), coalesce(parked, 0), coalesce(marked, 0), coalesce(retrying, 0), coalesce(waiting, 0),
			coalesce((SELECT min(letter) FROM {dead_letters} l {by timing} WHERE l.consumer = known.consumer AND ` + isParked + ` AND parked_at = oldest), 0),
			oldest, pruned_through
		FROM known LEFT JOIN lettered USING (consumer) LEFT JOIN running USING (consumer) LEFT JOIN {prune_marks} USING (consumer)`
	found := map[string]letters.ConsumerStatus{}
	x.Query(eachName(func(name string) { found[name] = letters.ConsumerStatus{Consumer: name} }), names(x, "{processed_events}"))
	x.Query(func(row engine.Row) error {
		var c letters.ConsumerStatus
		err := row.Scan(&c.Consumer, &c.Workers, &c.Parked, &c.Marked, &c.Retrying, &c.Waiting,
			&c.Oldest, (*engine.Time)(&c.OldestParkedAt), (*engine.Time)(&c.PrunedThrough))
		found[c.Consumer] = c
		return err
	}, query)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		consumers = append(consumers, found[name])
	}
	return consumers
}

// names returns a query for the consumers in a table of keys, which reads one key of each.
func names(x *engine.Exchange, table string) string {
	if hop := x.Own().Letters.Names; hop != nil {
		return hop(table)
	}
	return `SELECT consumer FROM ` + table + ` {by PRIMARY} GROUP BY consumer`
}

func eachName(each func(string)) func(engine.Row) error {
	return func(row engine.Row) error {
		var name string
		err := row.Scan(&name)
		each(name)
		return err
	}
}

// Tallies implements [letters.Reports]. One statement sees a letter that changes its state
// once. Each order is that of an index, so that no planner reads past the limit.
func (s reports) Tallies(ctx context.Context, consumer string, limit int) (tallies []letters.Tally, err error) {
	const (
		from  = `, count(*), min(parked_at), {now} FROM (SELECT parked_at FROM {dead_letters} `
		where = ` WHERE consumer = $1 AND `
		query = `SELECT 0` + from + `{by timing}` + where + isParked + ` ORDER BY parked_at LIMIT $2) l
			UNION ALL SELECT 1` + from + `{by due}` + where + isMarked + ` ORDER BY sent_at LIMIT $2) l
			UNION ALL SELECT 2` + from + `{by timing}` + where + isRetrying + ` ORDER BY due_at LIMIT $2) l
			UNION ALL SELECT 3` + from + `{by timing}` + where + isWaiting + ` ORDER BY parked_at LIMIT $2) l`
	)
	tallies = make([]letters.Tally, len(letters.OpenStates))
	err = s.Read(ctx, "counting open letters", func(x *engine.Exchange) {
		x.Query(func(row engine.Row) error {
			var (
				i           int
				n           int64
				oldest, now time.Time
			)
			err := row.Scan(&i, &n, (*engine.Time)(&oldest), (*engine.Time)(&now))
			tallies[i] = letters.Tally{Consumer: consumer, State: letters.OpenStates[i], Letters: n}
			if n > 0 {
				tallies[i].Oldest = max(0, now.Sub(oldest))
			}
			return err
		}, query, consumer, limit)
	})
	return tallies, err
}

// HasKeys reports whether a consumer has any key of a transaction, and any of a
// lease.
func (s reports) HasKeys(ctx context.Context, consumer string) (transactional, leased bool, err error) {
	err = s.Read(ctx, "looking for a consumer's keys", func(x *engine.Exchange) {
		x.Query(engine.Into(&transactional, &leased), `SELECT
			EXISTS (SELECT 1 FROM {processed_events} WHERE consumer = $1),
			EXISTS (SELECT 1 FROM {leases} WHERE consumer = $1)`, consumer)
	})
	return transactional, leased, err
}

// Backlog implements [letters.Reports].
func (s reports) Backlog(ctx context.Context) (*letters.Backlog, error) {
	var b letters.Backlog
	err := s.Read(ctx, "measuring the outbox", func(x *engine.Exchange) {
		b.Messages, b.Oldest = x.Own().Outbox.Backlog(x, letters.CountLimit)
	})
	return &b, err
}
