package engine

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/oncemill/oncemill/dedup"
)

var errPrunedMeanwhile = errors.New("oncemill: the key was pruned as it was being claimed")

// Claim is what an attempt starts with. A driver runs Insert and gives its row,
// if any, to Inserted. Without one it does the same with Lookup and Found,
// and then commits if MustCommit says so.
type Claim struct {
	Insert Statement

	// Wait bounds the wait for a copy. Insert may see to that itself,
	// but a lock on the whole table is met before it runs: a driver gives that
	// [Timeout] more, and the store then counts as unavailable.
	Wait time.Duration

	store      *Store
	key        dedup.Key
	record     dedup.Record
	mustCommit bool
}

// SQL fills in a template.
func (c *Claim) SQL(template string) string { return c.store.schema.Statement(template).SQL }

// Inserted reads the row of Insert.
func (c *Claim) Inserted(row Row) error {
	at := &c.record.ProcessedAt
	if c.store.schema.own.MicroTimes {
		return row.Scan((*Time)(at))
	}
	err := row.Scan(at) // pgx is slow to reach a Scanner
	*at = at.UTC()
	return err
}

// InsertedAt is Inserted for a database whose Insert has no row.
func (c *Claim) InsertedAt(at time.Time) { c.record.ProcessedAt = at.UTC() }

// Answered reports whether either statement has given a row.
func (c *Claim) Answered() bool { return !c.record.ProcessedAt.IsZero() }

// taken returns the outcome of an attempt whose claim has not got the key.
func (c *Claim) taken() (outcome, bool) {
	if !c.Answered() {
		return outcome{err: errPrunedMeanwhile}, true
	}
	return outcome{record: c.record}, c.record.Duplicate
}

// Lookup is a statement of its own so that it sees what Insert waited for.
func (c *Claim) Lookup() Statement { return c.store.schema.bind(c.store.hot.lookup, KeyArgs(c.key)) }

// Found reads the row of Lookup.
func (c *Claim) Found(row Row) error {
	r := &c.record
	r.Duplicate = true
	return row.Scan((*Time)(&r.ProcessedAt), &r.Fingerprint, &r.Value, &c.mustCommit)
}

// MustCommit reports whether the key that was found counts only once the transaction
// has committed. If not, a commit costs no more than a rollback.
func (c *Claim) MustCommit() bool { return c.mustCommit }

// hotSQL holds the statements that run for every message, filled in once.
type hotSQL struct {
	insert, lookup, keep string
	insertWaits          bool
}

func newHotSQL(schema Schema) hotSQL {
	return hotSQL{
		insert:      schema.SQL(schema.own.Claim),
		lookup:      schema.SQL(`SELECT processed_at, fingerprint, result, {confirming processed_events} FROM {processed_events} found WHERE ` + IsKey),
		keep:        schema.SQL(`UPDATE {processed_events} SET result = $4 WHERE ` + IsKey),
		insertWaits: strings.Contains(schema.own.Claim, "$6"),
	}
}

func (s *Store) claim(req dedup.Request) *Claim {
	args := KeyArgs(req.Key, req.Fingerprint, req.Retention.Microseconds(), strconv.FormatInt(req.Wait.Milliseconds(), 10))
	if !s.hot.insertWaits {
		args = args[:5]
	}
	return &Claim{Insert: s.schema.bind(s.hot.insert, args), Wait: req.Wait, store: s, key: req.Key}
}
