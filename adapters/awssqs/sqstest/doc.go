// Package sqstest is an in-process Amazon SQS server for tests, demos and
// benchmarks. It listens on loopback, speaks the JSON protocol of the AWS SDKs,
// refuses what SQS refuses, and misbehaves on request (see [Faults]).
//
// It serves CreateQueue, DeleteQueue, PurgeQueue, GetQueueUrl,
// GetQueueAttributes, SetQueueAttributes, ListDeadLetterSourceQueues (in one page),
// ReceiveMessage, and SendMessage, DeleteMessage and ChangeMessageVisibility with
// their batch forms, on standard and FIFO queues. Any other action fails with
// UnsupportedOperation.
//
// It keeps the behaviour that catches consumers out:
//
//   - On a standard queue, a delete with a stale receipt handle succeeds and
//     deletes nothing. On a FIFO queue it fails once the visibility has ended.
//   - A message cannot be hidden for more than 12 hours from its receive.
//   - One receive can hold several messages of a FIFO group.
//   - A FIFO deduplication ID seen in the last 5 minutes is accepted and never
//     delivered, even if the first message has been deleted.
//   - A redrive policy keeps the message's ID and receive count. On a standard
//     queue it keeps SentTimestamp too. On a FIFO queue SentTimestamp restarts
//     and the message's ID replaces its deduplication ID.
//
// Unlike SQS, it checks no signatures or policies, ignores
// ReceiveRequestAttemptId, applies changes at once, counts exactly, fills every
// receive that it can, and delivers a standard queue's oldest message first.
//
// TestContract runs the same cases on this server and on moto 5.1.22. Unlike SQS
// and this server, moto:
//
//   - accepts eleven message attributes;
//   - answers an invalid entry of SendMessageBatch with a reply that the Go SDK
//     cannot decode, instead of listing it in Failed;
//   - delivers a FIFO message that is resent within 5 minutes, after its delete;
//   - deletes a message by a stale receipt handle, and accepts a FIFO delete after
//     the visibility has ended;
//   - leaves the deduplication ID of a FIFO dead letter unchanged.
//
// A call takes amortized time logarithmic in the depth of its queue.
package sqstest
