// Package sqlstore keeps keys in PostgreSQL, MySQL or SQLite, in the transaction that the
// handler writes through, using database/sql. It imports no driver, and is tested with
// pgx's stdlib, go-sql-driver/mysql and modernc.org/sqlite.
//
// A handler gets that transaction from [Tx]. It suits sqlc and GORM as it is, and sqlx
// through [Transaction.Unwrap]. Writes that go through the *sql.DB are not covered.
// docs/stores.md is the guide.
//
// On PostgreSQL the tables are the same as those of pgxstore, and the two can be used side
// by side. That package describes connections, time limits, durability and migrations for
// both. If the *sql.DB has no limit, the store keeps no connection free. So if it comes from
// stdlib.OpenDBFromPool, give SetMaxOpenConns the pool's size.
//
// # Passing a connection on
//
// On PostgreSQL and MySQL, while calls overlap, the store passes a connection from one commit
// straight to the next call, for up to 250 milliseconds. With lib/pq and go-sql-driver/mysql it
// then keeps up to 32 statements prepared, unless interpolateParams is set or lib/pq goes
// through a pooler. The connection goes back to the pool when no call comes for 10 milliseconds,
// when the pool has none left, and after a handler that fails or prepares a statement.
//
// With pgx's driver and a pool that has a limit, the commit also carries the next call's claim,
// as it does in package pgxstore.
//
// Nothing is passed on where a connection may be prepared for each caller: with a wrapped driver
// or connector, stdlib.OptionResetSession or stdlib.OpenDBFromPool.
//
// # MySQL and MariaDB
//
// The tables are in the database that the data source name gives, so every replica must
// name the same one. A [Config.Schema] has up to 40 characters. The store works with any
// parseTime, loc, multiStatements, clientFoundRows, sql_mode, time zone and character set.
// It refuses a server with binlog_format=STATEMENT, and heeds read_only even for a user who
// could write in spite of it. It refuses tables of its own that are not InnoDB, even with
// AllowDataLoss, since those cannot roll back. IdleTimeout is rounded up to seconds.
//
// InnoDB can roll a transaction back and go on, or commit one early. The store guards a
// handler against both:
//
//   - After a deadlock, its later statements fail, and it runs again.
//   - After a failed statement, or a wait for a lock that timed out, its later statements
//     fail, and nothing commits.
//   - DDL, TRUNCATE, LOCK TABLES, BEGIN and USE are not sent, and nothing commits. Temporary
//     tables are allowed.
//   - A DO that fails is an error on MariaDB too, although the server reports success. A query
//     in which another statement follows a DO is not sent.
//   - A procedure that commits may keep the key and part of the work. The key records that, even
//     if the connection or the process is lost. Each later delivery fails permanently, and
//     Lookup leaves the key out. Check what is missing. Then finish the work yourself, or undo
//     it, run `oncemill keys forget --yes`, and replay.
//   - A write to a table that cannot roll back, such as one in MyISAM, is not sent, and nothing
//     commits. The store lists those tables of its database once a minute.
//   - A write to such a table through a trigger, view, routine or join, or in another database,
//     is a permanent error if a rollback follows, since another run would write again. Only a
//     live connection can report that. After an interrupted statement or a crash, the write is
//     repeated.
//
// If a handler's context ends during a statement, the driver closes the connection. The key
// stays taken until the server has finished that statement.
//
// While it has a connection, the store changes that session's isolation level, autocommit
// and wait_timeout, and then puts them back. It closes a connection that USE has left in
// another database. It also releases all the session's GET_LOCK locks when the transaction
// ends, so a lock that must last longer needs a *sql.Conn of its own. Copies of one event
// wait for each other on such a lock, which keeps them from deadlocking. A proxy must
// therefore keep a client's session on one connection to the server.
//
// A statement must fit in max_allowed_packet. A result can be that size less 16 KiB, up to
// 16 MiB. A message whose dead letter does not fit stays at its broker, and the Worker goes
// on with others.
//
// MySQL commits each CREATE TABLE by itself, so a migration records its version last, and
// its other statements can run again. After an interruption, call [Store.Migrate] again, or
// export [MigrationSQL] from the newest version in the table migrations. To send that script
// whole through the driver, set multiStatements=true.
//
// # SQLite
//
// Several processes on one machine may share a file. Their handlers take turns, since SQLite
// has one writer at a time. A handler that waits longer than Wait for its turn fails with
// [dedup.ErrInProgress], whatever its key. A frozen writer blocks all others until it is
// resumed or killed.
//
// The store commits with synchronous=EXTRA, which in WAL mode is FULL. It refuses
// journal_mode=MEMORY on a file unless [Config.AllowDataLoss] is set. It always refuses
// journal_mode=OFF, which cannot roll back. A :memory: database works for as long as it
// lasts.
//
// After an interrupt or a full disk, SQLite can roll back by itself and then commit each
// later statement on its own. The transaction refuses those statements. For a *sql.Stmt or
// the raw *sql.Tx, that needs modernc's commit hook, which a wrapped or different driver
// does not offer. A handler that ignores an error from a *sql.Stmt, *sql.Rows or the raw
// *sql.Tx commits its other writes.
package sqlstore
