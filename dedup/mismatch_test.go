package dedup_test

import (
	"context"
	"crypto/sha256"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
)

func (f *fixture) letters() []deadletter.Letter {
	client, err := deadletter.New(f.memory, deadletter.Config{})
	require.NoError(f.t, err)
	var letters []deadletter.Letter
	for l, err := range client.List(f.t.Context(), deadletter.Selection{All: true}) {
		require.NoError(f.t, err)
		l, err = client.Get(f.t.Context(), l.ID)
		require.NoError(f.t, err)
		letters = append(letters, l)
	}
	return letters
}

func orderEvent(payload string) *message.Message {
	return newMessage("", payload, meta{"idempotency_key": "r1"})
}

// sameEvent is the recipe in the package comment.
func sameEvent(msg *message.Message) (string, error) {
	var event structpb.Struct
	if err := proto.Unmarshal(msg.Payload, &event); err != nil {
		return "", err
	}
	ordered, err := proto.MarshalOptions{Deterministic: true}.Marshal(&event)
	return string(ordered), err
}

func TestWhatCountsAsADifference(t *testing.T) {
	const payment = `{"payment":17}`
	type sent struct {
		payload  string
		metadata meta
	}
	bridge := func(kind string) string {
		return `{"id":"` + kind + `","source":"shop","detail-type":"` + kind + `","detail":` + payment + `}`
	}
	cloud := func(kind, data string) string {
		return `{"specversion":"1.0","source":"s","id":"1","type":"` + kind + `","data":` + data + `}`
	}
	named := func(name string) sent { return sent{payment, meta{"name": name}} }
	byID := dedup.FromJSON("id", "amount")
	entries := func(names ...string) (encoded sent) { // a protobuf map, in this order
		for _, name := range names {
			entry, err := proto.Marshal(&structpb.Struct{Fields: map[string]*structpb.Value{name: structpb.NewNumberValue(1)}})
			require.NoError(t, err)
			encoded.payload += string(entry)
		}
		return encoded
	}

	f := inMemory(t)
	for name, c := range map[string]struct {
		first, second sent
		compare       dedup.KeyFunc
		conflict      bool
	}{
		"cqrs names":             {first: named("Captured"), second: named("Refunded"), conflict: true},
		"names in SNS":           {first: named("Captured"), second: sent{payload: sns("1", payment, meta{"name": "Refunded"})}, conflict: true},
		"detail types":           {first: sent{payload: bridge("Paid")}, second: sent{payload: bridge("Refunded")}, conflict: true},
		"structured CloudEvents": {first: sent{payload: cloud("paid", payment)}, second: sent{payload: cloud("refunded", payment)}, conflict: true},
		"binary CloudEvents":     {first: sent{payment, meta{"ce-type": "paid"}}, second: sent{payment, meta{"Ce_Type": "refunded"}}, conflict: true},
		"both modes, two types":  {first: sent{payment, meta{"ce-type": "paid"}}, second: sent{payload: cloud("refunded", payment)}, conflict: true},
		"Cloud Storage":          {first: sent{"", meta{"eventType": "OBJECT_FINALIZE"}}, second: sent{"", meta{"eventType": "OBJECT_DELETE"}}, conflict: true},
		"a type behind a shared one": {
			first: sent{bridge("Paid"), meta{"name": "Event"}}, second: sent{bridge("Refunded"), meta{"name": "Event"}}, conflict: true,
		},
		"both modes, one type": {first: sent{payment, meta{"ce-type": "paid"}}, second: sent{payload: cloud("paid", payment)}},
		"only one has a type":  {first: named("Captured"), second: sent{payload: payment}},
		"a route adds a type":  {first: named("Captured"), second: sent{bridge("Forwarded"), meta{"name": "Captured"}}},

		"members and escapes": {first: sent{payload: `{"k":1,"to":"a/é"}`}, second: sent{payload: `{"to":"a\/\u00e9","k":1}`}},
		"array order":         {first: sent{payload: `[1,2]`}, second: sent{payload: `[2,1]`}, conflict: true},
		"digits":              {first: sent{payload: `{"n":1}`}, second: sent{payload: `{"n":1.0}`}, conflict: true},
		"text not in UTF-8":   {first: sent{payload: "\"M\xfcller\""}, second: sent{payload: "\"M\xf6ller\""}, conflict: true},

		"a part that is not named": {
			first: sent{payload: `{"id":1,"amount":5,"pending":2}`}, second: sent{payload: `{"id":1,"amount":5,"pending":1}`}, compare: byID,
		},
		"a part outside a named object": {
			first: sent{payload: `{"data":{"n":1},"at":1}`}, second: sent{payload: `{"data":{"n":1},"at":2}`}, compare: dedup.FromJSON("data|@tostr"),
		},
		"a named part": {
			first: sent{payload: `{"id":1,"amount":5}`}, second: sent{payload: `{"id":1,"amount":6}`}, compare: byID, conflict: true,
		},
		"a protobuf map's order":   {first: entries("a", "b"), second: entries("b", "a"), compare: sameEvent},
		"a protobuf map's entries": {first: entries("a", "b"), second: entries("a", "c"), compare: sameEvent, conflict: true},
		"named parts are missing":  {first: sent{payload: `{"n":1}`}, second: sent{payload: `{"n":2}`}, compare: byID, conflict: true},
		"types, with named parts":  {first: named("Captured"), second: named("Refunded"), compare: dedup.FromJSON("payment"), conflict: true},
	} {
		key := func(*message.Message) (string, error) { return name, nil }
		handler := f.middleware(dedup.Config{Key: key, Compare: c.compare, Mismatch: dedup.MismatchFail})(record)
		f.deliver(handler, newMessage("", c.first.payload, c.first.metadata))
		f.deliver(handler, newMessage("", c.first.payload, c.first.metadata))
		_, err := handler(newMessage("", c.second.payload, c.second.metadata))
		if c.conflict {
			require.ErrorIs(t, err, dedup.ErrMismatch, name)
		} else {
			require.NoError(t, err, name)
		}
	}
}

