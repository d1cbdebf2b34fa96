package engine

import (
	"context"
	"io/fs"
	"time"
)

// Dialect is a kind of database. Each is a package with all of its own SQL, error
// codes and migrations. Its methods may be called concurrently.
type Dialect interface {
	// SQL is asked once for each store.
	SQL(Options) SQL

	// Classify returns 0 for nil, and for an error that is not this database's.
	Classify(error) Fault

	// Inspect says what the database's settings and the role's rights make it fit for,
	// or fails if that is nothing. The tables may not exist.
	Inspect(context.Context, Querier, Options) (Finding, error)

	// PrepareWrite comes first in each of the store's own transactions. It makes sure
	// that the connection takes writes, that the commit will be durable, and that a
	// frozen process will not keep the locks.
	PrepareWrite(context.Context, Querier, Options) error
}

// SQL is a dialect's own text. All of it may use the macros.
type SQL struct {
	// Migrations has migrations/*.sql. Each file is one version, in the order of their
	// names, and records itself in {migrations}, last. A released file never changes. Where
	// DDL commits by itself, each other statement must be one that can run again.
	Migrations fs.FS

	// Macros has the text for each {name} or {name argument}, with @ for the argument.
	// Any other {name} stands for {table name}.
	//
	//	{table x}       one of the store's tables, indexes or functions
	//	{now}           the database's clock
	//	{now+$1}        that, plus an argument in microseconds
	//	{duration x}    a number of microseconds, to add to a time
	//	{micros a - b}  the difference of two times, in microseconds
	//	{bytes $1}      an argument of bytes, where nothing else gives its type
	//	{bigint $1}     the same for a number
	//	{div}           divides whole numbers, and drops the rest
	//	{in $1}         asks whether a number is in an argument of [IDs]
	//	{limit $1}      ends a query that is to follow an index, and stop after so many rows
	//	{by x}          follows a table, and names the index to go by, where the planner needs to be told
	//	{open}          matches an open letter, in words that suit the indexes; so do {closed} and {owed}
	//	{or_update a}   follows an INSERT into a table whose only key is a, and starts the assignments to a row that exists
	//	{for_update}    locks the rows of a query
	//	{materialized}  has a WITH query run once, before the rest
	//	{counted}       ends the SET of an update to leases, runs or steps, so that a row counts as affected even if it stays the same
	//	{durably}       a condition that is true, and makes its transaction's commit durable
	//	{impatiently}   a condition that is true, and has its statement give up on a lock within a second
	//	{confirming x}  a column for a query that reads the table of keys x as "found": it
	//	                is true if the row is durable only once the transaction has committed
	Macros map[string]string

	// Bind is for a database that does not take arguments as $1, $2 and so on. It rewrites a statement.
	Bind func(Statement) Statement

	// Split is for a database that takes one statement at a time. It cuts up a migration.
	Split func(script string) []string

	// Hurry is for a database where {impatiently} can do nothing. It does the same for the rest of its exchange.
	Hurry string

	// Claim inserts the key in $1 to $3, with the fingerprint $4 and $5 microseconds of
	// retention, and returns processed_at, or no row if the key exists. If it has a $6,
	// that is how many milliseconds it may wait for a copy.
	Claim string

	// Committing is for a database that can show a key before it is durable, where Claim waits that out.
	// It returns whether the commit of the key in $1 to $3 may still be under way.
	Committing string

	// CreateSchema comes before the first migration. CountMigrationTables returns 1 if
	// the schema named $1 has {migrations}, or else 0.
	CreateSchema, CountMigrationTables string

	// Lock takes the lock $1 until the commit, and TryLock returns whether it could
	// without waiting. Both are empty if writers take turns anyway.
	Lock, TryLock string

	Keys KeySQL

	// Identify returns the dialect's name and the database's, which may be a file's path.
	Identify string

	// EstimateKeys guesses at the rows of {processed_events}, without reading them.
	EstimateKeys string

	LongestSchema int // if [Options.Schema] must be shorter than usual

	MicroTimes   bool // times are microseconds since 1970, and not a type of the database's
	LoneWrites   bool // [Driver.Read] may run statements that write
	LimitsIdling bool // the server enforces [Options.IdleTimeout]

	Group  *GroupSQL // nil without group commit
	Outbox Outbox

	Letters LetterSQL
}

// GroupSQL is the SQL of a transaction that handlers share.
type GroupSQL struct {
	// Begin bounds waits for a lock and statements, and keeps handlers from committing.
	Begin func(lock, statement time.Duration) []Statement

	// Claim inserts keys of the consumer $1 and the scope $2, given as arrays of IDs,
	// fingerprints and retentions. For each it may return the ID, whether it is a duplicate,
	// processed_at, fingerprint, result, and what {confirming} would.
	Claim string

	// End lets the transaction commit, durably, and fails if a handler has ended it.
	End []string
}

// Fault is a set of things that an error says.
type Fault uint

// The faults.
const (
	Conflict   Fault = 1 << iota // a serialization failure or a deadlock
	Contention                   // that, or a timeout that other transactions may have caused
	Locked                       // a wait for a lock ran out of time
	Stopped                      // the server stopped a statement over one of its own limits
	Expelled                     // the server ended the session, whose transaction took too long or sent too much
	Outage                       // any message would have met it, as with a full disk
	Unreached                    // a connection failed, though perhaps one to a further server
	Replica                      // the connection is read-only or in the wrong database, and a new one may not be
)

// Is reports whether f has any of faults.
func (f Fault) Is(faults Fault) bool { return f&faults != 0 }
