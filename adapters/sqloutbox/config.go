package sqloutbox

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
)

const maxConcurrency = 1024

// RelayConfig configures [NewRelay]. The zero value works.
type RelayConfig struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// Concurrency is how many calls of Publish may be under way, up to 1,024.
	// The default is 256.
	Concurrency int

	// PollInterval is how often an idle relay looks for messages. The default
	// is 100 milliseconds.
	PollInterval time.Duration

	// LeaseDuration is how long a relay that was killed or frozen holds messages
	// up, and the longest that Run takes to return. It is from 1 second to 1
	// hour, and 10 seconds by default. A live relay renews its leases.
	LeaseDuration time.Duration

	// MaxBackoff caps the pause before a message that failed is sent again,
	// which starts at 200 milliseconds and doubles. The default is 1 minute.
	MaxBackoff time.Duration

	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// MeterProvider gets the gauge oncemill.outbox.lag. It defaults to
	// OpenTelemetry's global provider.
	MeterProvider metric.MeterProvider
}

func (c RelayConfig) withDefaults() RelayConfig {
	c.Concurrency = cmp.Or(c.Concurrency, 256)
	c.PollInterval = cmp.Or(c.PollInterval, 100*time.Millisecond)
	c.LeaseDuration = cmp.Or(c.LeaseDuration, 10*time.Second)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c RelayConfig) validate() error {
	switch {
	case c.Concurrency < 1 || c.Concurrency > maxConcurrency:
		return fmt.Errorf("sqloutbox: Concurrency is %d; it must be from 1 to %d", c.Concurrency, maxConcurrency)
	case c.PollInterval < 0:
		return fmt.Errorf("sqloutbox: PollInterval is %v; it must be positive", c.PollInterval)
	case c.LeaseDuration < time.Second || c.LeaseDuration > time.Hour:
		return fmt.Errorf("sqloutbox: LeaseDuration is %v; it must be from 1s to 1h", c.LeaseDuration)
	case c.MaxBackoff < 0:
		return fmt.Errorf("sqloutbox: MaxBackoff is %v; it must be positive", c.MaxBackoff)
	default:
		return nil
	}
}