func TestAKeyWithOnlyASumMatchesItsCopies(t *testing.T) {
	const payload = `{"z":1,"a":2}`
	f := inMemory(t)
	sum := sha256.Sum256([]byte(payload))
	req := dedup.Request{Key: dedup.Key{Consumer: "billing", ID: "r1"}, Fingerprint: sum[:16]}
	_, err := f.store.Do(t.Context(), req, func(context.Context) (dedup.Result, error) { return dedup.Result{}, nil })
	require.NoError(t, err)

	handler := f.middleware(dedup.Config{Mismatch: dedup.MismatchFail, Compare: dedup.FromJSON("a")})(record)
	typed := orderEvent(payload)
	typed.Metadata.Set("name", "Captured")
	f.deliver(handler, typed)
	_, err = handler(orderEvent(`{"z":2,"a":2}`))
	require.ErrorIs(t, err, dedup.ErrMismatch)
	f.wantLedger()
}

func TestAllOfTellsARefundFromItsPayment(t *testing.T) {
	f := inMemory(t)
	handler := f.middleware(dedup.Config{Key: dedup.AllOf(dedup.FromMetadata("name"), dedup.FromJSON("payment_id"))})(record)
	for _, name := range []string{"Captured", "Refunded", "Captured"} {
		f.deliver(handler, newMessage("", `{"payment_id":17}`, meta{"name": name}))
	}
	f.wantLedger("billing::8:Captured2:17", "billing::8:Refunded2:17")

	_, err := handler(newMessage("", `{"payment_id":17}`, nil))
	require.ErrorIs(t, err, dedup.ErrNoKey)
	require.ErrorContains(t, err, "metadata name")
}
