package telemetry

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncemill/oncemill/internal/wire"
)

const scope = "github.com/oncemill/oncemill"

// Outcome is what became of one delivery.
type Outcome string

// The outcomes. A delivery that is stored as a letter is also counted as what led to that.
const (
	Processed Outcome = "processed"
	Duplicate Outcome = "duplicate"
	Mismatch  Outcome = "mismatch"
	Failed    Outcome = "failed"
	Parked    Outcome = "parked"
	Retrying  Outcome = "retrying"
	Waiting   Outcome = "waiting"
	Skipped   Outcome = "skipped"
)

var (
	// The SDK's default buckets are meant for milliseconds.
	workBuckets = metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300)
	ageBuckets  = metric.WithExplicitBucketBoundaries(.01, .05, .1, .5, 1, 5, 15, 60, 300, 900, 3600, 6*3600, 24*3600, 4*24*3600)

	// The messaging conventions advise these up to 10, and a handler has a minute.
	processBuckets = metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .075, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 30, 60)
)

// Instruments are safe for concurrent use.
type Instruments struct {
	tracer   trace.Tracer
	meter    metric.Meter
	outcomes metric.Int64Counter
	inFlight metric.Int64UpDownCounter
	handler  metric.Float64Histogram
	commit   metric.Float64Histogram
	age      metric.Float64Histogram
	consumed metric.Int64Counter
	process  metric.Float64Histogram

	consumers cache[string, consumerLabels]
	routes    cache[route, routeLabels]
}

// Meter returns oncemill's meter, from the global provider if meters is nil.
func Meter(meters metric.MeterProvider) metric.Meter {
	if meters == nil {
		meters = otel.GetMeterProvider()
	}
	return meters.Meter(scope)
}

// New uses the global provider in place of a nil one.
func New(meters metric.MeterProvider, tracers trace.TracerProvider) (*Instruments, error) {
	if tracers == nil {
		tracers = otel.GetTracerProvider()
	}
	var (
		meter   = Meter(meters)
		in      = &Instruments{tracer: tracers.Tracer(scope), meter: meter}
		seconds = metric.WithUnit("s")
		errs    [7]error
	)
	in.outcomes, errs[0] = meter.Int64Counter("oncemill.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Deliveries, by consumer and outcome."))
	in.inFlight, errs[1] = meter.Int64UpDownCounter("oncemill.messages.in_flight", metric.WithUnit("{message}"),
		metric.WithDescription("Deliveries that are being claimed, handled or committed."))
	in.handler, errs[2] = meter.Float64Histogram("oncemill.handler.duration", seconds, workBuckets,
		metric.WithDescription("Time in the handler."))
	in.commit, errs[3] = meter.Float64Histogram("oncemill.commit.duration", seconds, workBuckets,
		metric.WithDescription("Time from the handler's return to the confirmed commit."))
	in.age, errs[4] = meter.Float64Histogram("oncemill.message.age", seconds, ageBuckets,
		metric.WithDescription("Time from the broker accepting a message to the start of its handling."))
	in.consumed, errs[5] = meter.Int64Counter("messaging.client.consumed.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Number of messages that were delivered to the application."))
	in.process, errs[6] = meter.Float64Histogram("messaging.process.duration", seconds, processBuckets,
		metric.WithDescription("Duration of processing operation."))
	return in, errors.Join(errs[:]...)
}

// Expect starts a consumer's counters at zero, without which a rate would miss their first step.
func (in *Instruments) Expect(ctx context.Context, consumer string) {
	labels := in.consumers.of(consumer, newConsumerLabels)
	for _, outcome := range labels.outcomes {
		in.outcomes.Add(ctx, 0, outcome.add...)
	}
	in.inFlight.Add(ctx, 0, labels.add...)
}

