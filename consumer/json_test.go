package consumer_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/dedup"
)

const depositJSON = `{"deduplication_id":"credit-1","account":"savings","cents":500}`

type deposit struct {
	Account string `json:"account"`
	Cents   int    `json:"cents"`
}

var savings = deposit{"savings", 500}

// The envelope's own account must never be taken for the event's.
func inEventBridge(detail string) string {
	return `{"id":"e1","account":"000000000000","source":"bank","detail-type":"Credit","detail":` + detail + `}`
}

func inCloudEvent(data string) string {
	return `{"specversion":"1.0","id":"e1","source":"/bank","type":"credit","data":` + data + `}`
}

func inSNS(payload string) string {
	return `{"Type":"Notification","MessageId":"m1","TopicArn":"arn:aws:sns:us-east-1:0:t","Message":` + strconv.Quote(payload) + `}`
}

func decoded[T any](t *testing.T, payload string) (got T) {
	t.Helper()
	handle := consumer.JSON(func(_ context.Context, event T) error { got = event; return nil })
	require.NoError(t, handle(message.NewMessage("", []byte(payload))), payload)
	return got
}

func refused[T any](t *testing.T, payload, want string) {
	t.Helper()
	err := consumer.JSON(func(context.Context, T) error { return nil })(message.NewMessage("", []byte(payload)))
	require.ErrorContains(t, err, want, payload)
	assert.True(t, dedup.IsPermanent(err))
	assert.NotContains(t, err.Error(), "savings")
}

// checked decodes itself into its fields, and sealed into none that can be seen.
type (
	checked deposit
	sealed  struct{ deposit deposit }
)

func (c *checked) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*deposit)(c)) }

func (s *sealed) UnmarshalJSON(data []byte) error {
	var cents struct{ Cents int }
	err := json.Unmarshal(data, &cents)
	s.deposit.Cents = cents.Cents
	return err
}

func TestJSONOpensEnvelopes(t *testing.T) {
	type (
		embedding   struct{ deposit }
		withMessage struct {
			deposit
			Message, Detail, Data string
		}
	)
	for _, payload := range []string{
		depositJSON,
		inEventBridge(depositJSON),
		inCloudEvent(depositJSON),
		inSNS(depositJSON),
		inSNS(inEventBridge(inCloudEvent(depositJSON))),
		"\ufeff" + strings.ReplaceAll(inCloudEvent(depositJSON), ",", ",\r\n"),
		`{"specversion":"1.0","id":"1","source":"s","data_base64":"` + base64.StdEncoding.EncodeToString([]byte(depositJSON)) + `"}`,
	} {
		assert.Equal(t, savings, decoded[deposit](t, payload))
		assert.Equal(t, &savings, decoded[*deposit](t, payload))
		assert.Equal(t, savings, decoded[embedding](t, payload).deposit)
		assert.Equal(t, checked(savings), decoded[checked](t, payload))
		assert.Equal(t, 500, decoded[sealed](t, payload).deposit.Cents)
	}
	assert.Equal(t, withMessage{deposit: savings}, decoded[withMessage](t, inSNS(depositJSON)), "its Message is not the envelope's")
	assert.Equal(t, []deposit{savings}, decoded[[]deposit](t, inCloudEvent("["+depositJSON+"]")))
	assert.Equal(t, 7, decoded[int](t, inSNS("7")))
}

func TestJSONLeavesAnEnvelopeToATypeThatAsksForIt(t *testing.T) {
	type (
		bridge struct {
			Account string
			Detail  deposit
		}
		cloud struct {
			Content json.RawMessage `json:"data"`
		}
		schedule struct {
			Kind string `json:"detail-type"`
		}
	)
	assert.Equal(t, bridge{"000000000000", savings}, decoded[bridge](t, inEventBridge(depositJSON)))
	assert.Equal(t, savings, decoded[bridge](t, inSNS(inEventBridge(depositJSON))).Detail)
	assert.JSONEq(t, depositJSON, string(decoded[cloud](t, inCloudEvent(depositJSON)).Content))
	assert.JSONEq(t, depositJSON, decoded[struct{ Message string }](t, inSNS(depositJSON)).Message)
	assert.Equal(t, "Credit", decoded[schedule](t, inEventBridge("{}")).Kind)

	whole := inSNS(depositJSON)
	assert.Equal(t, whole, string(decoded[json.RawMessage](t, whole)))
	assert.Equal(t, "m1", decoded[map[string]string](t, whole)["MessageId"])
	assert.Contains(t, decoded[any](t, whole), "TopicArn")
}

func TestJSONRefusesWhatItWouldReadAsZero(t *testing.T) {
	const (
		noFit       = "none of its members is a field"
		massTransit = `{"messageId":"m1","messageType":["urn:message:Credit"],"message":` + depositJSON + `}`
	)
	type hidden struct {
		Account string `json:"-"`
		Cents   int    `json:"amount"`
	}
	refused[deposit](t, massTransit, noFit)
	refused[checked](t, massTransit, noFit)
	refused[[]deposit](t, "["+depositJSON+","+massTransit+"]", noFit)
	refused[hidden](t, depositJSON, noFit)
	refused[deposit](t, inEventBridge(massTransit), noFit)
	refused[deposit](t, inEventBridge("{}"), noFit)
	refused[deposit](t, inEventBridge("null"), "it is null")
	refused[deposit](t, inSNS("savings"), "invalid syntax")
	refused[deposit](t, `{"specversion":"1.0","id":"1","source":"s"}`, "invalid syntax at byte 0")

	deep := depositJSON
	for range 9 {
		deep = inCloudEvent(deep)
	}
	refused[deposit](t, deep, "more than 8 envelopes")

	assert.Zero(t, decoded[deposit](t, "{}"))
	assert.Zero(t, decoded[struct{}](t, massTransit))
}
