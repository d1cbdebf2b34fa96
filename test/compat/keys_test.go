package compat

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/httpdedup"
	"github.com/oncemill/oncemill/test/internal/leasetest"
)

const (
	century = 100 * 365 * 24 * time.Hour

	// awkward is what a text column or JSON would mangle.
	awkward = "\x00\xff'\"é\r\n"
)

var silent = slog.New(slog.DiscardHandler)

type event struct {
	uuid, payload string
	resend        string // another payload that is the same event
	metadata      message.Metadata
	key, compare  dedup.KeyFunc
}

// events has one for each source of a key in v1. The snapshots hold their keys and
// fingerprints, so none may change.
var events = []event{
	{uuid: "u", payload: awkward, metadata: message.Metadata{"deduplication_id": awkward}},
	{uuid: "u", metadata: message.Metadata{"Idempotency-Key": "header"}},
	{uuid: "u", payload: `{"deduplication_id": 9007199254740993}`},
	{uuid: "u", metadata: message.Metadata{"ce-source": "/shop", "ce-id": "binary"}},
	{uuid: "u", payload: `{"specversion": "1.0", "source": "/shop", "id": "structured", "data": {"n": 1}}`},
	{uuid: "u", payload: `{"Type": "Notification", "MessageId": "sns", "TopicArn": "t", "Message": "x"}`},
	{uuid: "u", payload: `{"Type": "Notification", "MessageId": "m", "TopicArn": "t", "Message": "x",
		"MessageAttributes": {"_watermill_message_uuid": {"Type": "String", "Value": "in-sns"}}}`},
	{uuid: "u", payload: `{"version": "0", "id": "eventbridge", "detail-type": "paid", "source": "shop", "account": "1",
		"time": "2026-01-01T00:00:00Z", "region": "us-east-1", "resources": [], "detail": {"n": 1}}`},
	{uuid: "uuid", payload: "plain"},
	{metadata: message.Metadata{"_watermill_message_google_message_id": "google"}},
	{metadata: message.Metadata{"event": "named"}, key: dedup.FromMetadata("event")},
	{payload: `{"order": {"id": "o"}, "version": 2}`, key: dedup.FromJSON("order.id", "version")},
	{payload: `{"n": 1}`, key: dedup.FirstOf(dedup.FromJSON("absent"), dedup.FromPayloadHash())},
}

// laterEvents has the sources of keys and the fingerprints that v1 lacks.
var laterEvents = []event{
	{uuid: "typed", payload: `{"a": "é", "b": 2}`, resend: `{"b":2,"a":"\u00e9"}`, metadata: message.Metadata{"name": "Paid"}},
	{uuid: "compared", payload: `{"n": 1, "try": 1}`, resend: `{"n": 1, "try": 2}`, compare: dedup.FromJSON("n")},
	{payload: `{"id": 7}`, metadata: message.Metadata{"name": "Paid"}, key: dedup.AllOf(dedup.FromMetadata("name"), dedup.FromJSON("id"))},
	{payload: `{"Records": [{"eventName": "Put", "s3": {"bucket": {"name": "b"}, "object": {"key": "k", "sequencer": "0A"}}}]}`, key: dedup.S3Key},
	{metadata: message.Metadata{"bucketId": "b", "objectId": "o", "objectGeneration": "7", "eventType": "OBJECT_FINALIZE"}, key: dedup.CloudStorageKey},
	{metadata: message.Metadata{"cloudEvents_source": "/shop", "cloudEvents_id": "amqp"}, key: dedup.CloudEventKey},
	{metadata: message.Metadata{"NServiceBus.MessageId": "bus"}, key: dedup.NServiceBusKey},
}

// useKeys sends the same work through each front, and checks the answers. If the
// store is known to have seen it, nothing may run.
func useKeys(t *testing.T, store dedup.Store, known bool) {
	t.Helper()
	ran := func(what string) { require.False(t, known, "%s ran again", what) }
	sendMessages(t, store, events, known)
	sendRequests(t, store, ran)
	callFunctions(t, store, ran)
}

