// Package awssqs is a Watermill subscriber and publisher for Amazon SQS.
//
// A topic is a queue's name, URL or ARN, in the client's region. The subscriber receives in
// parallel, extends visibility while handlers run, keeps FIFO groups in order and deletes in
// batches. The publisher batches too, and carries any payload and metadata. Both speak
// watermill-aws's wire format. docs/sqs.md lists the permissions and queue settings.
//
// # Receiving
//
// To check its permissions, Subscribe tries to delete and to release a receipt handle that
// names no message. If SQS takes over half a second to refuse the first receive, Subscribe
// succeeds, the channel closes, and [Subscriber.Err] has the error.
//
// A subscription fetches ahead about as many messages as were read from its channel in the
// last quarter of a second, or longer on a slow link. So a slow replica leaves the backlog
// to the others. One that slows down suddenly keeps what it has, up to MaxInFlight. While it
// holds messages, a poll lasts 1 second. It makes at most 10 empty receives a second, and
// backs off to about 10 seconds while receives fail.
//
// It holds a message for up to 12 hours less a minute. Deletes and changes of visibility are
// batched without a timer, in up to 32 calls each. A failed delete is retried for 15 seconds.
// After that SQS delivers the message again, as a duplicate.
//
// Drain and Close cancel an idle long poll, which SQS may still serve. A message that
// arrives just then stays hidden for up to 5 seconds.
//
// # Publishing
//
// Up to 32 batches of 10 go to a queue at once. A send fails after 10 tries, or 30 seconds
// without progress. A message can have 5,000 metadata entries, and 1 MiB in all, which
// leaves about 768 KiB for a binary payload.
//
// The messages of a FIFO group are sent one call after another, since SQS can fail one entry
// of a batch and accept the next. A FIFO message without an ordering key goes to the group
// "default". On a standard queue the ordering key is sent as the group ID too, where it
// means fair queuing and not order.
//
// Each Publish gives each message a new random MessageDeduplicationId, which only its own
// retries share. SQS drops a message whose ID it saw in the last 5 minutes, so an ID made
// from the message would lose a replayed dead letter.
//
// # Wire format
//
//	Payload       the body, unencoded
//	UUID          the attribute _watermill_message_uuid; without it, the MessageId
//	Metadata      a String attribute for each entry
//	Ordering key  MessageGroupId; "sha256:" and its hash, unless it is 1 to 128 visible ASCII characters
//
// The subscriber reads attributes of every type, and a Binary one gives its bytes. Of an SNS
// notification, Message becomes the payload and MessageAttributes the metadata. Its
// MessageId is the UUID, unless an attribute has one.
//
// What SQS would refuse is packed into one attribute, as a URL query:
//
//	_oncemill_packed: body=base64&m.reply+to=&v=1
//
//	body    base64, for a payload that is not XML-legal text; or empty, and the body is then "-"
//	m.NAME  an entry with an empty or binary value, an illegal name, or no room among the 10 attributes
//	uuid    a UUID that is not legal text
//	sns     1, from package awssns
//	v       the version, 1
//
// The UUID, deduplication_id, idempotency_key, ce-source and ce-id are never packed to make
// room, and trace headers are the last to be. A message whose packing is damaged is
// delivered as it travelled.
package awssqs
