package consumer_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/types/known/structpb"
)

// private shows none of the fields of the type that it decodes.
type private[T any] struct{ value T }

func (p *private[T]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &p.value) }

// stamped also keeps its input, and the time.
type stamped struct {
	deposit
	raw string
	at  time.Time
}

func (s *stamped) UnmarshalJSON(data []byte) error {
	s.raw, s.at = string(data), time.Now()
	return json.Unmarshal(data, &s.deposit)
}

type strict[T any] struct{ value T }

func (s *strict[T]) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&s.value)
}

type inEuros struct {
	Account, Currency string
	Cents             int
}

func (e *inEuros) UnmarshalJSON(data []byte) error {
	type plain inEuros
	*e = inEuros{Currency: "EUR"}
	err := json.Unmarshal(data, (*plain)(e))
	if err == nil && e.Cents < 0 {
		return errors.New("savings cannot be debited")
	}
	return err
}

// unwrapping opens an EventBridge envelope by itself.
type unwrapping deposit

func (u *unwrapping) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &struct{ Detail *deposit }{(*deposit)(u)})
}

// trusting panics unless it is given what it expects.
type trusting struct{ cents float64 }

func (c *trusting) UnmarshalJSON(data []byte) error {
	var members map[string]any
	err := json.Unmarshal(data, &members)
	c.cents = members["cents"].(float64)
	return err
}

type identified struct {
	ID, Account string
	Cents       int
}

func TestJSONGivesTheEventToATypeThatDecodesItself(t *testing.T) {
	want := identified{Account: "savings", Cents: 500}
	for _, payload := range []string{depositJSON, inEventBridge(depositJSON), inCloudEvent(depositJSON), inSNS(inEventBridge(depositJSON))} {
		assert.Equal(t, want, decoded[private[identified]](t, payload).value, payload)
		assert.Equal(t, savings, decoded[*stamped](t, payload).deposit, payload)
		assert.Equal(t, inEuros{"savings", "EUR", 500}, decoded[inEuros](t, payload), payload)
		assert.Equal(t, trusting{500}, decoded[trusting](t, payload), payload)
	}
	assert.Equal(t, 2026, decoded[time.Time](t, inSNS(`"2026-01-01T00:00:00Z"`)).Year())
}

func TestJSONGivesTheEnvelopeToATypeThatDecodesIt(t *testing.T) {
	type bridge struct {
		ID, Account, Source string
		Kind                string `json:"detail-type"`
		Detail              json.RawMessage
	}
	type brief struct {
		ID     string
		Detail deposit
	}
	payload := inEventBridge(`{"id":"c1","account":"savings","cents":500}`)
	asItCame[unwrapping](t, payload)
	asItCame[private[brief]](t, payload)
	asItCame[strict[bridge]](t, payload)
	asItCame[private[struct{ Data deposit }]](t, homeMade)

	for _, payload := range []string{payload, depositJSON, homeMade, dataless} {
		asItCame[private[json.RawMessage]](t, payload)
		assert.Len(t, decoded[*structpb.Struct](t, payload).GetFields(), len(decoded[map[string]any](t, payload)))
	}
}

func TestJSONRefusesForATypeThatDecodesItself(t *testing.T) {
	for _, wrap := range []func(string) string{inEventBridge, inCloudEvent} {
		refused[checked](t, wrap(`{"account":"savings","cents":"500"}`), "does not fit int")
		refused[private[identified]](t, wrap(`{"account":"savings","cents":"500"}`), "does not fit int")
		refused[inEuros](t, wrap(`{"account":"savings","cents":-5}`), "refused its value")
		refused[private[identified]](t, wrap(`{"amount":500}`), noFit)
		refused[private[identified]](t, wrap(`{}`), noData)
	}
	refused[inEuros](t, massTransit, noFit)
	refused[sealed](t, massTransit, noFit)
	refused[[]checked](t, "["+massTransit+"]", noFit)
	refused[stamped](t, massTransit, noFit)
}
