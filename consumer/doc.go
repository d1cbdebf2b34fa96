// Package consumer runs message handlers in production. A [Worker] puts deduplication, bounded
// concurrency, retries, a breaker, order, dead letters, draining and health checks around
// handlers of any Watermill subscriber, in the one order that is safe:
//
//	subscriber ─ key ─ order ─ claim ─ handler ─ commit ─ ack, retry or park
//
// It acks a message only once the handler's transaction has committed, the message is a known
// duplicate, or it is stored as a dead letter. Package deadletter inspects and replays those.
//
// docs/worker.md, failures.md and routing.md are the guides. The rest of this comment is
// reference.
//
// # Subscribers
//
// A subscriber may implement five optional interfaces. Their methods may be called concurrently,
// apply to every subscription that it has to the topic, and take the topic as Subscribe did.
//
//   - Without [Drainer], the subscription's context is cancelled after the last handler. Acks
//     under way may be lost, and their messages come back as duplicates.
//   - Without [Pauser], the Worker stops reading the channel.
//   - Without [Delayer], a failure becomes a letter at once if its order is known: see below.
//   - Without [FailureReporter], Run says only that the channel closed.
//   - Without [RetentionReporter], the broker is assumed to keep messages for 14 days, or 31 for
//     watermill-googlecloud's. No Retention is refused.
//
// oncemill's subscribers report how long a message can be delivered. On SQS that is the queue's
// retention. With a dead-letter queue it is the longer of the two, or for FIFO queues their
// sum. A queue whose attributes cannot be read counts for 14 days. On Pub/Sub it is the longer
// of the subscription's and the topic's retention, or 31 days with a dead-letter topic or where
// the subscription cannot be read. The bare middleware has the same defaults, but does not ask
// a RetentionReporter, and refuses a short Retention by failing each message.
//
// # Attempts
//
// Attempts are counted in the store, for each copy of an event by itself. Copies are told apart
// by the broker's ID, or else by the UUID.
//
// These cost no attempt: [dedup.RetryAfter], another copy in progress, an outage of the store,
// a stop, and waiting behind an earlier letter. If a letter cannot be stored, the message is
// nacked with a delay of up to 10 seconds. On its last delivery it is held and tried again.
//
// Each try of a letter gets a verdict first. So a letter whose resend got through is closed,
// and one whose key may have been pruned is parked. A parked or imported letter never retries
// by itself. A replay of a retrying letter runs it now, and it goes on retrying if that fails.
//
// Under NoParking, the delay of RetryAfter is the broker's. SQS can hide a message for 12 hours,
// and Pub/Sub for 10 minutes.
//
// # Where the subscriber cannot delay
//
// Such a subscriber may deliver nothing else until a failed message is acked. So the message
// becomes a retrying letter at once, and has its quick attempts there. So does a message whose
// key is in progress elsewhere.
//
// That needs its order to be known: the handler has OrderingKey or AllowReordering, or the
// message has an ordering key. Otherwise all that follows may depend on it, as in a Kafka
// partition. The Worker then keeps the message for each delay and nacks it. After its quick
// attempts it is parked, since a later run could undo what its successors did. It becomes a
// retrying letter only if Retry.For is set, the handler returns RetryAfter, or the subscriber
// gives a [Delivery] with no OrderingKey.
//
// The Worker also waits and nacks under BlockOrderingKey or NoParking, and where a wrapper hides
// the methods of one of oncemill's subscribers.
//
// # The broker's limit on deliveries
//
// oncemill's subscribers read that limit when they subscribe. Where they may not, they assume
// the lowest: 1 on SQS, and 5 on Pub/Sub. A message that fails with one delivery or none left
// becomes a letter. A message that arrives for the last time is stored before it runs, also by
// a Worker that is stopping. If the process crashes or the store is down just then, the broker
// dead-letters the message, and later messages of its ordering key go on.
//
// # The breaker
//
// A handler's breaker trips when 20 different events have failed, where each success cancels
// ten of them. So one bad event cannot trip it, nor can failures that are fewer than nine in
// ten. Permanent errors, duplicates and the further failures of retrying letters do not count.
//
// While it is tripped, one message is tried every 0.3 seconds, over all replicas. If that fails
// and its order is known, it becomes a retrying letter at once, so that good messages behind a
// run of bad ones get their turn. Letters get one try in twelve, or every try if there is no
// message. A replay runs at once.
//
// The first success ends that and makes the consumer's retrying letters due, at most once in
// SlowBackoff. So does a replica's first success after it starts.
//
// # Outages of the store
//
// The Worker gives up on its own queries after 30 seconds. A handler's timeout costs no attempt
// if the store then fails a 5-second check. But a message has failed an attempt if its handler
// loses its connection or finds the disk full five times running, each time after a successful
// claim. It may be the cause, and would otherwise stop the Worker for good.
//
// # Order
//
// A source is ordered if it is a FIFO queue, a subscription with message ordering, or another
// subscriber that gives a Delivery with an OrderingKey. Under a subscriber that cannot delay, a
// key from [SetOrderingKey] counts too. A group ID on a standard queue holds nothing back.
//
// A message that waits at the broker behind a letter is delayed by Backoff plus a quarter of the
// time for which that letter has been failing. The delay is at most MaxBackoff, and ends just
// after the letter's next try. The message is stored after all when the broker's limit on
// deliveries is near, or when half of the broker's retention has passed. An unknown retention
// counts as a day.
//
// A resend of an ordering key's first letter runs at once, and closes the letter if it succeeds.
// Waiting letters can wait for any time if the keys are in the letters' database. With keys
// elsewhere, one that outlasts their retention is parked as unverifiable when its turn comes.
//
// The broker knows nothing of a key from [Handler.OrderingKey], so the Worker keeps that order.
// Messages that wait take no slot, but count against MaxInFlight. One that fails becomes a
// retrying letter at once, since at the broker it would be overtaken. One for which the function
// panics is parked. Letters keep the ordering key that they were stored with, so let them close
// before you change the function.
//
// A healthy message costs no query for its order. Each replica reads which ordering keys have
// letters every 0.4 seconds, and trusts that for a second. So a message that becomes its key's
// first letter is acked a second late, by which time every replica knows. An imported letter can
// be missed for that second. Each message with an ordering key asks the store instead if more
// than 10,000 keys have letters, that read takes too long, the subscriber cannot delay, the key
// is not the broker's own, or BlockOrderingKey is set.
//
// # Letters and their keys
//
// A letter comes back with the context that its message had: the handler's name and topic, and
// the Delivery. So a key function that reads those gives the key that a live copy gets. If it
// reads anything else from the context, the letter keeps the key that it was parked with, and is
// unverifiable if it has none. So it is with a broker's ID or send time that the letter lacks.
//
// If Key or Scope has changed since a letter was parked, it runs under the key that they give
// now. It does not run if either key has been processed.
//
// # The record of consumers
//
// A Worker records each consumer before it takes a message, and again every 30 seconds. Run
// fails if a queue is recorded for a consumer that is not one of the Worker's handlers, and that
// consumer is running or still has keys. In the letters' database, the Worker looks for keys
// that have not expired. Anywhere else, keys count as stored until the consumer's retention has
// passed since it last read the queue.
//
// Of two Workers with different names that start together, one is refused. A Worker stops if it
// lost its queue while it was cut off from the store. The check needs a SQL store that both
// consumers use, and oncemill's SQS or Pub/Sub subscriber: another subscriber's topic may be one
// that many consumers share. A queue counts as left a minute after the last Worker read it, and
// can then be retired.
//
// A bare router does not say who subscribes. There, a second Subscribe to one queue on one
// subscriber fails. With two subscribers and two consumers, the middleware fails every message
// once each has had one.
//
// # Pushed handlers
//
// The first call of an [Endpoint] does what Run does at the start. What Run would refuse then
// fails each message, and is logged. A Worker with a task from [Worker.AddTask] refuses pushes
// unless Run has been called.
//
// Nothing new starts after 60% of a call's time, or later if that leaves a handler its whole
// Timeout. The rest is given back, or stored if the broker may give up on it. Handlers time out
// at 80%, or 4 seconds before the end if that is later. That costs an attempt if the handler has
// had half of the call, so a message that never fits is parked in the end.
//
// A delivery runs letters and pruning beside its messages, at most once a second. It then runs
// what [Worker.AddUpkeep] was given, for as long as those or its messages took. Each call ends
// by saving its counts for the console, which takes two statements.
//
// # Decoding
//
// [JSON] chooses the layer of an enveloped message by the handler's type:
//
//   - A struct, a list or a single value gets the innermost payload, without its insignificant
//     space.
//   - A struct gets an envelope if it has a field for that envelope's content (Detail, Data or
//     Message), or for detail-type, specversion or TopicArn. An event with such a field of its
//     own is told apart by having fields for most of the payload's other members.
//   - A struct with only an envelope's fields gets that envelope, if it has no data.
//   - A type with its own UnmarshalJSON is judged by its fields and by what it reads. One that
//     keeps all of its input, and has no field for the event, gets the payload as it came.
//
// These are permanent errors:
//
//   - A struct that asks for an envelope and also has a field that only the event could fill.
//   - A struct that asks for a CloudEvent's Data, when the event came in data_base64.
//   - An unknown envelope that shares members with the struct, such as id. It is known by a
//     body, data, detail, event, message or payload that fits the struct at least as well.
//     Declare that member to read it.
//
// Under [Events] and [Commands], a protobuf or custom marshaler gets the message out of its SNS
// envelope. A payload that it fails on is parked without the marshaler's error, which may quote
// the payload. So is one that has none of the type's fields.
//
// Events compares protobuf resends by value, including an Any whose type the program knows. Only
// equal bytes are a duplicate if the key was stored without that comparison, the type is not one
// of google.golang.org/protobuf, a map is in a field that the type lacks, the event nests more
// than 64 deep, or its size changes when it is decoded and encoded again.
//
// # Types
//
// [ByType] and [EnvelopeFromContext] read the type from the first of these:
//
//	A binary CloudEvent      metadata ce-type, ce_type, cloudEvents_type or cloudEvents:type
//	A structured CloudEvent  type
//	An EventBridge event     detail-type
//	Any other message        metadata name (cqrs) or eventType (Cloud Storage)
//
// A CloudEvent inside an EventBridge event goes by its own type if that has a handler, and else
// by the detail-type. An event inside a CloudEvent is only its data. A time must be in RFC 3339,
// with an offset.
//
// Under a Worker, a message that [SkipUnknown] passes over needs no key and takes none, and a
// letter of such a type is discarded when it is replayed. Under the bare middleware, or inside a
// function of your own, it is a success like any other, and takes its key.
package consumer