func sendMessages(t *testing.T, store dedup.Store, events []event, known bool) {
	t.Helper()
	for i, event := range events {
		once, err := dedup.Middleware(store, dedup.Config{
			Consumer: "events", Key: event.key, Compare: event.compare, Scope: dedup.FromMetadata("tenant"),
			Mismatch: dedup.MismatchFail, Retention: century, Logger: silent,
		})
		require.NoError(t, err)
		if known {
			event.payload = cmp.Or(event.resend, event.payload)
		}
		msg := message.NewMessageWithContext(t.Context(), event.uuid, []byte(event.payload))
		maps.Copy(msg.Metadata, event.metadata)
		msg.Metadata.Set("tenant", awkward)

		var want []*message.Message // most keys store no result
		if i == 0 {
			want = []*message.Message{newEvent("first"), newEvent("second")}
		}
		got, err := once(func(*message.Message) ([]*message.Message, error) {
			require.False(t, known, "event %d ran again", i)
			return want, nil
		})(msg)
		require.NoError(t, err, "event %d", i)
		requireMessages(t, want, got)
	}
}

func sendRequests(t *testing.T, store dedup.Store, ran func(string)) {
	t.Helper()
	once, err := httpdedup.Middleware(store, httpdedup.Config{
		Consumer: "api", Scope: func(*http.Request) string { return "user" }, Retention: century, Logger: silent,
	})
	require.NoError(t, err)
	for key, status := range map[string]int{"created": http.StatusCreated, "declined": http.StatusPaymentRequired} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/orders?express=1", strings.NewReader(`{"item": 7}`))
		request.Header.Set("Idempotency-Key", key)
		response := httptest.NewRecorder()
		once(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			ran("request " + key)
			w.Header().Set("Location", "/orders/7")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, awkward)
		})).ServeHTTP(response, request)
		require.Equal(t, awkward, response.Body.String())
		require.Equal(t, status, response.Code)
		require.Equal(t, "/orders/7", response.Header().Get("Location"))
	}
}

func callFunctions(t *testing.T, store dedup.Store, ran func(string)) {
	t.Helper()
	cents, err := dedup.Do(t.Context(), store, call("paid"), func(context.Context) (int, error) {
		ran("the function that succeeds")
		return 500, nil
	})
	require.NoError(t, err)
	require.Equal(t, 500, cents)

	_, err = dedup.Do(t.Context(), store, call("declined"), func(context.Context) (int, error) {
		ran("the function that fails")
		return 0, dedup.Permanent(errors.New("card declined"))
	})
	require.ErrorContains(t, err, "card declined")
	require.True(t, dedup.IsPermanent(err))
}

func call(id string) dedup.Request {
	return dedup.Request{Key: dedup.Key{Consumer: "calls", ID: id}, Retention: century}
}

// writeLeases leaves keys that are done, and one that is held.
func writeLeases(t *testing.T, open leasetest.Open) {
	t.Helper()
	useKeys(t, open(dedup.LeaseConfig{}), false)
	writePruneMark(t, open(dedup.LeaseConfig{}))
	_, err := dedup.Do(t.Context(), open(dedup.LeaseConfig{Hold: true}), call("held"), func(context.Context) (int, error) {
		return 0, io.ErrUnexpectedEOF
	})
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func checkLeases(t *testing.T, open leasetest.Open) {
	t.Helper()
	store := open(dedup.LeaseConfig{})
	require.NoError(t, store.Check(t.Context()))
	useKeys(t, store, true)
	checkPruneMark(t, store)

	retry := func() (int, error) {
		return dedup.Do(t.Context(), store, call("held"), func(context.Context) (int, error) { return 7, nil })
	}
	_, err := retry()
	require.ErrorIs(t, err, dedup.ErrHeld)
	settled, err := store.Settle(t.Context(), call("held").Key, dedup.Settlement{Done: false})
	require.NoError(t, err)
	require.True(t, settled)
	cents, err := retry()
	require.NoError(t, err)
	require.Equal(t, 7, cents)
}

// newEvent returns a message whose key and payload are id.
func newEvent(id string) *message.Message {
	msg := message.NewMessage("uuid-"+id, []byte(id))
	msg.Metadata.Set("note", awkward)
	dedup.SetKey(msg, id)
	return msg
}

func requireMessages(t *testing.T, want, got []*message.Message) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, want[i].UUID, got[i].UUID)
		require.Equal(t, want[i].Payload, got[i].Payload)
		require.Subset(t, got[i].Metadata, want[i].Metadata)
	}
}
