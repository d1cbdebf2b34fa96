package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// Batcher is a [Driver] that can claim many keys in one transaction.
type Batcher interface {
	// BeginBatch is [Attempt.Begin] for tx, which is from [Driver.NewAttempt]. It does not commit.
	BeginBatch(ctx context.Context, tx Attempt, claim *BatchClaim) error
}

// Spoilable is an [Attempt] whose handler may make writes that no rollback undoes.
type Spoilable interface {
	// Lasting returns a permanent error if it has.
	Lasting() error
}

// BatchClaim is what a batch starts with. A driver runs [BatchClaim.All] and gives its rows to
// Answer, or on a database without groups runs each of [BatchClaim.Each].
type BatchClaim struct {
	Options Options

	// Wait bounds the wait for a lock on the whole database.
	Wait time.Duration

	store   *Store
	reqs    []dedup.Request
	records []dedup.Record
	places  map[string]int // by ID

	id          []byte
	record      dedup.Record
	unconfirmed bool
	columns     []any
}

// All returns [GroupSQL.Claim] for the batch's keys. It is not bound: see [KeysOf].
func (c *BatchClaim) All() Statement {
	n, lane := len(c.reqs), c.reqs[0].Key
	keys := GroupKeys{Consumer: lane.Consumer, Scope: []byte(lane.Scope), IDs: make([][]byte, n), Fingerprints: make([][]byte, n), Retentions: make([]int64, n)}
	c.places = make(map[string]int, n)
	for i, req := range c.reqs {
		keys.IDs[i], keys.Fingerprints[i], keys.Retentions[i] = []byte(req.Key.ID), req.Fingerprint, req.Retention.Microseconds()
		c.places[req.Key.ID] = i
	}
	c.columns = []any{&c.id, &c.record.Duplicate, (*Time)(&c.record.ProcessedAt), &c.record.Fingerprint, &c.record.Value, &c.unconfirmed}
	return Statement{c.store.schema.Statement(c.store.schema.own.Group.Claim).SQL, keys.args()}
}

// Answer reads a row of All. A duplicate whose answer takes a commit, or is an error, is left for a call of its own.
func (c *BatchClaim) Answer(row Row) error {
	err := row.Scan(c.columns...)
	if err == nil && !c.unconfirmed && !IsTorn(c.record) {
		c.records[c.places[string(c.id)]] = c.record
	}
	return err
}

// Each has run see to the claim of one key after another.
func (c *BatchClaim) Each(run func(*Claim) error) error {
	for i, req := range c.reqs {
		claim := c.store.claim(req)
		if err := run(claim); err != nil {
			return err
		}
		if !claim.MustCommit() {
			c.records[i] = claim.record
		}
	}
	return nil
}

// Witness returns the claim of one key that the batch has got, or nil. Its lookup shows whether the
// transaction is still there.
func (c *BatchClaim) Witness() *Claim {
	if claimed := c.claimed(); len(claimed) > 0 {
		return c.store.claim(c.reqs[claimed[0]])
	}
	return nil
}

// Keys returns those that the batch has got.
func (c *BatchClaim) Keys() (keys []dedup.Key) {
	for _, i := range c.claimed() {
		keys = append(keys, c.reqs[i].Key)
	}
	return keys
}

func (c *BatchClaim) claimed() []int {
	claimed := make([]int, 0, len(c.records))
	for i, record := range c.records {
		if !record.Duplicate && !record.ProcessedAt.IsZero() {
			claimed = append(claimed, i)
		}
	}
	return claimed
}

// DoBatch implements [letters.Batcher]. Even a batch of one has a transaction to itself.
func (s *Store) DoBatch(ctx context.Context, reqs []dedup.Request, fn letters.BatchFunc) (records []dedup.Record, err error) {
	for i := range reqs {
		req := &reqs[i]
		if err := req.Key.Validate(); err != nil {
			return nil, err
		}
		req.Retention, req.Wait = cmp.Or(req.Retention, DefaultRetention), min(cmp.Or(req.Wait, DefaultWait), maxWait)
	}
	if err := s.ready(ctx, FitToClaim); err != nil {
		return nil, err
	}
	free, err := s.takeSlot(ctx, reqs[0].Key.Consumer)
	if err != nil {
		return nil, unavailable(ctx, "waiting for a connection", err)
	}
	defer free()

	out := untilNoConflict(ctx, func() (out outcome) {
		var ran Attempt
		run := func(ctx context.Context, claimed []int) error {
			ran = s.Running(ctx)
			return fn(ctx, claimed)
		}
		if len(reqs) > 1 {
			records, out = s.attemptBatch(ctx, reqs, run)
		} else {
			out = s.attempt(ctx, &heir{store: s, req: reqs[0]}, nil, func(ctx context.Context) (dedup.Result, error) { return dedup.Result{}, run(ctx, []int{0}) })
			records = []dedup.Record{out.record}
		}
		return unlessSpoiled(ran, out)
	})
	if out.err != nil {
		return nil, out.err
	}
	if IsTorn(records[0]) {
		return nil, ErrTorn
	}
	return records, nil
}

func unlessSpoiled(tx Attempt, out outcome) outcome {
	spoilable, ok := tx.(Spoilable)
	if !ok || spoilable.Lasting() == nil {
		return out
	}
	err := spoilable.Lasting()
	if out.err != nil {
		err = fmt.Errorf("%w; the batch had failed with: %s", err, out.err.Error()) // not wrapped, or it might ask for a retry
	}
	return outcome{err: letters.LastingError{Err: err}}
}

func (s *Store) attemptBatch(ctx context.Context, reqs []dedup.Request, fn letters.BatchFunc) (_ []dedup.Record, out outcome) {
	tx, claim := s.driver.NewAttempt(), &BatchClaim{Options: s.options, Wait: reqs[0].Wait, store: s, reqs: reqs}
	err := s.onPrimary(func() error {
		claim.records, tx.run().began = make([]dedup.Record, len(reqs)), time.Now()
		return s.driver.(Batcher).BeginBatch(ctx, tx, claim)
	})
	switch {
	case s.fault(err).Is(Stopped) && ctx.Err() == nil: // a smaller claim may be within the server's limit
		return nil, outcome{err: dedup.ErrInProgress}
	case err != nil:
		return nil, s.claimFailed(ctx, err)
	}
	defer s.end(ctx, tx, &out)

	claimed := claim.claimed()
	if len(claimed) == 0 {
		return claim.records, outcome{}
	}
	result, err := s.call(ctx, tx, func(ctx context.Context) (dedup.Result, error) { return dedup.Result{}, fn(ctx, claimed) })
	if err != nil {
		return nil, outcome{err: err}
	}
	return claim.records, s.finish(ctx, tx, dedup.Record{}, reqs[claimed[0]], result)
}
