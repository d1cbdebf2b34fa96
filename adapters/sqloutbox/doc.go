// Package sqloutbox sends a message if and only if a database transaction commits. A
// [Publisher] writes it to a table in that transaction, and a [Relay] moves it from there to
// any Watermill publisher. The store's Migrate creates the table. docs/outbox.md is the
// guide.
//
// A message is sent at least once, and every copy has the same UUID and key. A message with
// neither gets a random deduplication_id. Rolling back a savepoint takes back the messages
// published since it.
//
// # Order
//
// Messages with the same topic and ordering key (see consumer.SetOrderingKey) first reach
// the broker in the order in which their transactions committed, and within a transaction in
// the order in which they were published. Commits that overlap in time have no order between
// them. A further copy of a message can come at any later time. Messages without an ordering
// key have no order. A publisher of another library finds the ordering key in the metadata
// _oncemill_ordering_key.
//
// On PostgreSQL a deferred trigger numbers messages at the commit. After SET CONSTRAINTS ALL
// IMMEDIATE they are numbered when inserted, so take your row locks before you publish.
//
// On MySQL, Publish locks the topic and ordering key until the transaction ends. These locks
// can deadlock, when two transactions take them in opposite orders, or when several wait for
// a new key and the first rolls back. A handler then runs again, up to ten times. In a
// transaction of your own, Publish returns error 1213 and refuses further messages: roll back
// and start again. One call of Publish takes its locks in a fixed order.
//
// In two cases InnoDB locks more than that, until the transaction ends:
//
//   - A transaction that waited for a new ordering key, whose first publisher rolled back,
//     can hold up other new ordering keys.
//   - A transaction at REPEATABLE READ that rolls messages back to a savepoint holds up every
//     publisher. That is MySQL's default level, so begin your own at READ COMMITTED if they
//     use savepoints.
//
// # The relay
//
// A relay sends only what a crash or a failover cannot take back, so it sends nothing while
// a synchronous standby is stalled. It holds about 32 MiB of messages. If it is killed, up to
// 16 messages of each ordering key that it held are sent again.
//
// A message that fails is tried again after 100 to 200 milliseconds, and then at doubling
// intervals up to MaxBackoff. Retries take at most half of the relay's memory and half of
// its Concurrency. Topics take turns, so a dead topic does not delay the retries of another.
// Up to five failures a second are logged.
//
// # Tables
//
// The table outbox holds the messages that no broker has confirmed. A lane is the messages
// that must stay in order with each other.
//
//	lane                  the first 16 bytes of SHA-256(topic, NUL, ordering key); random without an ordering key
//	id                    the order within the lane; on PostgreSQL its sequence must keep CACHE 1
//	topic, uuid, payload  as published
//	ordering_key          NULL if there is none
//	metadata              encoded as in a stored result: see package internal/stored
//	created_at
//	attempts, last_error  its failed sends; the error is cut to 1,000 characters
//	seen                  true once a relay has scheduled its lane
//	provisional           on PostgreSQL: true until the commit gives it its final id
//	size                  on MySQL and SQLite: the bytes of uuid, metadata and payload
//
// MySQL and SQLite have lane in hex, and times as microseconds since 1970.
//
// The table outbox_lanes is the relays' schedule. For each lane it has the topic, when the
// lane is due (due_at), which relay has it (holder), and whether its first message has failed
// (failing). Relays rebuild what is missing from it, checking 1,000 lanes every three seconds.
// On MySQL, outbox_locks has the rows that publishers lock. Relays remove each one to two
// days after its last use.
//
// A role that publishes needs SELECT, INSERT and UPDATE on outbox. A relay's needs those and
// DELETE on outbox and outbox_lanes, and SELECT on migrations. On PostgreSQL each needs USAGE
// on the schema. On MySQL each needs the same rights on outbox_locks as on outbox.
//
// Nothing depends on transaction IDs, so the outbox works after a dump and restore. Messages
// that were sent after the dump are sent again. PostgreSQL's logical replication does not
// copy sequences, so run this on the new server before you publish:
//
//	SELECT setval(pg_get_serial_sequence('oncemill.outbox', 'id'), max(id)) FROM oncemill.outbox
package sqloutbox
