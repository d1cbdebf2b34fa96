package httpdedup

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncemill/oncemill/dedup"
)

const defaultMaxBytes = 1 << 20

// Config configures [Middleware]. Consumer and Scope are required.
type Config struct {
	// Consumer is the name under which keys are stored. Replicas of one API
	// share it; no message handler should. A new name starts with no keys.
	Consumer string

	// Scope returns the authenticated user or account that the request's key
	// belongs to, in up to 1,024 bytes. Whoever has the same scope can get the
	// same responses, so it must not be something that a client merely claims. An
	// empty scope is answered with 403. An API with one tenant sets [SingleTenant].
	Scope func(*http.Request) string

	// Methods are those that need a key; others pass through, and get no
	// transaction. The default is POST and PATCH.
	Methods []string

	// KeyOptional accepts a request without a key, which is otherwise answered
	// with 400. It runs under a random key, so that the handler still has its
	// transaction, but nothing protects it from being applied again.
	KeyOptional bool

	// Policy says what a response's status means for the writes and the key. The
	// default is [DefaultPolicy].
	Policy func(status int) Action

	// Retention is how long keys and responses are kept. The default is 24 hours.
	Retention time.Duration

	// Wait is how long a copy waits for a concurrent one before it is answered
	// with 409. The default is 5 seconds.
	Wait time.Duration

	// Timeout ends the context of a call to the handler. Its writes then roll back,
	// its key is freed and the client gets 503. Only a success that no rollback
	// could undo, as on a leased store, is kept however late. The default is one
	// minute. See [dedup.NoTimeout].
	Timeout time.Duration

	// Grace is how long a handler may go on after its client has hung up, before
	// its context is cancelled. The default is 3 seconds.
	Grace time.Duration

	// MaxRequestBytes and MaxResponseBytes limit the two bodies, which are held
	// in memory. Each defaults to 1 MiB.
	MaxRequestBytes  int64
	MaxResponseBytes int64

	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// MeterProvider and TracerProvider default to OpenTelemetry's global ones.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// SingleTenant is the [Config.Scope] of an API whose clients may all see each
// other's responses. It puts every key in the scope "single-tenant".
func SingleTenant(*http.Request) string { return "single-tenant" }

func (c Config) withDefaults() Config {
	if c.Policy == nil {
		c.Policy = DefaultPolicy
	}
	c.Methods = methodsOrDefault(c.Methods)
	c.Retention = cmp.Or(c.Retention, 24*time.Hour)
	c.Wait = cmp.Or(c.Wait, 5*time.Second)
	c.Timeout = cmp.Or(c.Timeout, time.Minute)
	c.Grace = cmp.Or(c.Grace, 3*time.Second)
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, defaultMaxBytes)
	c.MaxResponseBytes = cmp.Or(c.MaxResponseBytes, defaultMaxBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) validate() error {
	if c.Scope == nil {
		return errors.New("httpdedup: Scope is required: return the request's user or account, or set httpdedup.SingleTenant")
	}
	return errors.Join(
		dedup.Key{Consumer: c.Consumer, ID: "any"}.Validate(),
		tokens("Methods", c.Methods...),
		notNegative("Retention", c.Retention),
		notNegative("Wait", c.Wait),
		notNegative("Timeout", c.Timeout),
		notNegative("Grace", c.Grace),
		notNegative("MaxRequestBytes", c.MaxRequestBytes),
		notNegative("MaxResponseBytes", c.MaxResponseBytes),
	)
}

// methodsOrDefault reads "post" as POST, which would otherwise go unprotected.
func methodsOrDefault(methods []string) []string {
	if len(methods) == 0 {
		return []string{http.MethodPost, http.MethodPatch}
	}
	upper := make([]string, len(methods))
	for i, method := range methods {
		upper[i] = strings.ToUpper(strings.TrimSpace(method))
	}
	return upper
}

// tokens checks names of methods or headers.
func tokens(field string, names ...string) error {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	for _, name := range names {
		if name == "" || strings.Trim(name, allowed) != "" {
			return fmt.Errorf("httpdedup: %s has %q; it must be one name, of letters, digits, - and _", field, name)
		}
	}
	return nil
}

func notNegative[T ~int | ~int64](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("httpdedup: %s is %v; it must not be negative", field, value)
	}
	return nil
}
