// Package pgxstore keeps keys in PostgreSQL, in the transaction that the handler writes
// through, using pgx.
//
// A handler gets that transaction from [Tx]. It can also [Queue] statements whose results
// it does not need, which then cost no round trip of their own. Writes that go through the
// pool are not covered. docs/stores.md is the guide. What follows also holds for package
// sqlstore, unless that says otherwise.
//
// The store is tested with pgx's cached statements, and with its modes exec and
// simple_protocol. A [Config.Schema] is 1 to 63 ASCII letters, digits, "_" or "-".
//
// # Connections
//
// Handlers get all of a pool's connections but one, however many stores share the pool.
// Other handlers wait for as long as their contexts allow. The free connection serves dead
// letters, health checks, and handlers that also use the pool.
//
// A handler can wait for itself, until its timeout, if it:
//
//   - uses a pool that has only one connection;
//   - needs two more connections at once, as when it queries the pool while reading rows
//     from it;
//   - calls another store on the same pool without passing its context, as through an HTTP
//     request to its own process.
//
// Give such work a second pool.
//
// # Chained transactions
//
// When a message is waiting for a connection, this store sends its BEGIN and its claim along
// with the previous message's COMMIT. That saves a round trip, also through PgBouncer. If the
// early claim meets a lock, it gives up after 5 milliseconds and the message starts afresh.
// A connection goes back to the pool every 250 milliseconds,
// or when its current message ends if that is later.
//
// A pool with PrepareConn, BeforeAcquire or AfterRelease is never chained, since each message
// must get its own preparation. If a handler sets a role that may not use the store's schema,
// it may run a second time, and the store then stops chaining.
//
// # Errors and time limits
//
// Only a failure on the store's own connection is [dedup.ErrUnavailable]. A handler's error
// is the handler's failure, even if it says that another database is down.
//
// The store's own statements time out after 30 seconds. A claim that meets a locked table
// gets its Wait on top, and a statement for a lease gets 10 seconds.
//
// A handler that ignores an error from the driver itself, such as a context that had
// already ended, commits its other writes, since PostgreSQL never saw that statement.
//
// # Frozen processes
//
// A process that freezes, or a host that vanishes, leaves its transactions open. PostgreSQL
// ends each after [Config.IdleTimeout] without a statement, or after 30 seconds at most for
// a group or for the store's own work. Until then, each copy of the event holds a connection
// for its Wait and fails with [dedup.ErrInProgress].
//
// A transaction that waits for a lock is not idle. So if a frozen process has three
// transactions waiting for one row, the row can stay locked for three times IdleTimeout.
//
// # Durability
//
// Where synchronous_commit is off or local, the store commits with on. It leaves
// remote_write, on and remote_apply alone, and leaves the session as it found it. A handler
// that runs SET LOCAL synchronous_commit decides for its own message.
//
// A commit that stops waiting for a synchronous standby is visible on the primary, although
// a failover can still lose it. So where synchronous_standby_names is set, a duplicate and a
// Lookup lock the key's row and commit, which waits for the standby too. While the standby
// is stalled they fail with [dedup.ErrUnavailable] after 30 to 40 seconds. Without a standby
// they write nothing.
//
// If that wait is cancelled, as by pg_cancel_backend, PostgreSQL reports success with a
// warning. The store turns it into [dedup.ErrOutcomeUnknown]. Under sqlstore with a wrapped
// driver, or one that is not pgx's, the store cannot see the warning: end such sessions with
// pg_terminate_backend instead.
//
// # Migrations
//
// [Store.Migrate] applies each missing version in a transaction of its own, under a lock.
// The store checks the schema on first use, after a failed claim, and in [Store.Check].
// Until the schema is up to date, every message fails with [dedup.ErrUnavailable].
//
// Each row of the table migrations has a version and an oldest_code, which is the lowest
// version that a release must know to use the schema. So far that is always 1. A release
// that is too old fails with "upgrade oncemill" from its next check.
package pgxstore
