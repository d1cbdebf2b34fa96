package awslambda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/oncemill/oncemill/adapters/internal/broker/amazon"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/internal/origin"
)

// Config configures a handler. The zero value works.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// PartialResponses has only the records that must come again go back to the queue. By
	// default any such record fails the invocation, and the others come again as duplicates.
	//
	// Set it only once the event source mapping has ReportBatchItemFailures. Without
	// that, Lambda deletes those records, and they are lost.
	PartialResponses bool

	// MaxReceiveCount is that of the queue's redrive policy, or negative if it has none. A
	// record that fails near that limit is stored as a retrying letter, and not given back.
	// By default that is so from its second delivery on.
	MaxReceiveCount int

	// KeepSNSEnvelope delivers SNS notifications as they are, instead of the
	// message inside. Keys are the same either way.
	KeepSNSEnvelope bool
}

// NewHandler returns the function to pass to lambda.Start, for the worker's handler of this
// name. That must have no Topic and no Subscriber.
//
// Records run in parallel, and those of a FIFO group in order, within the invocation's deadline.
// Each invocation also does a share of [consumer.Endpoint.Upkeep]. One with the input
// {"Records": []} does all of it: have a schedule send that every minute.
//
// The function panics if a handler is [consumer.Endpoint.Stuck], so that Lambda starts a new process.
func NewHandler(worker *consumer.Worker, name string, config Config) (func(context.Context, events.SQSEvent) (events.SQSEventResponse, error), error) {
	if worker == nil {
		return nil, errors.New("awslambda: the worker is nil")
	}
	endpoint, err := worker.Endpoint(name)
	if err != nil {
		return nil, fmt.Errorf("awslambda: %w", err)
	}
	return function{config, endpoint}.invoke, nil
}

type function struct {
	Config
	endpoint *consumer.Endpoint
}

// Any JSON object decodes as an event without records. To take that for the schedule would
// swallow the events of a wrong trigger.
var errNoRecords = errors.New(`awslambda: the event is not from SQS; a schedule must send the input {"Records": []}`)

func (f function) invoke(ctx context.Context, event events.SQSEvent) (response events.SQSEventResponse, err error) {
	switch {
	case f.endpoint.Stuck():
		// Lambda replaces a process that panics, and has no other way to ask for that.
		panic("awslambda: a handler ignores its context and is still running from an earlier invocation")
	case event.Records == nil:
		return response, errNoRecords
	case len(event.Records) == 0:
		return response, f.endpoint.Upkeep(ctx)
	}
	msgs, err := f.decode(ctx, event.Records)
	if err != nil {
		return response, err
	}

	var first error
	for i, err := range f.endpoint.Deliver(ctx, msgs...) {
		if id := event.Records[i].MessageId; err != nil {
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: id})
			first = cmp.Or(first, fmt.Errorf("message %.100q: %w", id, err))
		}
	}
	if first == nil || f.PartialResponses {
		return response, nil
	}
	return events.SQSEventResponse{}, fmt.Errorf("awslambda: %d of %d records must come again; the first is %w", len(response.BatchItemFailures), len(msgs), first)
}

func (f function) decode(ctx context.Context, records []events.SQSMessage) ([]*message.Message, error) {
	msgs := make([]*message.Message, len(records))
	highest := 0
	for _, record := range records {
		if source := cmp.Or(record.EventSource, "aws:sqs"); source != "aws:sqs" {
			return nil, fmt.Errorf("awslambda: a record is from %.40q, and only SQS is served", source)
		}
		if record.MessageId == "" {
			return nil, errors.New("awslambda: a record has no messageId, so it is not from SQS")
		}
		highest = max(highest, amazon.Received{System: record.Attributes}.Delivery().Attempt)
	}

	for i, record := range records {
		received := amazon.Received{ID: record.MessageId, Body: record.Body, Attributes: map[string]string{}, System: record.Attributes}
		for name, value := range record.MessageAttributes {
			received.Attributes[name] = cmp.Or(aws.ToString(value.StringValue), string(value.BinaryValue))
		}
		delivery, queue := received.Delivery(), queueOf(record.EventSourceARN)
		queue.MaxDeliveries = f.maxDeliveries(delivery.Attempt, highest)

		ctx := origin.WithQueue(consumer.WithDelivery(ctx, delivery), queue)
		if !queue.Unordered {
			ctx = received.WithDeduplicationID(ctx)
		}
		msgs[i] = received.Message(queue.Name, f.KeepSNSEnvelope)
		msgs[i].SetContext(ctx)
	}
	return msgs, nil
}

var errUnasked = errors.New("a Lambda event does not say how long its queue keeps messages")

// queueOf assumes the worst of what an event does not say, and that includes order where
// there is no ARN.
func queueOf(arn string) origin.Queue {
	name, named := amazon.QueueNameOf(arn)
	q := origin.Queue{Name: name, System: origin.SQS, Keeps: amazon.MaxRetention, Guess: errUnasked}
	if q.Unordered = named && !strings.HasSuffix(name, ".fifo"); !q.Unordered {
		q.Keeps += amazon.MaxRetention // its age starts again in a dead-letter queue
	}
	return q
}

// maxDeliveries returns the limit to go by for a record on this delivery. highest is the most
// that any record of its batch has had. 1 has a failure stored, and 0 lets it go back.
func (f function) maxDeliveries(own, highest int) int {
	limit := cmp.Or(f.MaxReceiveCount, 3)
	if own == limit {
		return own // so it is stored before it runs, in case it is what kills the process
	}
	// A failed invocation also uses up a delivery of the records that succeeded. If one were
	// dead-lettered for that, a redrive would give it a new ID, and so perhaps a new key.
	if !f.PartialResponses {
		own = highest
	}
	// One delivery is left to spare, for an invocation that is throttled or killed.
	if limit > 0 && own >= limit-1 {
		return 1
	}
	return 0
}
