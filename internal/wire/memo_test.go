package wire_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/internal/wire"
)

func TestAMemoChangesOnlyTheCostOfOpening(t *testing.T) {
	msg, memo := message.NewMessage("", nil), &wire.Memo{Context: t.Context()}
	msg.SetContext(memo)
	for _, payload := range []string{
		``, `{"Type":"Notification","TopicArn":"arn","MessageId":"1","Message":"{}","MessageAttributes":{"a":{"Type":"String","Value":"b"}}}`,
		`text`, `{"id": 1}`, `{"id": 2}`,
	} {
		msg.Payload = []byte(payload)
		for _, uuid := range []string{"one", "two"} {
			msg.Metadata = message.Metadata{wire.SNSUUID: uuid}
			require.Equal(t, wire.Open(msg.Copy()), wire.Open(msg), payload)
		}
	}
	msg.SetContext(memo.In(t.Context()))
	require.Zero(t, testing.AllocsPerRun(1, func() { wire.Open(msg) }))
}
