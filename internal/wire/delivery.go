package wire

import (
	"context"
	"time"
)

// Delivery is consumer.Delivery, for the packages that consumer imports.
type Delivery struct {
	Attempt     int
	BrokerID    string
	OrderingKey string
	SentAt      time.Time
}

type deliveryKey struct{}

// WithDelivery returns a context that carries d.
func WithDelivery(ctx context.Context, d Delivery) context.Context {
	return context.WithValue(ctx, deliveryKey{}, d)
}

// DeliveryFromContext reports false if ctx carries none.
func DeliveryFromContext(ctx context.Context) (Delivery, bool) {
	d, ok := ctx.Value(deliveryKey{}).(Delivery)
	return d, ok
}
