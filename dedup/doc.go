// Package dedup makes a Watermill handler take effect once, however often its message is
// delivered.
//
// [Middleware] finds each message's [Key] and claims it in a [Store], in the transaction that
// the handler writes through. The key and the writes commit together or not at all, and a
// message whose key has committed is acked without running the handler.
//
// A handler may run more than once; only its transaction commits once. What it does outside
// that transaction is not covered, and a key protects its event only until it is pruned: see
// [Config.Retention] and [RunPruner].
//
// A handler calls another system through [Step]. For an effect that no transaction covers, a
// [Leased] store lets one function at a time run for each key. [Do] runs a plain function on
// either kind of store, and remembers its result.
//
// docs/guarantee.md, keys.md, steps.md and leases.md are the guides. The rest of this comment
// is reference.
//
// # Envelopes
//
// Key functions look inside these envelopes:
//
//   - SNS, known by "Type": "Notification", MessageId, TopicArn and a string Message. It holds
//     Message. Its attributes count as metadata, and the message's own metadata wins.
//   - A structured CloudEvent, known by specversion, source and id. It holds data_base64, or
//     else data.
//   - EventBridge, known by id, source, detail-type and detail. It holds detail.
//
// Where several layers have a deduplication_id or a CloudEvent's ID, the outermost wins. But
// the metadata ce-source and ce-id, at any depth, win over a structured CloudEvent. More than
// 8 envelopes, or JSON that nests more than 10,000 deep, is a permanent error for any key that
// needs the payload.
//
// A CloudEvents extension named deduplicationid is read as the payload's deduplication_id in
// structured mode, and is not read in binary mode. Send all copies of such an event in one
// mode.
//
// # How IDs are encoded
//
// Nothing is trimmed, case-folded or normalized.
//
//   - A JSON string gives its text, unescaped. An unpaired surrogate becomes U+FFFD.
//   - A JSON number gives its digits as written. So 7 and "7" are one ID, and 7.0 is another.
//     0 is an ID too, so a Go producer should use a string, or omitempty.
//   - null, booleans, arrays and objects count as absent.
//   - Several values are joined, each as its length in bytes, ":" and the value. So "/shop"
//     and "7" give "5:/shop1:7".
//   - An ID from [S3Key] or [CloudStorageKey] that would be over 1,024 bytes is "sha256:" and
//     its hash.
//
// Among several spellings of a metadata name, the exact one wins, and then the first in byte
// order. The answers of [FirstOf] share one space, so order 17 and refund 17 would collide.
//
// A payload may begin with a UTF-8 byte order mark. One that opens with "{" and names a
// deduplication_id, but has a NaN, a trailing comma or several objects, is an error unless the
// metadata has the ID.
//
// # Mismatches
//
// A known key is a mismatch if any value in the innermost payload differs, or the order of an
// array, or the digits of a number. Space, escapes and the order of members do not count in
// JSON that nests up to 64 deep. Nor do envelopes and metadata, apart from the event's type.
//
// The type is the metadata name (Watermill's cqrs), ce-type or cloudEvents_type (a binary
// CloudEvent) or eventType (Cloud Storage), a structured CloudEvent's type, or EventBridge's
// detail-type. It counts if both copies have one, even under [Config.Compare]. A copy that only
// adds types to the other's, as an envelope does, is of the same type.
//
// Protobuf writes a map's entries in any order, so a resend that is marshalled again can
// differ. consumer.Events allows for that. Anywhere else, use this for Compare:
//
//	func sameEvent(msg *message.Message) (string, error) {
//		var event pb.Event
//		if err := proto.Unmarshal(msg.Payload, &event); err != nil {
//			return "", err
//		}
//		ordered, err := proto.MarshalOptions{Deterministic: true}.Marshal(&event)
//		return string(ordered), err
//	}
//
// # Mistakes in the order of middleware
//
// The middleware detects these:
//
//   - Retry, IgnoreErrors or Duplicator inside it. The message fails, and nothing commits.
//   - PoisonQueue inside it. The writes roll back, an error is logged, and the message is
//     acked, since it is in the poison topic. To notice this, the middleware hides any
//     *_poisoned metadata from the handler.
//   - InstantAck outside it. An error is logged for each message, and one that fails is parked.
//     The ack cannot be taken back, so a crash or an outage loses the event. InstantAck inside,
//     like msg.Ack in the handler, does nothing.
//   - A handler that calls msg.Nack and returns nil. The writes roll back, and the message
//     fails.
//   - A handler that ignores a failed SQL statement, outside a savepoint that it rolled back.
//     The message fails.
//   - One store's middleware added twice. The message fails.
//   - One middleware under two handlers, without [Config.PerHandler]. Once a process has seen
//     both, it fails every message.
//
// It cannot detect your own code that retries or hides an error inside it, or cqrs's
// AckCommandHandlingErrors. It finds Retry and IgnoreErrors among the callers of a statement.
// So unless they are right next to it, it misses them if every statement runs in another
// goroutine, or through a raw transaction that was taken further out. In these cases a failed
// run's writes commit with the key.
//
// Watermill's Timeout is safe in either place. Outside, it replaces the default of
// [Config.Timeout]. A handler that returns after its timeout is rolled back, even with a nil
// error. The commit itself does not depend on the message's context.
//
// # Steps
//
// The key of a handler with [Config.Steps] is taken under a lease, which is renewed while the
// handler runs. Recording a step's result is one write. The transaction opens at the first Tx
// or Queue, at a message for the outbox, or when the handler returns. Its commit stores the
// key and removes the steps, and fails if another replica has taken the lease.
//
// A process that dies does not say which step it was in, so every step without a result is in
// doubt until the key commits. A process that was only frozen can still finish the call that
// it had begun, under the same idempotency key. It begins no other.
//
// Steps belong to the event that began them. Another event under the same key is a mismatch,
// and does not get their results. An edited dead letter does get them, so an edit cannot
// change a recorded charge, and only a Worker can replay that letter.
//
// A result that cannot be kept holds its step. If a handler ignores the error of a
// [StepOrHold] and succeeds, it commits as usual and the step is forgotten. Steps are kept for
// the key's retention after their last run, and longer while a letter that may have run them
// is open. A held step is kept until it is settled.
//
// # Leases
//
// The owner renews its lease every third of [LeaseConfig.Duration]. The function's context
// ends when the key is found to have another owner, or when nine tenths of Duration pass
// without a renewal. A function that ignores its context can overlap with its successor, but
// cannot renew, complete or free the successor's key.
//
//   - If a function succeeds late, and no one has taken or settled the key, the key is done.
//   - If it succeeds and the store stays down for a further Duration, the call fails with
//     [ErrOutcomeUnknown]. Unless the result got through, the lease lapses.
//   - A value of [Do] that is too large, or that JSON cannot encode, is remembered as a
//     permanent error, so that the effect is not repeated.
//   - Returned messages that are too large are a permanent error. A replay or another copy
//     runs the handler again, unless the key is held.
//
// Hold is stored with the lease, so a replica without it respects a held key. The mark of
// [NotApplied] does not carry over to a lease further out.
//
// # A lease inside a transaction
//
// A transactional handler may call [Do] on a leased store, even under its message's own key.
// The lease commits by itself, so a handler that rolls back and runs again gets the kept
// result. A write to the transaction from inside the function would be rolled back and never
// made again, so it is refused: the function and the message fail, and the lease's key is held,
// with or without Hold.
//
// Every statement counts as a write, except a single SELECT that calls only common built-in
// functions. So does asking for the raw transaction. If the handler already has a raw *sql.Tx
// or a *sql.Stmt, any row that the transaction writes meanwhile counts. A write through a Conn
// or LargeObjects of pgx that was taken earlier is not seen, and can be lost.
//
// Give each further lease of one handler a Consumer of its own. A lease inside a lease of the
// same store and key is refused. If an inner key is held, the message is parked, and its replay
// fails with [ErrHeld] until that key is settled. The letter's verdict looks only at the
// message's key.
//
// # Writing a store
//
// A store is the one method of [Store]. It may also be a [Pruner], an [Inspector], a [Checker]
// and a [Parker]. It must be a [RetentionDefaulter] or a [ResultLimiter] if it differs from 15
// days or 16 MiB. deduptest.TestStore checks the contract, but cuts no connections and kills no
// processes. Only oncemill's SQL stores can hold a Worker's letters and the outbox, so a wrapper
// must embed the concrete store.
//
// For leases, implement [Leaser] and pass it to [Leased], which does the waiting, renewing and
// holding. Embed the result to add a [Settler] or a [HoldLister]. deduptest.TestLeaser checks
// the back end.
package dedup
