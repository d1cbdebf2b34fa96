// Package telemetry reports on messages through the OpenTelemetry API, under the scope
// github.com/oncemill/oncemill. No key, scope or error text ever becomes a metric's
// attribute. docs/telemetry.md lists the metrics; this comment has the rest.
//
// # Metrics
//
// The alert rules and the dashboard use the Prometheus exporter's default names: dots become
// underscores, seconds add _seconds, and a counter adds _total. The rules group by namespace,
// job and consumer.
//
// Counters start at zero when a middleware is made and when a Worker starts, so that a rate
// sees the first step. Under PerHandler they start with each handler's first message. Each
// try of a letter counts as a delivery in oncemill.messages, but not in
// messaging.client.consumed.messages.
//
// Without a meter provider, a Worker checks and counts nothing. With one, an outage of the
// store shows within 15 seconds, even with no message in hand. A store that can be read but not
// written shows once a message meets it. A count that takes over 5 seconds has failed. After
// a scan of Redis or DynamoDB for held keys, the Worker waits 1,000 times as long as that
// took, and at least a minute. For a transactional SQL store, held keys include the leases in
// the same schema, also those of a consumer that the Worker does not run.
//
// Failing receives show only with awssqs and gcppubsub. They stop showing when a receive
// succeeds, which on an empty queue takes one long poll.
//
// # Attributes
//
// The messaging metrics and a message's span follow version 1.45 of OpenTelemetry's
// conventions, which are not yet stable. HTTP requests are not in them.
//
//	                                         SQS        Pub/Sub              Another subscriber
//	messaging.system.name                    aws.sqs    gcp.pubsub           watermill
//	messaging.destination.name               the queue  the topic, if known  the handler's topic
//	messaging.destination.subscription.name             the subscription
//	messaging.operation.name                 process    process              process
//
// A failed delivery also has error.type, which is _OTHER.
//
// # Spans
//
// A message's span is of kind consumer. It adds oncemill.consumer, oncemill.outcome,
// messaging.operation.type and, if the subscriber gives it, messaging.message.id. A failed span
// has the status Error but no error text, which a handler may have built from the payload.
//
// The span continues the producer's trace and links to it, from traceparent in the metadata or
// in an SNS attribute, in any letter case. W3C Trace Context always works, and the global
// propagator is used as well. If the message's context already has a recording span, that one
// is the parent.
package telemetry
