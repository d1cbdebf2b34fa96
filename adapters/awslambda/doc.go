// Package awslambda runs a Worker's handler as an AWS Lambda function with an SQS trigger.
// docs/lambda.md is the guide.
//
// Records have the same keys, payloads and letters as under package awssqs, so a queue can
// move between the two, or have both for a while. A key function that reads the topic gets
// the queue's name.
//
// A record is deleted once it has committed, is a duplicate, or is stored as a letter. It
// is stored if it fails permanently, asks for dedup.RetryAfter, is behind a letter of its
// FIFO group, has used its quick attempts, or fails one delivery short of
// [Config.MaxReceiveCount]. Any other record that fails, or finds no time left, goes back to
// the queue with the rest of its FIFO group. While the store is unavailable, a record is
// held for as long as there is time.
//
// Without [Config.PartialResponses], one record that goes back uses up a delivery of the
// whole batch. So failures become letters once any record of the batch is near the limit.
//
// An event does not say how its queue is set up. The handler assumes that the queue keeps
// messages for 14 days, and that a FIFO queue's can stay as long again in a dead-letter
// queue. It refuses a shorter Retention, unless AllowShortRetention is set.
package awslambda
