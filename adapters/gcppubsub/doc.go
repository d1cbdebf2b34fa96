// Package gcppubsub is a Watermill subscriber and publisher for Google Cloud Pub/Sub, and an
// endpoint for its push subscriptions.
//
// The subscriber takes a subscription's ID or full name where Watermill says topic. It pulls
// in parallel, extends ack deadlines while handlers run, keeps ordering keys in order after
// a failure, and checks the result of every ack. The publisher batches, and carries any
// payload and metadata. Both speak watermill-googlecloud's wire format.
//
// [NewPushHandler] checks a push's token, and gives its message to a Worker's handler as
// the subscriber would have.
//
// docs/pubsub.md and docs/push.md list the permissions and subscription settings.
//
// # Pulling
//
// The subscriber uses Pull, not StreamingPull. A stream cannot be paused, and the SDK's goes
// on handing over an ordering key's messages after one has failed.
//
// To check its permission, Subscribe tries to release an ack ID that names no message. A
// subscription that is deleted or detached later closes the channel, and [Subscriber.Err]
// says so. Every other later error is logged and retried, even a revoked permission.
//
// A subscription fetches ahead about as many messages as were read from its channel in the
// last two round trips, up to 250 in a pull. So a slow replica leaves the backlog to the
// others. One that slows down suddenly keeps what it has, up to MaxInFlight. Pub/Sub may
// answer a pull with few messages or none, whatever its backlog. So three pulls wait whenever
// the subscriber has nothing to hand over, and short replies lead to more pulls. It makes at
// most 30 empty pulls a second, and backs off to about 10 seconds while pulls fail.
//
// It holds a message for up to 12 hours less a minute. Acks go 1,000 to a call, in up to 32
// calls, and one that fails is retried for 15 seconds. The acks of an ordering key are sent
// and retried in order, as exactly-once delivery requires.
//
// Drain and Close wait up to 3 seconds for pulls under way, and then cancel them. A message
// that Pub/Sub hands to a cancelled pull stays hidden for the subscription's ack deadline.
// The emulator would do that after every restart, so under PUBSUB_EMULATOR_HOST the
// subscriber polls instead.
//
// # Publishing
//
// Up to 32 batches of 1,000 go to a topic at once, and a call sends up to 32 ordering keys
// at once. A key's batches go one after another, and stop at the first that fails. Publish
// the failed messages again before later ones. A message can have 5,000 metadata entries,
// and 9,999,000 bytes in all.
//
// # Wire format
//
//	Payload       the data, unencoded
//	UUID          the attribute _watermill_message_uuid; without it, the message ID
//	Metadata      an attribute for each entry
//	Ordering key  the ordering key; "sha256:" and its hash, if it is over 1,000 bytes or not UTF-8
//
// Metadata that Pub/Sub would refuse is packed as package awssqs describes, up to 99 KiB of
// it. That is a name that is empty, is over 256 bytes or begins with "goog", a value over
// 1,024 bytes, anything that is not UTF-8, and what does not fit in 100 attributes. The
// query continues from _oncemill_packed in _oncemill_packed.1, .2 and so on.
//
// If a handler sends its own message back, the new key is in the attribute _oncemill_back.
// Only this package reads that, and only on the handler's subscription. If the consumer's own
// Key function would still find the old key, Publish fails. It cannot check that for a push, or
// without the permission pubsub.subscriptions.get, since the topic is then unknown.
//
// A message without a traceparent gets traceparent and tracestate from the
// googclient_traceparent and googclient_tracestate that Google's clients send. The
// CloudPubSubDeadLetterSource attributes of a dead-lettered message arrive as metadata.
//
// # Pushes
//
// The push handler answers:
//
//	204  The message has committed, is a duplicate, or is stored as a letter.
//	400  The body was cut short or has no identity. The answer names the setting to change.
//	401  The token is missing or not accepted. The log says why.
//	413  The body is over 16 MiB, which no push is.
//	503  The message failed, the time ran out, or the store or Google's keys could not be reached.
//
// It holds 64 MiB of bodies at most. A push waits for room for half of AckDeadline, and then
// gets 503.
//
// A push does not tell the subscription's settings. The handler assumes that messages are
// kept for 31 days. Where a push has a deliveryAttempt, it assumes the lowest limit, 5, and
// stores a failing message at its fourth delivery.
//
// # Unwrapped pushes
//
// An unwrapped push may have its count of deliveries in the header
// x-goog-pubsub-delivery-attempt, which Google does not promise. Without it, the handler
// takes the push for the only delivery: Delivery.Attempt is 1, and a message that fails
// becomes a letter at once.
//
// With "Write metadata", attributes come as headers, and the handler goes by their names:
//
//   - authorization (also after proxy- or x-...), cookie and x-goog-iap-... never become metadata.
//   - The headers of HTTP, Pub/Sub and Google's proxies, such as content-type, from and
//     x-forwarded-for, do only if they are in [PushConfig.Attributes]. So does an x-... or
//     cf-... that names a credential, such as x-api-key or cf-access-jwt-assertion.
//   - Every other header does, in lower case unless Attributes has its spelling.
//
// So what a proxy of your own adds reaches handlers and letters. If it drops headers with
// underscores, such as deduplication_id, an event gets another key.
//
// The payload alone has no attributes, message ID, ordering key or publish time. It is
// refused unless [PushConfig.PayloadKey] is set, and a wrapped push is then refused. A handler
// that publishes to its own topic must put the new key in the payload.
package gcppubsub
