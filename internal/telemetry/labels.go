package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// labels are one consumer's attributes, in the forms that the API takes. Building
// them for each message would cost more than recording does.
type labels struct {
	spanName string
	start    []trace.SpanStartOption
	add      []metric.AddOption
	record   []metric.RecordOption
	outcomes map[Outcome]outcomeLabels
}

type outcomeLabels struct {
	span []attribute.KeyValue
	add  []metric.AddOption
}

func (in *Instruments) labelsOf(consumer string) *labels {
	known, ok := in.labels.Load(consumer)
	if !ok {
		known, _ = in.labels.LoadOrStore(consumer, newLabels(consumer))
	}
	return known.(*labels) //nolint:forcetypeassert // nothing else is stored
}

func newLabels(consumer string) *labels {
	name := attribute.String("oncemill.consumer", consumer)
	l := &labels{
		spanName: "process " + consumer,
		start: []trace.SpanStartOption{
			trace.WithSpanKind(trace.SpanKindConsumer),
			trace.WithAttributes(name, attribute.String("messaging.operation.type", "process")),
		},
		add:      []metric.AddOption{metric.WithAttributes(name)},
		record:   []metric.RecordOption{metric.WithAttributes(name)},
		outcomes: map[Outcome]outcomeLabels{},
	}
	for _, o := range []Outcome{Processed, Duplicate, Mismatch, Failed, Parked} {
		outcome := attribute.String("oncemill.outcome", string(o))
		l.outcomes[o] = outcomeLabels{[]attribute.KeyValue{outcome}, []metric.AddOption{metric.WithAttributes(name, outcome)}}
	}
	return l
}
