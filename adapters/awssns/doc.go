// Package awssns is a Watermill publisher for Amazon SNS, for standard and FIFO topics. It
// sends in batches, and speaks watermill-aws's wire format.
//
// To consume, subscribe an SQS queue to the topic and read it with package awssqs. An event
// has the same key with raw delivery and without. docs/sns.md lists the permissions and
// limits.
//
// Retries, order and FIFO deduplication IDs are as in package awssqs. A standard topic is
// not sent the ordering key.
//
// # Wire format
//
// It is that of package awssqs, with the payload in Message, and three additions:
//
//   - The attribute _oncemill_packed has the field sns=1. Only then is it unpacked inside an
//     envelope. An entry that cannot be an attribute, such as an empty one, is always packed.
//   - If a message's default key is an envelope's ID or a Pub/Sub message ID, that key is
//     sent as its deduplication_id. Without raw delivery, the UUID would take its place.
//   - If a handler sends its own message back, the new key is in the attribute
//     _oncemill_back. Only awssqs reads that, and only on the handler's queue.
package awssns
