//go:build unix

// Command chaos runs oncemill through a seeded campaign of faults, and fails unless the
// guarantee holds and both controls break it. docs/reliability.md has the outline and results.
//
// The seed decides each event and its fate, and the faults' order, lengths and first choice of
// worker. Timing is the machine's, so a failure may need several runs to return. EVENTS, up to
// 5,000,000, and FAULTS, up to 10,000, are the least numbers: more events follow while faults
// remain. The default FREEZE outlasts every timeout but the relay's minute for a send and the 2
// minutes for a Pub/Sub pull; 130s outlasts those too. A wait that makes no progress for 2
// minutes fails the run.
//
// # What runs
//
//	producer ─┬─ SQS standard ─┐                ┌─ ledger, balances
//	          ├─ SQS FIFO ─────┼─ 4 workers ────┼─ dead letters ─ replay
//	          └─ Pub/Sub ──────┘                └─ outbox ─ the same broker ─ the workers ─ receipts
//
// The database is a PostgreSQL primary with a synchronous standby, or one MySQL with its binary
// log on. The brokers are sqstest and pstest, each in its own process. pstest has one message of
// an ordering key out at a time, where Pub/Sub may have several. Each worker is a process with a
// Worker and a relay, and reaches each server through a proxy. Leases and IdleTimeout are 2
// seconds. One handler has BlockOrderingKey, and one a MaxWaiting of 2. An operator replays the
// parked letters, and interrupts slow replays.
//
// # Faults
//
// A scheduled fault counts only if it was seen to take effect while the brokers held unacked
// messages. The run fails if any kind never did.
//
//   - SIGKILL, or SIGSTOP for 3 to 4 seconds, at any moment or inside a handler that has written.
//   - SIGTERM, after which the worker must drain and exit cleanly.
//   - A crash of the database, and recovery from its logs.
//   - Replication stops, the commits that wait for it are cut short, and the standby takes over
//     without them.
//   - The primary and the standby change places, so that pooled connections turn read-only. This
//     is also the last fault, so that no other can rescue a worker. MySQL turns read-only for 1
//     to 2 seconds instead.
//   - All of one worker's connections to the database or the brokers are cut, or stall for 2 to 4
//     seconds.
//   - A COMMIT is dropped or cut off, or its reply is lost.
//   - A broker loses acks or throttles, for up to a second.
//   - Every handler fails until a breaker has tripped, or one consumer is paused and resumed.
//   - Expired keys are planted among the live ones and pruned.
//   - A busy table is locked and gains a column, and the schema's version passes the workers'.
//
// Throughout, the producer sends half of the events twice at once, and a third as many again
// later. SQS duplicates and reorders deliveries, fails entries of batches, and serves polls whose
// caller has gone.
//
// # Checks
//
// Package checker reads tables that have no unique constraint. The campaign also requires that:
//
//   - once the faults stop, the brokers and the outbox empty, and only the letters that always
//     fail stay open;
//   - no letter needs a person, unless its error is permanent or kills have made it a suspect;
//   - no worker ends by itself, or leaves a goroutine or a connection when it stops;
//   - a frozen worker's locks go within 30 seconds, while it is still frozen.
//
// # Steps
//
// Before the campaign on pgxstore, a drill takes a handler with two steps through nine points:
// before its steps, before and after each call, after each record, in the transaction, and after
// the commit. At each, one worker gives itself SIGKILL and another SIGSTOP. One more finishes the
// events, and then the frozen ones go on. The API must have seen each step under one key, no call
// of a recorded step, and no step begun without the lease. Four more workers are struck inside a
// StepOrHold, whose event must then be parked with no further call.
//
// # Controls
//
// The first round of faults runs twice more, with fewer events and another way to tell a
// duplicate. The checker must find lost or doubled events in each:
//
//   - Watermill's Deduplicator records the key before the handler, so a failure loses the event.
//     Each process has its own keys in memory, so a copy at another doubles it.
//   - A key that is committed before the effects, and deleted after an error, loses the event to a
//     kill between the two commits. A lost reply to COMMIT frees the key and doubles it.
package main
