// Package engine is the SQL store that pgxstore and sqlstore both present: one schema, one
// set of migrations and one set of rules for the transaction.
//
// Each dialect's migrations define the tables, and comment on their columns. This comment
// has what those leave unsaid. Package sqloutbox describes the outbox's tables, and package
// stored the layouts of results and fingerprints.
//
// On MySQL and SQLite the schema's name is a prefix, as in oncemill_processed_events, and
// times are microseconds since 1970. On MySQL all text is stored as bytes.
//
// # Keys
//
// processed_events has a row for each key whose handler has committed. consumer, scope and id
// are its primary key, and no scope is empty, not NULL. processed_at is when the key was
// claimed, and expires_at when it may be pruned. fingerprint and result are kept with it. To
// find one:
//
//	scope = '' AND id = convert_to('order-17', 'UTF8')    PostgreSQL
//	scope = '' AND id = 'order-17'                        MySQL
//	scope = x'' AND id = CAST('order-17' AS BLOB)         SQLite
//
// prune_marks has a row for each consumer that has had a key pruned. pruned_through is the
// newest processed_at among those keys. It moves in the transaction that removes them, and
// never goes back. An import of keys moves it too, and so does pruning a row of runs. Forget
// does not. For an event that was sent before the mark, a missing key proves nothing, which
// is what a replay has to know.
//
// # Leases
//
// leases has a row for each key of a leased store, and lease_prune_marks has their marks. A
// key is running while lapses_at is in the future. Once that has passed, the key is held if
// hold is set, and otherwise free. With no lapses_at it is done. token is its latest owner,
// and retention_us sets its expires_at.
//
// # Steps
//
// A key that is being worked on in steps has a row in runs, with its lease and its event's
// fingerprint. The transaction that stores the key locks that row, and removes it with its
// rows of steps. A step's result is JSON, or NULL if the step has begun and has none.
// safe_until says until when it can run again, and hold that it needs a person in any case.
// A step that a person has settled has neither.
//
// On MySQL no foreign key removes the steps, so whoever deletes a run by hand must delete
// them too. There leases, runs and steps also have revision, which counts updates.
//
// # Letters
//
// dead_letters has a row for each letter, whose ID is letter.
//
//	digest, copies                     equal for copies of one event, which share an open letter; and how many have
//	consumer, scope, id                the key; key_confirmed if it came from the consumer's own rule
//	source, uuid, ordering_key,
//	metadata, payload, fingerprint     the message as it was parked
//	uuid_changed                       the message got its UUID on the way to a dead-letter queue
//	edited_payload, edited_fingerprint a correction, or NULL; size counts both payloads
//	attempts, first_error, last_error,
//	first_failed_at, parked_at         how it failed
//	sent_at, sent_known, sent_slack    when it was sent, which orders letters
//	state                              parked or marked while open; else the outcome that closed it
//	due_at, waits                      a parked letter with one of these is shown as retrying or waiting
//	outcome, reason                    how the latest replay or retry ended, if it left the letter open
//	forced, new_key                    what the requested replay may do
//	claimed_by, claims                 the worker that has it, and how often it was taken up
//	closed_at, expires_at              NULL while it is open; it is pruned 30 days after it closes
//
// letter_history has a row for each action on a letter, and goes with the letter. failures
// counts the failed attempts and crashes of each copy of an event. A row goes when the copy
// becomes a letter, or 15 days after its last failure. workers has a row for each running
// worker and consumer.
//
// operations has the console's replays, discards and closings, with their outcomes. A row is
// removed by the first operation that starts 30 days after it. Workers do not use it.
//
// # Counts
//
// counts has what each process has processed and failed, and is kept for 8 days. troubles has
// the first line of its latest error, and is kept for a day. The console reads both.
//
// # Consumers
//
// A Worker writes a row of consumers for each handler when it starts, and again every 30
// seconds, under a lock. The row is in the database of the letters or, under NoParking, in
// that of the keys. It is never pruned, so that a retired consumer's letters can still find
// its keys.
//
// queues is a JSON array. Each entry has name, server, seen_at, no_parking and keys_until,
// which is when the last key of its messages expires. A consumer that is pushed to adds
// system and keeps, in nanoseconds, and has an entry named "pushes to NAME".
//
// place is a JSON object that says where the keys are. It has no user name or secret.
//
//	kind                  other members                            stamp
//	transactions, leases  dialect, database, schema, here          applied_at of migration 1
//	redis                 address, database, prefix, tls, cluster  random, written by the first Worker
//	dynamodb              table, region, endpoint                  the same
//	custom                none                                     none
//
// The stamp lets a reader check that an address leads to the store that the Worker used. A
// copy of a store has the same stamp. So here, which says that the keys are in this very
// database, rests on more: the Worker writes its heartbeat through the store of letters, and
// must find it through the store of keys.
package engine
