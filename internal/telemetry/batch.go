package telemetry

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// StartBatch opens the span of one call of a batch handler, linked to those of its messages. The
// caller must call end.
func (in *Instruments) StartBatch(ctx context.Context, consumer string, msgs []*message.Message) (_ context.Context, end func(failed bool)) {
	var links []trace.Link
	for _, msg := range msgs {
		if own := trace.SpanContextFromContext(msg.Context()); own.IsValid() {
			links = append(links, trace.Link{SpanContext: own})
		}
	}
	ctx, span := in.tracer.Start(ctx, "batch "+consumer, trace.WithNewRoot(), trace.WithLinks(links...),
		trace.WithAttributes(consumerKey.String(consumer), semconv.MessagingBatchMessageCount(len(msgs))))
	return ctx, func(failed bool) {
		if failed {
			span.SetStatus(codes.Error, "")
		}
		span.End()
	}
}
