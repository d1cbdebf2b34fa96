package sqstest_test

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/awssqs/sqstest"
)

type pollResult struct {
	messages []types.Message
	err      error
}

// startPolls returns once n long polls have reached the server. They last
// longer than patience, so a lost wake-up fails the test.
func startPolls(ctx context.Context, server *sqstest.Server, q queue, n int) <-chan pollResult {
	results := make(chan pollResult, n)
	want := server.Calls("ReceiveMessage") + n
	for range n {
		go func() {
			out, err := q.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: q.url, WaitTimeSeconds: 20})
			if err != nil {
				results <- pollResult{err: err}
				return
			}
			results <- pollResult{messages: out.Messages}
		}()
	}
	require.Eventually(q.tb, func() bool { return server.Calls("ReceiveMessage") == want }, patience, time.Millisecond)
	return results
}

func await(t *testing.T, results <-chan pollResult) pollResult {
	t.Helper()
	select {
	case result := <-results:
		return result
	case <-time.After(patience):
		require.FailNow(t, "the long poll did not return")
		return pollResult{}
	}
}

func TestEveryWaitingPollIsWoken(t *testing.T) {
	t.Parallel()
	const polls = 200
	server, q := start(t, attrs{"DelaySeconds": "300"})
	require.NoError(t, server.Preload(q.name, polls, numbered))
	results := startPolls(t.Context(), server, q, polls)
	server.Advance(300 * time.Second)

	seen := map[string]bool{}
	for range polls {
		result := await(t, results)
		require.NoError(t, result.err)
		require.Len(t, result.messages, 1)
		seen[*result.messages[0].Body] = true
	}
	assert.Len(t, seen, polls)
}

func TestWhatWakesAPoll(t *testing.T) {
	t.Parallel()
	server, dead := start(t, fifo)
	q := newQueue(t, dead.Client, fifo, dead.asDeadLetterQueue(2))
	wakes := func(polled queue, want string, event func()) types.Message {
		results := startPolls(t.Context(), server, polled, 1)
		event()
		result := await(t, results)
		require.Equal(t, []string{want}, bodies(result.messages))
		return result.messages[0]
	}
	m := wakes(q, "a1", func() { q.sendGrouped("a1", "a2") })
	m = wakes(q, "a2", func() { require.NoError(t, q.delete(m)) })
	m = wakes(q, "a2", func() { require.NoError(t, q.hide(m, 0)) })
	wakes(dead, "a2", func() {
		require.NoError(t, q.hide(m, 0))
		require.Empty(t, q.receive(1))
	})
}

func TestQueueWaitTimeIsTheDefault(t *testing.T) {
	t.Parallel()
	_, q := start(t, attrs{"ReceiveMessageWaitTimeSeconds": "20", "DelaySeconds": "1"})
	q.send("m")
	assert.Equal(t, "m", *q.receiveOne().Body)
}

func TestDeleteQueueEndsPolls(t *testing.T) {
	t.Parallel()
	server, q := start(t)
	results := startPolls(t.Context(), server, q, 2)
	_, err := q.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: q.url})
	require.NoError(t, err)
	for range 2 {
		require.ErrorAs(t, await(t, results).err, new(*types.QueueDoesNotExist))
	}
}

func TestCloseEndsPolls(t *testing.T) {
	t.Parallel()
	server, q := start(t)
	require.NoError(t, server.SetFaults(sqstest.Faults{LingeringPolls: 1}))
	results := startPolls(t.Context(), server, q, 1)
	server.Close()
	require.Error(t, await(t, results).err)
}

func TestListensOnLoopback(t *testing.T) {
	t.Parallel()
	address := netip.MustParseAddrPort(strings.TrimPrefix(newServer(t).URL(), "http://"))
	assert.True(t, address.Addr().IsLoopback())
}

func TestSetupIsNeitherCountedNorFaulted(t *testing.T) {
	t.Parallel()
	server := newServer(t)
	require.NoError(t, server.SetFaults(sqstest.Faults{Throttling: 1, BatchFailures: 1}))
	url, err := server.CreateQueue("orders.fifo", nil)
	require.NoError(t, err)
	attributes := messageAttrs{"text": text("String", "v"), "bytes": {DataType: new("Binary"), BinaryValue: []byte{0}}}
	require.NoError(t, server.Preload(url, 6, func(i int) entry {
		id := numbered(i / 2).Id
		return entry{MessageBody: id, MessageGroupId: new("g"), MessageDeduplicationId: id, MessageAttributes: attributes}
	}))
	assert.Equal(t, sqstest.Depth{Visible: 3}, server.Depth("orders.fifo"))
	assert.Zero(t, server.Calls())

	require.NoError(t, server.SetFaults(sqstest.Faults{}))
	q := queue{server.Client(), t, "orders.fifo", &url}
	messages := q.receive(10)
	require.Equal(t, []string{"0", "1", "2"}, bodies(messages))
	assert.Equal(t, attributes, messages[0].MessageAttributes)
	require.NoError(t, q.delete(messages[0]))
	require.NoError(t, q.delete(messages[1]))
	assert.Equal(t, 2, server.Calls("DeleteMessage", "DeleteMessageBatch"))
	assert.Equal(t, 3, server.Calls())
}

func TestMisuseIsReported(t *testing.T) {
	t.Parallel()
	server, q := start(t)
	_, err := server.CreateQueue("a b", nil)
	require.ErrorContains(t, err, `create queue "a b"`)
	require.ErrorContains(t, server.Preload("absent", 1, numbered), "does not exist")
	require.ErrorContains(t, server.Preload(q.name, 3, func(i int) entry { return entry{MessageBody: new(xs(2 - i))} }), "message 2")
	assert.Panics(t, func() { server.Depth("absent") })
	assert.Panics(t, func() { server.Advance(-1) })
}
