package pull_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/internal/broker/pull"
)

var errBusy = errors.New("the broker is busy")

func TestALeaseIsExtendedUpToTwelveHours(t *testing.T) {
	bubble(t, func(t *testing.T, q *queue) {
		q.add(1, item{})
		r := q.subscribe(t, pull.Config{MaxInFlight: 1})
		<-r.messages
		for range 12*360 - 7 {
			time.Sleep(10 * time.Second)
			require.Equal(t, 1, q.count(hidden))
		}
		time.Sleep(time.Hour)
		require.Zero(t, q.count(hidden))
		require.Contains(t, r.log.String(), "past 12 hours")
		require.NotContains(t, r.log.String(), "lost the lease", "a deadline past the limit was asked for")
	})
}

func TestAFailedExtensionIsTriedAgain(t *testing.T) {
	bubble(t, func(t *testing.T, q *queue) {
		q.add(1, item{})
		r := q.subscribe(t, pull.Config{})
		<-r.messages
		q.fail("SetDeadlines", errBusy)
		time.Sleep(lease - 2*time.Second)
		q.fail("SetDeadlines", nil)
		time.Sleep(3 * lease)
		require.Equal(t, 1, q.item(0).deliveries)
	})
}

func TestRedeliveryDelays(t *testing.T) {
	const unset = time.Duration(-7)
	for delay, want := range map[time.Duration]time.Duration{
		unset:                   time.Second,
		0:                       0,
		-time.Hour:              0,
		300 * time.Millisecond:  300 * time.Millisecond,
		1500 * time.Millisecond: 2 * time.Second,
		time.Hour:               time.Hour,
		48 * time.Hour:          12*time.Hour - time.Minute,
	} {
		bubble(t, func(t *testing.T, q *queue) {
			q.add(1, item{})
			r := q.subscribe(t, pull.Config{})
			r.SetPaused(topic, true)
			msg := <-r.messages
			if delay != unset {
				require.True(t, r.DelayRedelivery(msg, delay))
			}
			nacked := time.Now()
			msg.Nack()
			time.Sleep(time.Minute)
			require.Equal(t, want, q.item(0).hiddenTo.Sub(nacked), "asked for %s", delay)
		})
	}
}

func TestOnlyAHeldMessageCanBeDelayed(t *testing.T) {
	bubble(t, func(t *testing.T, q *queue) {
		q.add(1, item{})
		r := q.subscribe(t, pull.Config{})
		msg := <-r.messages
		require.False(t, q.subscriber(t, pull.Config{}).DelayRedelivery(msg, time.Second))
		require.False(t, r.DelayRedelivery(message.NewMessage("other", nil), time.Second))
		msg.Ack()
		synctest.Wait()
		require.False(t, r.DelayRedelivery(msg, time.Second))
	})
}

func TestTheContextTellsHowAnAckEnded(t *testing.T) {
	for name, c := range map[string]struct {
		fault, want error
		outage      time.Duration
	}{
		"confirmed late":  {errBusy, context.Canceled, 5 * time.Second},
		"never confirmed": {errBusy, errBusy, 20 * time.Second},
		"stale":           {pull.ErrStale, pull.ErrStale, time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, q *queue) {
				q.add(1, item{})
				r := q.subscribe(t, pull.Config{})
				msg := <-r.messages
				q.fail("Ack", c.fault)
				msg.Ack()
				time.Sleep(c.outage)
				q.fail("Ack", nil)

				<-msg.Context().Done()
				require.ErrorIs(t, context.Cause(msg.Context()), c.want)
				require.Equal(t, errors.Is(c.want, context.Canceled), q.item(0).deleted)
			})
		})
	}
}

func TestAKeysAcksAreSentAndRetriedInOrder(t *testing.T) {
	bubble(t, func(t *testing.T, q *queue) {
		q.inOrder = true
		q.add(100, item{key: "a"})
		q.add(100, item{key: "b"})
		r := q.subscribe(t, pull.Config{})
		q.fail("Ack", errBusy)
		r.ackNext(200)
		time.Sleep(5 * time.Second)
		q.fail("Ack", nil)
		time.Sleep(2 * time.Second)
		require.Equal(t, 200, q.count(deleted))
		q.locked(func() { require.Zero(t, q.early) })
	})
}

func TestAcksThatWaitInLineMakeNoShutdownLonger(t *testing.T) {
	bubble(t, func(t *testing.T, q *queue) {
		q.inOrder = true
		r, head := holdLane(t, q, pull.Config{})
		q.fail("Ack", errBusy)
		head.Ack()
		time.Sleep(time.Second)
		r.ackNext(2)
		synctest.Wait() // an ack that races with Close is seen only once the last Receive has ended
		began := time.Now()
		require.NoError(t, r.Close())
		require.Equal(t, 15*time.Second, time.Since(began), "on synctest's clock")
	})
}