// labelsOf expects a consumer that it has not met: its name may come with its first
// message, and the global provider may have been set since the last call of Expect.
func (in *Instruments) labelsOf(ctx context.Context, consumer string) *consumerLabels {
	labels := in.consumers.of(consumer, newConsumerLabels)
	labels.met.Do(func() { in.Expect(ctx, consumer) })
	return labels
}

// Count adds one outcome.
func (in *Instruments) Count(ctx context.Context, consumer string, outcome Outcome) {
	in.outcomes.Add(ctx, 1, in.labelsOf(ctx, consumer).outcomes[outcome].add...)
}

// Consumed adds n messages that a subscriber has handed over. ctx is as a message's.
func (in *Instruments) Consumed(ctx context.Context, consumer string, n int64) {
	in.consumed.Add(ctx, n, in.routes.of(routeOf(ctx, consumer), newRouteLabels).add...)
}

// Delivery measures the way of one message or request through the middleware.
type Delivery struct {
	in     *Instruments
	labels *consumerLabels
	route  *routeLabels // nil for a request
	span   trace.Span

	startedAt, handledAt time.Time
}

// StartMessage opens the span of the message that ctx belongs to. The caller must call End.
func (in *Instruments) StartMessage(ctx context.Context, consumer string, metadata message.Metadata) (context.Context, *Delivery) {
	route := in.routes.of(routeOf(ctx, consumer), newRouteLabels)
	ctx, d := in.start(ctx, consumer, metadata, route.span)
	d.route, d.startedAt = route, time.Now()

	arrival, _ := wire.DeliveryFromContext(ctx)
	if arrival.BrokerID != "" && d.span.IsRecording() {
		d.span.SetAttributes(semconv.MessagingMessageID(arrival.BrokerID))
	}
	if !arrival.SentAt.IsZero() {
		in.age.Record(ctx, max(0, d.startedAt.Sub(arrival.SentAt).Seconds()), d.labels.record...)
	}
	return ctx, d
}

// StartRequest opens the span of an HTTP request, which is no messaging operation.
// The caller must call End.
func (in *Instruments) StartRequest(ctx context.Context, consumer string, header message.Metadata) (context.Context, *Delivery) {
	return in.start(ctx, consumer, header, in.labelsOf(ctx, consumer).request)
}

func (in *Instruments) start(ctx context.Context, consumer string, metadata message.Metadata, span spanLabels) (context.Context, *Delivery) {
	d := &Delivery{in: in, labels: in.labelsOf(ctx, consumer)}
	ctx, producer := extract(ctx, metadata)
	if producer.IsValid() {
		span.options = append(slices.Clip(span.options), trace.WithLinks(trace.Link{SpanContext: producer}))
	}
	ctx, d.span = in.tracer.Start(ctx, span.name, span.options...)
	in.inFlight.Add(ctx, 1, d.labels.add...)
	return ctx, d
}

// Handled records a run of the handler that began at start and has just ended.
func (d *Delivery) Handled(ctx context.Context, start time.Time) {
	d.handledAt = time.Now()
	d.in.handler.Record(ctx, d.handledAt.Sub(start).Seconds(), d.labels.record...)
}

// End records the outcome. The span gets no error text, which a handler may
// have built from the payload.
func (d *Delivery) End(ctx context.Context, outcome Outcome) {
	if outcome == None {
		d.in.inFlight.Add(ctx, -1, d.labels.add...)
		d.span.End()
		return
	}
	now := time.Now()
	if outcome == Processed {
		d.in.commit.Record(ctx, now.Sub(d.handledAt).Seconds(), d.labels.record...)
	}
	if outcome == Failed {
		d.span.SetStatus(codes.Error, "")
	}
	if d.route != nil {
		d.in.process.Record(ctx, now.Sub(d.startedAt).Seconds(), d.route.record(outcome)...)
	}
	d.in.inFlight.Add(ctx, -1, d.labels.add...)
	labels := d.labels.outcomes[outcome]
	d.in.outcomes.Add(ctx, 1, labels.add...)
	d.span.SetAttributes(labels.span...)
	d.span.End()
}
